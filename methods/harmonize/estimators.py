"""The site models as scikit-learn transformers: validation, metadata routing, cloning and output.

Importing scikit-learn takes longer than reading, harmonizing and writing a thousand scans, so the
models themselves do without it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from evensite.methods.arrays import Floats
from evensite.methods.harmonize.base import FEWEST_SCANS, SiteModel
from evensite.methods.harmonize.combat import ComBatModel, SiteRegressionModel
from evensite.methods.harmonize.covalign import CovAlignModel
from evensite.methods.harmonize.covbat import CovBatModel
from evensite.methods.harmonize.kinds import VARIANTS, kind_of
from evensite.methods.harmonize.longitudinal import LongitudinalComBatModel
from evensite.methods.harmonizer_names import METHOD_NAMES

_FLOAT_TYPES = {np.dtype(np.float32), np.dtype(np.float64)}
_REQUESTS = {"sites": True, "covariates": True, "participants": True}


class Harmonizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, SiteModel):  # type: ignore[misc]
    """A SiteModel for any array, which asks for `sites`, `covariates` and `participants` through
    metadata routing."""

    __metadata_request__fit: ClassVar = _REQUESTS
    __metadata_request__transform: ClassVar = _REQUESTS

    # set_output wraps only the methods that a scikit-learn class itself holds.
    transform = SiteModel.transform
    fit_transform = SiteModel.fit_transform

    def _values(self, X: ArrayLike, reset: bool) -> Floats:
        if not reset:
            check_is_fitted(self)
        # check_array looks at a frame column by column, which outlasts the fit of a connectome.
        is_plain = isinstance(X, pd.DataFrame) and set(X.dtypes) <= _FLOAT_TYPES
        values: Floats = check_array(
            np.asarray(X) if is_plain else X,
            estimator=self,
            input_name="X",
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
            ensure_min_samples=FEWEST_SCANS if reset else 1,
        )
        validate_data(self, X, reset=reset, skip_check_array=True)
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class ComBat(Harmonizer, ComBatModel):
    __doc__ = ComBatModel.__doc__


class SiteRegression(ComBat, SiteRegressionModel):
    __doc__ = SiteRegressionModel.__doc__


class CovBat(ComBat, CovBatModel):
    __doc__ = CovBatModel.__doc__


class CovAlign(ComBat, CovAlignModel):
    __doc__ = CovAlignModel.__doc__


class LongitudinalComBat(ComBat, LongitudinalComBatModel):
    __doc__ = LongitudinalComBatModel.__doc__


_ESTIMATORS: dict[str, type[ComBat]] = {
    kind.__name__: kind for kind in (ComBat, SiteRegression, CovBat, CovAlign, LongitudinalComBat)
}

# Each takes `reference_site` and `smooth`.
METHODS: dict[str, Callable[..., ComBat]] = {
    name: partial(_ESTIMATORS[kind], **options)
    for name, (kind, options) in VARIANTS.items()
    if name in METHOD_NAMES
}


def as_estimator(model: ComBatModel) -> ComBat:
    """The same settings and fit, with scikit-learn's interface."""
    estimator = _ESTIMATORS[kind_of(model)]()
    estimator.__dict__.update(vars(model))
    return estimator
