"""What a benchmark dataset is, and what its name says of it."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evensite.methods.errors import DataError
from evensite.methods.harmonize.base import FEWEST_SCANS

FOLDS = 10
SIMPLE, COMPLEX, NON_GAUSSIAN = "simple", "complex", "non-gaussian"
MOST_ROWS, MOST_FEATURES = 20_000, 5_000
_FEWEST_PER_RESPONSE = 10
_EFFECT_OF_KIND = {"interaction": COMPLEX, "nongaussian": NON_GAUSSIAN}
_NAME = re.compile(r"(eos|true)_[a-z][a-z0-9_-]*")


@dataclass(frozen=True, eq=False)
class Dataset:
    """One row per participant. The name is ``eos_<kind><n>`` or ``true_<kind><n>``.

    In an ``eos`` dataset only effects of the site predict the response; in a ``true`` one only
    true effects do. `features` is indexed by participant; `covariates` may have no columns.
    """

    name: str
    features: pd.DataFrame
    sites: NDArray[np.str_]
    covariates: pd.DataFrame
    folds: NDArray[np.int64]
    response: NDArray[np.bool_]

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise DataError(f"{self.name}: name a dataset like eos_simple1 or true_simple1")
        rows, columns = self.features.shape
        if rows > MOST_ROWS or not 0 < columns <= MOST_FEATURES:
            raise DataError(
                f"{self.name} has {rows:,} rows and {columns:,} features; the benchmark takes "
                f"up to {MOST_ROWS:,} rows and 1 to {MOST_FEATURES:,} features"
            )
        if {len(self.sites), len(self.covariates), len(self.folds), len(self.response)} != {rows}:
            raise DataError(f"{self.name}: sites, covariates, folds and response need {rows} rows")
        if len(set(self.sites)) < 2 or len(set(self.folds)) < 2:
            raise DataError(f"{self.name} needs at least two sites and two folds")
        if min(self.response.sum(), rows - self.response.sum()) < _FEWEST_PER_RESPONSE:
            raise DataError(f"{self.name} needs at least {_FEWEST_PER_RESPONSE} of each response")
        per_fold = pd.crosstab(self.sites, self.folds)
        in_training = per_fold.sum(axis=1) - per_fold.max(axis=1)
        if in_training.min() < FEWEST_SCANS:
            raise DataError(
                f"{self.name}: site {in_training.idxmin()} needs at least {FEWEST_SCANS} rows "
                "outside each fold"
            )

    @property
    def site_only(self) -> bool:
        return self.name.startswith("eos_")

    @property
    def effect(self) -> str:
        """The scores that this dataset counts towards: simple, complex, or its own kind."""
        kind = self.name.partition("_")[2].rstrip("0123456789_")
        return _EFFECT_OF_KIND.get(kind, kind)


@dataclass(frozen=True)
class Collection:
    """Datasets that are scored together, under a name that every score carries."""

    name: str
    datasets: tuple[Dataset, ...]


def stratified_folds(
    sites: NDArray[np.str_], response: NDArray[np.bool_], rng: np.random.Generator
) -> NDArray[np.int64]:
    """Fold numbers from 1, dealt so that each fold has its share of every site and response."""
    folds = np.empty(len(sites), np.int64)
    folds[np.lexsort((rng.random(len(sites)), sites, response))] = np.arange(len(sites)) % FOLDS
    return folds + 1
