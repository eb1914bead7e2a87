"""Weighted efficiency (Latora and Marchiori 2001) as Yu et al. 2018 use it, section 2.7.

The length of an edge is 1 / weight; negative and missing weights are no edge. Distances come from
Floyd-Warshall on the lower triangle, several pivots to a pass. A pivot that lies in the
neighbourhood of each of a set of nodes is applied once for all of them, and the set is then halved.
"""

import numpy as np
from numpy.typing import ArrayLike

from evensite.methods.arrays import Doubles, Indices, Mask
from evensite.methods.compiled import kernel
from evensite.methods.errors import DataError

# Rows are padded to whole vector registers, so that no loop ends in a slow scalar tail.
LANES = 16
PIVOTS = 8


def global_efficiency(weights: ArrayLike) -> float:
    """The mean of 1 / shortest path length over all pairs of nodes; weights are nodes x nodes."""
    lengths, n_nodes = _lengths(weights)
    _close(lengths, n_nodes, np.arange(n_nodes))
    return float(_mean_inverse(lengths, n_nodes))


def local_efficiency(weights: ArrayLike) -> Doubles:
    """For each node, the efficiency of the subgraph of its neighbours: nodes x nodes -> nodes.

    A node with fewer than two neighbours has 0.
    """
    lengths, n_nodes = _lengths(weights)
    neighbours = np.isfinite(lengths[:n_nodes, :n_nodes]) & ~np.eye(n_nodes, dtype=bool)
    efficiency = np.zeros(n_nodes)
    if n_nodes:
        _share_pivots(lengths, neighbours, efficiency)
    return efficiency


def _lengths(weights: ArrayLike) -> tuple[Doubles, int]:
    matrix = np.asarray(weights, dtype=np.float64)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise DataError(f"Weights must be nodes x nodes, not of shape {matrix.shape}.")
    positive = np.where(matrix > 0, matrix, 0)
    np.fill_diagonal(positive, 0)
    if np.abs(positive - positive.T).max(initial=0) > 1e-5 * positive.max(initial=0):
        raise DataError("Weights must be symmetric: efficiency is for undirected graphs.")
    n_nodes = len(matrix)
    lengths = np.full((n_nodes, -(-n_nodes // LANES) * LANES), np.inf)
    lower = np.tril(positive)
    with np.errstate(divide="ignore", over="ignore"):
        lengths[:, :n_nodes] = 1 / (lower + lower.T)
    np.fill_diagonal(lengths, 0)
    return lengths, n_nodes


@kernel
def _share_pivots(lengths: Doubles, neighbours: Mask, efficiency: Doubles) -> None:
    """Walk the tree of halved node ranges depth first, with one distance matrix per depth."""
    n_nodes = len(neighbours)
    depths = int(np.log2(n_nodes)) + 3
    storage = np.empty((depths, lengths.size))
    members = np.empty((depths, n_nodes), np.intp)  # the nodes behind each depth's rows
    sizes = np.full(depths, n_nodes)
    applied = np.zeros((depths, n_nodes), np.bool_)
    rows, pivots = np.empty(n_nodes, np.intp), np.empty(n_nodes, np.intp)
    counts = np.zeros((n_nodes + 1, n_nodes), np.int32)
    for node in range(n_nodes):
        members[0, node] = node
        for other in range(n_nodes):
            counts[node + 1, other] = counts[node, other] + neighbours[node, other]

    pending = [(0, n_nodes, 1)]
    while pending:
        first, last, depth = pending.pop()
        size = n_pivots = 0
        for row in range(sizes[depth - 1]):
            node = members[depth - 1, row]
            shared_by = counts[last, node] - counts[first, node]
            applied[depth, node] = shared_by == last - first
            if applied[depth, node] and not applied[depth - 1, node]:
                pivots[n_pivots] = size
                n_pivots += 1
            if shared_by:
                rows[size], members[depth, size] = row, node
                size += 1
        sizes[depth] = size
        parent = lengths if depth == 1 else _square(storage[depth - 1], sizes[depth - 1])
        distances = _square(storage[depth], size)
        _restrict(parent, rows[:size], distances)
        _close(distances, size, pivots[:n_pivots])
        if last - first == 1:
            efficiency[first] = _mean_inverse(distances, size)
        else:
            pending.append((first, (first + last) // 2, depth + 1))
            pending.append(((first + last) // 2, last, depth + 1))


@kernel
def _padded(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@kernel
def _square(storage: Doubles, size: int) -> Doubles:
    return storage[: size * _padded(size)].reshape(size, _padded(size))


@kernel
def _restrict(source: Doubles, rows: Indices, target: Doubles) -> None:
    """Copy the lower triangle of the chosen rows and columns."""
    for i in range(len(rows)):
        given, taken = source[rows[i]], target[i]
        for j in range(i + 1):
            taken[j] = given[np.uintp(rows[j])]
        for j in range(i + 1, _padded(i + 1)):
            taken[np.uintp(j)] = np.inf


@kernel(fastmath={"nnan", "nsz"})
def _close(distances: Doubles, size: int, pivots: Indices) -> None:
    """Floyd-Warshall steps for the given pivots, on the lower triangle of `distances`."""
    width = distances.shape[1]
    panel = np.full((PIVOTS, width), np.inf)
    for start in range(0, len(pivots), PIVOTS):
        block = pivots[start : start + PIVOTS]
        for k, pivot in enumerate(block):
            for j in range(pivot):
                panel[k, j] = distances[pivot, j]
            for j in range(pivot, size):
                panel[k, j] = distances[j, pivot]
        for k, pivot in enumerate(block):
            for other in range(len(block)):
                if other != k:
                    to_pivot = panel[other, pivot]
                    for j in range(width):
                        panel[other, j] = min(panel[other, j], to_pivot + panel[k, j])
        # A short last block leaves older rows in the panel: they are real paths, and harmless.
        for i in range(size):
            a, b, c, d = panel[0, i], panel[1, i], panel[2, i], panel[3, i]
            e, f, g, h = panel[4, i], panel[5, i], panel[6, i], panel[7, i]
            for j in range(_padded(i + 1)):
                ab = min(a + panel[0, j], b + panel[1, j])
                cd = min(c + panel[2, j], d + panel[3, j])
                ef = min(e + panel[4, j], f + panel[5, j])
                gh = min(g + panel[6, j], h + panel[7, j])
                distances[i, j] = min(min(min(ab, cd), min(ef, gh)), distances[i, j])


@kernel(fastmath={"reassoc"})
def _mean_inverse(distances: Doubles, size: int) -> float:
    total = 0.0
    for i in range(size):
        for j in range(i):
            total += 1 / distances[i, j]
    return 2 * total / (size * (size - 1)) if size > 1 else 0.0
