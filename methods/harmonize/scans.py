"""The arrays that every harmonizer works on, once labels have become numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from evensite.methods.arrays import Floats, Indices
from evensite.methods.errors import DataError

# A block of this many values stays in the processor's cache through several passes.
BLOCK_VALUES = 2**16


@dataclass(frozen=True)
class Scans:
    """`values` is scans x features, with NaN where missing; `design` is scans x covariate terms.

    `site` and `participant` number each scan's site and participant from zero.
    """

    values: Floats
    site: Indices
    design: Floats
    participant: Indices | None = None

    def by_site(self) -> Iterator[tuple[int, Indices]]:
        """Each site that has scans here, with its rows."""
        for site in np.unique(self.site):
            yield int(site), np.flatnonzero(self.site == site)

    def with_values(self, values: Floats) -> Self:
        return replace(self, values=values)

    def without_covariates(self, values: Floats) -> Self:
        return replace(self, values=values, design=self.design[:, :0])

    def from_site(self, first: int) -> Self:
        """The scans of the sites numbered `first` and above."""
        rows = self.site >= first
        participant = None if self.participant is None else self.participant[rows]
        return type(self)(self.values[rows], self.site[rows], self.design[rows], participant)


def column_blocks(n_rows: int, n_columns: int) -> Iterator[slice]:
    width = max(64, BLOCK_VALUES // max(n_rows, 1))
    return (slice(start, start + width) for start in range(0, n_columns, width))


def label(value: object) -> str:
    """A label as text, so that site 1 is the same site as 1.0 and "1"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def labels(values: ArrayLike, n_scans: int, what: str) -> NDArray[np.str_]:
    """One label per scan, as text."""
    given = np.asarray(values, dtype=object)
    if given.shape not in {(n_scans,), (n_scans, 1)}:
        raise DataError(
            f"{what} must hold one label for each of the {n_scans} rows, but its shape is "
            f"{given.shape}. Rows are scans and columns are features."
        )
    codes, distinct = pd.factorize(given.ravel())
    if (codes < 0).any():
        raise DataError(f"{what} is missing in rows {listed(np.flatnonzero(codes < 0).tolist())}.")
    return np.array([label(value) for value in distinct])[codes]


def listed(names: Sequence[object], most: int = 8) -> str:
    """Names for a message, cut short where there are many."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
