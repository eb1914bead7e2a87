import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import skew as skewness

from evensite.analysis.mareos import Collection, run_benchmark, simulate
from evensite.analysis.mareos.generator import RECIPES, generate, skew, swap_to_correlate


@pytest.fixture(scope="module")
def simulated():
    return {dataset.name: dataset for dataset in simulate(1).datasets}


def test_datasets_are_laid_out_as_the_paper_says(simulated):
    assert len(simulated) == 10 and simulated["eos_simple1"].features.shape == (1000, 14)
    for dataset in simulated.values():
        assert len(set(dataset.sites)) == 8 and list(dataset.covariates) == ["cov1", "cov2"]
        assert np.bincount(dataset.folds).tolist() == [0] + [100] * 10
        z = (dataset.features - dataset.features.mean()) / dataset.features.std()
        assert z.abs().max().max() < 3.3 and dataset.features.min().min() > 0
        rates = [dataset.response[dataset.sites == site].mean() for site in set(dataset.sites)]
        assert (np.ptp(rates) > 0.4) if dataset.site_only else (np.ptp(rates) < 0.03)


def test_a_seed_fixes_a_dataset(simulated):
    again, other = (generate("true_simple1", RECIPES["true_simple1"], seed) for seed in (1, 2))
    assert again.features.equals(simulated["true_simple1"].features)
    assert not other.features.equals(again.features)


@given(st.floats(-0.95, 0.95), st.integers(0, 1000))
def test_swapping_keeps_the_values_and_gives_the_correlation(correlation, seed):
    rng = np.random.default_rng(seed)
    values, partner = rng.normal(5, 3, (2, 2000))
    swapped = swap_to_correlate(values, partner, correlation, rng)
    assert np.array_equal(np.sort(swapped), np.sort(values))
    assert np.corrcoef(swapped, partner)[0, 1] == pytest.approx(correlation, abs=0.08)


@given(st.floats(0.2, 0.8), st.sampled_from([-1, 1]))
def test_skewing_changes_the_shape_alone(strength, side):
    values = np.random.default_rng(0).normal(5, 3, 2000)
    skewed = skew(values, side * strength)
    assert (skewed.mean(), skewed.std()) == pytest.approx((values.mean(), values.std()))
    assert side * skewness(skewed) > 0.4


@pytest.mark.slow
def test_combat_repeats_the_findings_of_the_paper(simulated):
    paper = {
        "lasso": [74, 75, 73, 82, 63, 66, 64, 60],
        "lasso-interactions": [np.nan] * 4 + [80, 85, 81, 76],
        "svm": [78, 75, 72, 83, 73, 87, 73, 67],
    }
    eight = Collection("regenerated", tuple(simulated.values())[:8])
    result = run_benchmark(eight, ["combat"], list(paper))
    for learner, printed in paper.items():
        ours = result.accuracies.query(f"method == 'none' and learner == '{learner}'")["accuracy"]
        assert (ours - printed).abs().max() <= 5
    removed = result.scores.set_index(["learner", "effect"])["effectiveness"]
    assert removed["lasso", "simple"] >= 95
    assert removed["lasso-interactions", "complex"] <= 15


def test_the_non_gaussian_site_effect_misleads_a_forest_even_after_combat(simulated):
    one = Collection("regenerated", (simulated["eos_nongaussian1"],))
    rows = run_benchmark(one, ["combat"], ["random-forest"]).accuracies
    forest = rows[rows["learner"] == "random-forest"]
    assert forest["method"].tolist() == ["none", "combat"]
    assert (forest["accuracy_low"] > 60).all()
    assert (forest["multisite_accuracy"] - 50).abs().max() < 6
