"""The connectivity measures under their BIDS names, and matrices as rows of edges."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evensite.methods.arrays import Doubles
from evensite.methods.connectome.coherence import wavelet_coherence
from evensite.methods.connectome.correlation import partial_correlation, pearson_correlation
from evensite.methods.connectome.signals import RegionSeries

# Two copies of one signal have r = 1, whose Fisher z is infinite.
LARGEST_CORRELATION = 1 - 1e-7


@dataclass(frozen=True)
class Measure:
    """A connectivity measure. Correlations are harmonized and weighed as Fisher z."""

    title: str
    compute: Callable[[RegionSeries], Doubles]
    is_correlation: bool

    def to_weights(self, values: Doubles) -> Doubles:
        if not self.is_correlation:
            return values
        return np.asarray(np.arctanh(np.clip(values, -LARGEST_CORRELATION, LARGEST_CORRELATION)))

    def from_weights(self, weights: Doubles) -> Doubles:
        return np.tanh(weights) if self.is_correlation else weights


MEASURES = {
    "pearsoncorrelation": Measure(
        "Pearson correlation", lambda run: pearson_correlation(run.values, run.kept), True
    ),
    "waveletcoherence": Measure(
        "wavelet coherence",
        lambda run: wavelet_coherence(run.values, run.repetition_time, run.kept),
        False,
    ),
    "partialcorrelation": Measure(
        "partial correlation", lambda run: partial_correlation(run.values, run.kept), True
    ),
}


def to_edges(matrix: Doubles) -> Doubles:
    """The upper triangle, row by row: regions x regions -> edges."""
    edges: Doubles = matrix[~np.tri(len(matrix), dtype=bool)]
    return edges


def to_matrix(edges: Doubles, diagonal: float = 0.0) -> Doubles:
    """The symmetric matrix of an upper triangle: edges -> regions x regions."""
    n_regions = round(0.5 + np.sqrt(0.25 + 2 * len(edges)))
    upper = ~np.tri(n_regions, dtype=bool)
    matrix = np.full((n_regions, n_regions), diagonal, dtype=edges.dtype)
    matrix[upper] = edges
    matrix.T[upper] = edges
    return matrix
