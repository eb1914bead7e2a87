"""The learners against R 4.2: glmnet 4.1-6, randomForest 4.7-1.1, e1071 1.7-13, kernlab 0.9-32."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier

from evensite.analysis.mareos import learners
from evensite.analysis.mareos.lasso import cross_validated_lasso
from evensite.analysis.mareos.learners import LEARNERS, from_classifier, standardize
from evensite.methods.errors import DataError

X = np.random.RandomState(0).standard_normal((400, 10))
TRAIN, TEST = X[:300, :9], X[300:, :9]
RESPONSE = (X[:, 0] - X[:, 1] / 2 + X[:, 2] * X[:, 3] + X[:, 9] > 0)[:300]

# R's predictions for TEST at its defaults, but with 5,000 trees; and how many may differ by chance.
FROM_R = {
    "random-forest": (
        "11010000001000000001001111001000100100000000000010"
        "00011000110000010101000000000101001001111010110100",
        4,
    ),
    "svm": (
        "11010010011001000001001111001000101100010000001010"
        "01011011111000010101000000000111101011110110100100",
        0,
    ),
    "gaussian-process": (
        "11010010011000000001001111001000101100010000001010"
        "01011010111000010101000000000111101001110110100100",
        1,
    ),
}


@pytest.mark.parametrize("name", FROM_R)
def test_predictions_are_those_of_r(name):
    expected, chance = FROM_R[name]
    predicted = LEARNERS[name](TRAIN, RESPONSE, TEST, 0)
    assert (predicted != [digit == "1" for digit in expected]).sum() <= chance


@pytest.mark.parametrize(
    ("products", "from_glmnet"),
    [
        (False, {0: -0.1495, 1: 0.6813, 2: -0.276}),
        (True, {0: -0.1714, 1: 0.8061, 2: -0.4125, 25: 0.6302}),
    ],
)
def test_lasso_has_the_coefficients_of_cv_glmnet_on_the_same_folds(products, from_glmnet):
    x = standardize(TRAIN, TEST)[0]
    if products:
        first, second = np.triu_indices(9, 1)
        x = np.hstack([x, x[:, first] * x[:, second]])
    fitted = np.hstack(cross_validated_lasso(standardize(x, x)[0], RESPONSE, np.arange(300) % 10))
    assert {i: fitted[i] for i in np.flatnonzero(fitted)} == pytest.approx(from_glmnet, abs=1e-3)


def test_only_the_lasso_with_interactions_finds_a_product():
    truth = X[:, 2] * X[:, 3] > 0
    plain, products = (
        np.mean(LEARNERS[name](TRAIN, truth[:300], TEST, 0) == truth[300:])
        for name in ("lasso", "lasso-interactions")
    )
    assert plain < 0.62 and products > 0.9


def test_the_forest_agrees_with_scikit_learn_on_tied_values():
    train, test = TRAIN.round(), TEST.round()
    theirs = from_classifier(RandomForestClassifier(300))(train, RESPONSE, test, 0)
    assert np.mean(LEARNERS["random-forest"](train, RESPONSE, test, 0) == theirs) >= 0.92


@given(st.sampled_from(list(LEARNERS)), st.integers(0, 99), st.integers(-3, 6))
def test_a_prediction_depends_on_neither_the_other_test_rows_nor_the_units(name, row, power):
    train, response, scale = TRAIN[:80], RESPONSE[:80], 4.0**power
    together = LEARNERS[name](train, response, TEST, 1)
    assert LEARNERS[name](train * scale, response, TEST[[row]] * scale, 1) == together[row]


@pytest.mark.parametrize("name", LEARNERS)
def test_constant_features_give_the_majority_and_separable_ones_the_truth(name):
    mostly = np.arange(300) % 4 > 0
    assert LEARNERS[name](np.ones((300, 3)), mostly, np.ones((5, 3)), 0).all()
    apart = TRAIN + 6 * mostly[:, None]
    assert (LEARNERS[name](apart, mostly, apart, 0) == mostly).all()


def test_too_many_products_are_refused_before_they_are_made():
    wide = np.zeros((100, 2000))
    with pytest.raises(DataError, match="2000 features"):
        learners.lasso_interactions(wide, RESPONSE[:100], wide, 0)
