"""Our formulas against every change and effectiveness that Solanes et al. 2023 print."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evensite.analysis.mareos import (
    balanced_accuracy,
    corrected_accuracy,
    effectiveness,
    multisite_accuracy,
    relative_accuracy_change,
)
from evensite.analysis.mareos.formulas import limited
from evensite.methods.errors import DataError

LASSO = [(63, 50), (66, 50), (64, 64), (60, 60)]
# Accuracies without and with ComBat on two site-only and two true-only datasets; the lasso's, where
# they are subtracted; the four changes; the two mean changes; and the effectiveness.
TABLES = {
    "1": ([(74, 50), (75, 48), (73, 73), (82, 82)], None, [100, 107, 0, 0], [100, 0], 100),
    "2": (LASSO, None, [100, 100, -1, -4], [100, 0], 100),
    "3": ([(80, 68), (85, 71), (81, 81), (76, 75)], LASSO, [-5, -13, 3, 5], [0, 4], 0),
    "4 RF": ([(77, 54), (75, 55), (74, 74), (84, 83)], None, [84, 81, 0, 1], [82, 0], 82),
    "4 SVM": ([(78, 54), (75, 52), (72, 72), (83, 83)], None, [85, 92, 1, 1], [88, 1], 88),
    "4 GP": ([(78, 52), (75, 51), (71, 71), (81, 81)], None, [92, 94, 2, -1], [93, 0], 93),
    "6 RF": ([(82, 54), (86, 65), (84, 84), (77, 77)], LASSO, [81, 22, -1, 3], [52, 1], 51),
    "6 SVM": ([(73, 55), (87, 66), (73, 74), (67, 67)], LASSO, [47, 21, -4, 0], [34, 0], 34),
}


def change_range(accuracies, lasso):
    """The least and greatest change. It is monotone in each accuracy, so the corners hold both."""
    moves = np.array(list(product([-0.5, 0.5], repeat=4))).T
    own = np.array(accuracies)[:, None] + moves[:2]
    if lasso:
        own = corrected_accuracy(own, np.array(lasso)[:, None] + moves[2:])
    changes = relative_accuracy_change(*own)
    return changes.min(), changes.max()


@pytest.mark.parametrize("table", TABLES)
def test_printed_figures_are_within_the_rounding_of_the_printed_accuracies(table):
    accuracies, lasso, changes, means, printed = TABLES[table]
    ranges = np.array(list(map(change_range, accuracies, lasso or [None] * 4)))
    assert (ranges[:, 0] <= changes).all() and (changes <= ranges[:, 1]).all()
    site, true = limited(ranges.reshape(2, 2, 2).mean(axis=1))
    assert site[0] <= means[0] <= site[1] and true[0] <= means[1] <= true[1]
    assert effectiveness(site[0], true[1]) <= printed <= effectiveness(site[1], true[0])


def test_the_worked_examples_of_the_text():
    assert relative_accuracy_change(70, 75) == -25
    assert relative_accuracy_change(73.05, 73.02) == pytest.approx(0.14, abs=0.02)
    assert corrected_accuracy(87, 66) == 71
    assert effectiveness(60, 20) == 50


@given(st.floats(-500, 500), st.floats(-500, 500))
def test_effectiveness_is_limited_and_degradation_never_raises_it(site, true):
    assert 0 <= effectiveness(site, true) <= limited(site) + 1e-9
    assert effectiveness(true, true) == 0


def test_the_bright_and_dark_scanners_of_the_introduction():
    response = np.repeat([1, 0, 1, 0], [80, 20, 20, 80])
    sites = np.repeat(["bright", "dark"], 100)
    assert balanced_accuracy(response, sites == "bright") == pytest.approx(80)
    assert multisite_accuracy(response, sites == "bright", sites) == pytest.approx(50)
    # Firth's half counts leave more of a trace in the smaller cells.
    by_hand = 100 / (1 + np.exp(-(np.log(80.5 / 0.5) + np.log(0.5 / 20.5)) / 2))
    assert multisite_accuracy(response, sites == "bright", sites, firth=True) == pytest.approx(
        by_hand
    )


@pytest.mark.parametrize("firth", [False, True])
def test_multisite_accuracy_keeps_a_true_effect_and_removes_a_site_effect(firth):
    rng = np.random.default_rng(0)
    sites = rng.integers(4, size=20_000)
    response = rng.random(20_000) < np.where(sites < 2, 0.8, 0.2)
    from_site = rng.random(20_000) < np.where(sites < 2, 0.9, 0.1)
    from_truth = response ^ (rng.random(20_000) < 0.25)
    assert balanced_accuracy(response, from_site) > 70
    assert multisite_accuracy(response, from_site, sites, firth=firth) == pytest.approx(50, abs=2)
    assert multisite_accuracy(response, from_truth, sites, firth=firth) == pytest.approx(
        75, abs=1.5
    )


@pytest.mark.parametrize(
    ("response", "predicted", "sites", "message"),
    [
        ([0, 1], [0.2, 0.9], "ab", "one 0 or 1"),
        ([1, 1], [0, 1], "ab", "both responders"),
        ([0, 1], [0, 1, 1], "ab", "3 predictions"),
        ([0, 1], [0, 1], "abc", "3 site labels"),
        ([0] * 10 + [1] * 10, [0] * 20, "a" * 10 + "b" * 10, "No site"),
    ],
)
def test_undefined_accuracies_are_refused(response, predicted, sites, message):
    with pytest.raises(DataError, match=message):
        multisite_accuracy(response, predicted, list(sites))
