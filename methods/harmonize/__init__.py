"""Harmonizers: scikit-learn transformers that remove site from a table of scans x features."""

from collections.abc import Callable
from functools import partial

from evensite.methods.harmonize.base import HarmonizationWarning, Harmonizer
from evensite.methods.harmonize.by_columns import ByColumns
from evensite.methods.harmonize.combat import ComBat, SiteRegression
from evensite.methods.harmonize.covalign import CovAlign
from evensite.methods.harmonize.covbat import CovBat
from evensite.methods.harmonize.longitudinal import LongitudinalComBat

# Each takes `reference_site` and `smooth`. The names are those of methods.harmonizer_names.
METHODS: dict[str, Callable[..., ComBat]] = {
    "combat": ComBat,
    "combat-nonparametric": partial(ComBat, parametric=False),
    "combat-no-eb": partial(ComBat, empirical_bayes=False),
    "combat-mean-only": partial(ComBat, mean_only=True),
    "combat-gam": partial(ComBat, smooth="auto"),
    "covbat": CovBat,
    "covalign": CovAlign,
    "site-regression": SiteRegression,
}

__all__ = [
    "METHODS",
    "ByColumns",
    "ComBat",
    "CovAlign",
    "CovBat",
    "HarmonizationWarning",
    "Harmonizer",
    "LongitudinalComBat",
    "SiteRegression",
]
