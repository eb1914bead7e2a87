import numpy as np
import pandas as pd
import pytest

from evensite.analysis.cross_validation import decode_sites, harmonized_folds, stratified_splits
from evensite.methods.errors import DataError
from evensite.methods.harmonize import ComBat, CovAlign

SITE = np.arange(300) % 2


def noise(n_features=6):
    return np.random.default_rng(0).normal(size=(300, n_features))


def test_test_rows_have_no_say_in_the_fit():
    splits = stratified_splits(SITE)[:1]
    spoilt = noise()
    spoilt[splits[0][1][1:]] = 1e6
    (clean,), (other,) = (
        harmonized_folds(x, SITE, None, CovAlign(), splits) for x in (noise(), spoilt)
    )
    np.testing.assert_array_equal(clean.train_features, other.train_features)
    np.testing.assert_array_equal(clean.test_features[0], other.test_features[0])


def test_a_participant_is_never_in_both_parts():
    people = np.arange(300) % 100
    for train, test in stratified_splits(SITE, repeats=2, participants=people):
        assert not set(people[train]) & set(people[test])


def test_a_rare_site_or_category_does_not_stop_a_fold():
    sites = np.r_[2, 2, SITE[2:]]
    covariates = pd.DataFrame({"hand": ["left"] * 100 + ["right"] * 199 + ["both"]})
    split = np.arange(1, 250), np.r_[0, 250:300]
    (fold,) = harmonized_folds(noise(), sites, covariates, ComBat(), [split])
    assert fold.train[0] == 2
    assert fold.test.tolist() == list(range(250, 300))
    assert np.isfinite(fold.test_features).all()


def test_a_wrong_shape_is_named():
    class Narrow(ComBat):
        def transform(self, X, **metadata):
            return X[:, :1]

    with pytest.raises(DataError, match="returned shape"):
        list(harmonized_folds(noise(), SITE, None, Narrow(), stratified_splits(SITE)))


def above_chance(values, harmonizer, covariates=None, **options):
    table = decode_sites(values, SITE, covariates, harmonizer, **options)
    return (table["balanced_accuracy"] > table["chance_high"]).tolist()


def test_only_non_linear_classifiers_see_what_combat_leaves():
    values = noise()
    values[:, 1] = 0.9 * (2 * SITE - 1) * values[:, 0] + 0.4 * values[:, 1]
    values += SITE[:, None]
    assert above_chance(values, None) == [True, True, True]
    assert above_chance(values, ComBat()) == [False, True, True]
    assert above_chance(values, CovAlign()) == [False, False, False]


def test_a_kept_covariate_gives_site_away_unless_it_is_removed():
    age = pd.DataFrame({"age": np.random.default_rng(1).normal(3 * SITE)})
    arguments = noise() + age.to_numpy(), ComBat(), age
    assert above_chance(*arguments, classifiers=["linear"]) == [True]
    assert above_chance(*arguments, classifiers=["linear"], remove_covariates=True) == [False]
