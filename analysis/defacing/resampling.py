"""Resampled p-values, drawn in batches so that memory does not grow with their number."""

from collections.abc import Iterator

import numpy as np

from evensite.methods.arrays import Doubles

RESAMPLES = 9999
_BATCH = 250


def batches(resamples: int) -> Iterator[int]:
    return (min(_BATCH, resamples - done) for done in range(0, resamples, _BATCH))


def signs(rng: np.random.Generator, count: int, pairs: int) -> Doubles:
    """`count` rows of -1 and 1: swapping a pair's conditions flips the sign of its difference."""
    return np.where(rng.integers(0, 2, (count, pairs), dtype=bool), 1.0, -1.0)


def share_as_large(observed: float, null: list[Doubles]) -> float:
    draws = np.concatenate(null)
    # The slack lets a resample that repeats the data count, whatever its rounding.
    return float((1 + np.sum(draws >= observed * (1 - 1e-6))) / (1 + len(draws)))


def swap_test(changes: Doubles, resamples: int, seed: int) -> float:
    """The two-sided p of a sum of independent changes, which assumes no distribution."""
    rng = np.random.default_rng(seed)
    null = [np.abs(signs(rng, count, len(changes)) @ changes) for count in batches(resamples)]
    return share_as_large(abs(float(changes.sum())), null)
