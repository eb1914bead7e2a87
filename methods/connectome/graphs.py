"""Network measures of one connectome: those of Yu et al. 2018, section 2.7, and three more.

Weights are nodes x nodes, symmetric, with a zero diagonal. Only connectivity uses their sign.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from evensite.methods.connectome.efficiency import global_efficiency, local_efficiency
from evensite.methods.connectome.signals import Floats, Mask

Labels = NDArray[np.intp]


def network_connectivity(weights: Floats, members: Mask) -> float:
    """The sum of signed weights over ordered pairs within a network, over its node count."""
    return float(weights[np.ix_(members, members)].sum() / members.sum())


def clustering(positive: Floats) -> Floats:
    """Each node's mean triangle intensity (Onnela et al. 2005), on the weights as they are."""
    roots = np.cbrt(positive)
    triangles = np.einsum("ij,ij->i", roots @ roots, roots)
    degree = np.count_nonzero(positive, axis=1)
    return np.asarray(triangles / np.maximum(degree * (degree - 1), 1))


def modularity(positive: Floats, modules: Labels) -> float:
    """Newman's Q of a partition, given as each node's module number. NaN with no edges."""
    total = positive.sum()
    if total == 0:
        return np.nan
    belongs = _membership(modules)
    between = belongs.T @ positive @ belongs / total
    return float(np.trace(between) - (between.sum(axis=0) ** 2).sum())


def participation(positive: Floats, modules: Labels) -> Floats:
    """How evenly each node's strength is spread over modules (Guimera and Amaral 2005)."""
    by_module = positive @ _membership(modules)
    strength = by_module.sum(axis=1)
    shares = by_module / np.where(strength > 0, strength, 1)[:, None]
    return np.where(strength > 0, 1 - (shares**2).sum(axis=1), 0.0)


def find_modules(weights: Floats, seed: int) -> Labels:
    """Each node's Louvain community in the positive weights, numbered by first node."""
    import networkx  # dear, and the processes that measure participants do not need it

    graph = networkx.from_numpy_array(np.where(weights > 0, weights, 0))
    modules = np.zeros(len(weights), np.intp)
    communities = networkx.community.louvain_communities(graph, seed=seed)
    for number, nodes in enumerate(sorted(communities, key=min)):
        modules[list(nodes)] = number
    return modules


def graph_measures(
    weights: Floats, networks: Mapping[str, Mask], modules: Labels
) -> dict[str, float]:
    """`<network>_<measure>` for each network, and the whole-brain measures."""
    positive = np.maximum(weights, 0)
    strength = positive.sum(axis=1)
    local = local_efficiency(positive) if networks else np.zeros(len(weights))
    values = {}
    for name, members in networks.items():
        values[f"{name}_connectivity"] = network_connectivity(weights, members)
        values[f"{name}_strength"] = float(strength[members].sum())
        values[f"{name}_local_efficiency"] = float(local[members].sum())
    return values | {
        "global_efficiency": global_efficiency(positive),
        "clustering": float(clustering(positive).mean()),
        "modularity": modularity(positive, modules),
        "participation": float(participation(positive, modules).mean()),
    }


def _membership(modules: Labels) -> Floats:
    return np.asarray(modules[:, None] == np.unique(modules), dtype=np.float64)
