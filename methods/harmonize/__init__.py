"""Harmonizers: scikit-learn transformers that remove site from a table of scans x features.

They load on first use, so that the other modules here can be imported without scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from evensite.methods.harmonize.base import HarmonizationWarning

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

if TYPE_CHECKING:
    from evensite.methods.harmonize.by_columns import ByColumns
    from evensite.methods.harmonize.estimators import (
        METHODS,
        ComBat,
        CovAlign,
        CovBat,
        Harmonizer,
        LongitudinalComBat,
        SiteRegression,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "by_columns" if name == "ByColumns" else "estimators"
        return getattr(import_module(f"{__name__}.{module}"), name)

    def __dir__() -> list[str]:
        return __all__
