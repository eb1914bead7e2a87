import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats

from evensite.analysis.defacing.manova import rm_manova
from evensite.analysis.defacing.metrics import component_tests, principal_components


def by_definition(values, group, between, within):
    """x'H'(H S H')^+ H x with the full matrices, for S and for its diagonal."""
    flat = values.reshape(len(values), -1)
    parts = [flat[group == code] for code in np.unique(group)]
    x = np.concatenate([part.mean(axis=0) for part in parts])
    s = linalg.block_diag(*(np.cov(part, rowvar=False) / len(part) for part in parts))
    factors = [
        np.eye(n) - 1 / n if tested else np.full((n, n), 1 / n)
        for n, tested in ((len(parts), between), (values.shape[1], within))
    ]
    h = np.kron(np.kron(*factors), np.eye(values.shape[2]))
    return [x @ h @ np.linalg.pinv(h @ m @ h, 1e-10) @ h @ x for m in (s, np.diag(np.diag(s)))]


@given(st.integers(0, 2**16), st.integers(2, 4), st.integers(2, 3), st.integers(1, 3))
def test_sums_over_sites_equal_the_matrix_definition(seed, sites, conditions, variables):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(sites), rng.integers(12, 30, sites))
    values = rng.normal(0.2, 1, (len(group), conditions, variables)) * (1 + group[:, None, None])
    result = rm_manova(values, group, 9, 0)
    for effect, tested in zip(
        (result.within, result.between, result.interaction), ((0, 1), (1, 0), (1, 1)), strict=True
    ):
        assert [effect.wts, effect.mats] == pytest.approx(by_definition(values, group, *tested))


def test_the_example_of_manova_rm_is_reproduced(shared_data):
    table = pd.read_csv(shared_data / "oracles/manova_rm_eeg.tsv", sep="\t")
    expected = json.loads((shared_data / "oracles/manova_rm_eeg_expected.json").read_text())
    table = table.sort_values(["id", "region"])
    values = table[["brainrate", "complexity"]].to_numpy().reshape(-1, 3, 2)
    result = rm_manova(values, pd.factorize(table["sex"][::3])[0], 999, 0)
    found = {"sex": result.between, "region": result.within, "sex:region": result.interaction}
    for name, effect in found.items():
        ours = {"WTS": effect.wts, "df": effect.df, "p": effect.p_chi_squared, "MATS": effect.mats}
        assert ours == pytest.approx(expected[name], rel=1e-7)
        assert effect.p_resampled == pytest.approx(effect.p_chi_squared, abs=0.06)


def test_resampled_ps_approach_the_exact_ones_of_normal_data():
    values = np.random.default_rng(1).normal(size=(40, 2, 3))
    values[:, 1] += 0.25
    one = rm_manova(values[..., :1], np.zeros(40, int), 9999, 0).within
    assert one.p_mats == pytest.approx(stats.ttest_rel(*values[..., 0].T).pvalue, abs=0.02)
    three = rm_manova(values, np.zeros(40, int), 9999, 0).within
    assert three.p_resampled == pytest.approx(stats.f.sf(three.wts * 37 / 117, 3, 37), abs=0.02)


def test_at_15_pairs_the_deciding_p_holds_its_level_and_chi_squared_does_not():
    rng = np.random.default_rng(0)
    rows = [
        component_tests(rng.normal(size=(15, 2, 8)), np.full(15, "a"), 99, i)[0] for i in range(300)
    ]
    assert np.mean([row.p < 0.02 for row in rows]) <= 0.035
    assert np.mean([row.p_chi_squared < 0.02 for row in rows]) > 0.18
    assert np.median([row.effect_size for row in rows]) < 0.1


@pytest.mark.parametrize(("shift", "found"), [(0.0, False), (0.5, True)])
def test_pairs_that_differ_by_exactly_one_amount(shift, found):
    intact = np.random.default_rng(0).normal(size=(30, 6))
    scores = principal_components(intact, intact + shift).scores
    defaced, _, interaction = component_tests(scores, np.repeat(["a", "b"], 15), 499)
    assert (defaced.p < 0.02) == found
    assert interaction.p > 0.02


def test_a_small_site_makes_the_site_terms_undefined_and_is_named():
    scores = np.random.default_rng(0).normal(size=(43, 2, 4))
    defaced, *others = component_tests(scores, np.repeat(["big", "tiny"], [40, 3]), 99)
    assert 0 < defaced.p <= 1
    assert all(np.isnan(row.p) and "tiny has 3" in row.note for row in others)


def test_six_pairs_are_too_few_for_a_verdict():
    defaced = component_tests(np.random.default_rng(0).normal(size=(6, 2, 2)), np.full(6, "a"))[0]
    assert np.isnan(defaced.p)
    assert "needs 7" in defaced.note


def test_a_shift_survives_the_projection():
    intact = np.random.default_rng(0).normal(size=(50, 1)) * np.ones(4) + np.eye(50, 4)
    components = principal_components(intact, intact + intact.std(axis=0, ddof=1))
    assert components.kept == 1
    assert np.diff(components.scores, axis=1) == pytest.approx(2, abs=0.01)
