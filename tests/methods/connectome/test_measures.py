import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evensite.methods.connectome import partial_correlation, pearson_correlation
from evensite.methods.connectome.measures import MEASURES, to_edges, to_matrix
from evensite.methods.connectome.signals import RegionSeries
from evensite.methods.errors import DataError


def mixed(seed, n_volumes=150, n_regions=6):
    random = np.random.default_rng(seed)
    return random.normal(size=(n_volumes, n_regions)) @ random.normal(size=(n_regions, n_regions))


def matrix(measure, values):
    return MEASURES[measure].compute(RegionSeries(values, (), 2.0, np.ones(len(values), bool)))


def test_pearson_is_numpys_on_the_kept_volumes():
    values, kept = mixed(0), np.arange(150) % 5 > 0
    assert pearson_correlation(values, kept) == pytest.approx(np.corrcoef(values[kept].T))


def test_partial_correlation_drops_the_indirect_link_of_a_chain():
    chain = np.random.default_rng(0).normal(size=(20_000, 3)).cumsum(axis=1)
    assert pearson_correlation(chain)[0, 2] > 0.5
    assert partial_correlation(chain)[0, 2] == pytest.approx(0, abs=0.02)
    assert partial_correlation(chain)[1, 2] == pytest.approx(np.sqrt(0.5), abs=0.02)


def test_partial_correlation_has_room_for_more_regions_than_volumes():
    assert np.abs(to_edges(partial_correlation(mixed(0, 40, 100)))).max() < 0.9


@pytest.mark.parametrize("measure", MEASURES)
@given(seed=st.integers(0, 999), gain=st.sampled_from([1e-20, 1e-3, 1e6]))
def test_units_offset_and_region_order_do_not_matter(measure, seed, gain):
    values, order = mixed(seed), np.random.default_rng(seed).permutation(6)
    changed = matrix(measure, (values[:, order] + 1000) * gain)
    assert changed == pytest.approx(matrix(measure, values)[np.ix_(order, order)], abs=1e-4)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("fault", [0.0, 1234.5, np.nan, np.inf])
def test_a_region_without_signal_spoils_no_other(measure, fault):
    values = mixed(0)
    result = matrix(measure, np.column_stack([values, np.full(150, fault)]))
    assert np.isnan(result[-1]).all() and np.isnan(result[:, -1]).all()
    assert result[:-1, :-1] == pytest.approx(matrix(measure, values), abs=1e-6)
    assert np.isnan(matrix(measure, np.full((150, 3), fault))).all()


@pytest.mark.parametrize(
    ("values", "kept"), [(np.ones(9), None), (np.ones((2, 3)), None), (np.eye(4), [0, 1, 2, 3])]
)
def test_refuses_what_is_no_time_series(values, kept):
    with pytest.raises(DataError):
        pearson_correlation(values, kept)


@given(st.integers(2, 30))
def test_edges_and_matrices_are_inverses(n_regions):
    square = pearson_correlation(mixed(0, 50, n_regions))
    assert np.array_equal(to_edges(square), square[np.triu_indices(n_regions, 1)])
    assert np.array_equal(to_matrix(to_edges(square), diagonal=1), square)
