"""The repeated-measures MANOVA of MANOVA.RM: one between factor and one within factor.

With x the means stacked by site, condition and variable, and S = blockdiag(V_i / n_i), the
Wald-type statistic (WTS) for a contrast H is x'H'(H S H')^+ H x, and MATS has diag(S) for S. The
sites are independent, so both reduce to sums over sites, which is how they are computed here.
Every function takes leading axes for resamples.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, stats

from evensite.analysis.defacing.resampling import batches, share_as_large, signs
from evensite.methods.arrays import Doubles, Indices

Statistic = Callable[[Doubles, Doubles], Doubles]


@dataclass(frozen=True)
class Effect:
    """`p_chi_squared` and `p_resampled` belong to the WTS; `p_mats` is a parametric bootstrap."""

    wts: float
    df: int
    p_chi_squared: float
    p_resampled: float
    mats: float
    p_mats: float


@dataclass(frozen=True)
class Manova:
    """The between effect and the interaction are None for a single group."""

    within: Effect
    between: Effect | None
    interaction: Effect | None


def _regular(means: Doubles, covariances: Doubles) -> Doubles:
    """Add a vanishing ridge.

    It equals the pseudo-inverse, except for a shift that is exactly the same in every pair: that
    is the strongest evidence there is, and the pseudo-inverse would score it as none.
    """
    size = np.einsum("...ii->...", covariances) + np.sum(means**2, axis=-1)
    ridge = 1e-13 * size.max(axis=-1) + 1e-100
    return np.asarray(covariances + ridge[..., None, None, None] * np.eye(means.shape[-1]))


def _quadratic(vector: Doubles, matrix: Doubles) -> Doubles:
    return np.asarray(np.sum(vector * np.linalg.solve(matrix, vector[..., None])[..., 0], axis=-1))


def _average_is_zero(means: Doubles, covariances: Doubles) -> Doubles:
    """Wald's statistic for the unweighted average of the sites' means (sites x q)."""
    return _quadratic(means.sum(axis=-2), _regular(means, covariances).sum(axis=-3))


def _all_are_equal(means: Doubles, covariances: Doubles) -> Doubles:
    """Wald's statistic for equal means (sites x q): their spread about the weighted average."""
    means = means - means.mean(axis=-2, keepdims=True)
    precisions = np.linalg.inv(_regular(means, covariances))
    weighted = (precisions @ means[..., None])[..., 0]
    spread = np.sum(weighted * means, axis=(-2, -1))
    return np.asarray(spread - _quadratic(weighted.sum(axis=-2), precisions.sum(axis=-3)))


def _moments(values: Doubles, group: Indices) -> tuple[Doubles, Doubles]:
    """Each group's mean, and that mean's covariance V_i / n_i."""
    parts = [values[group == code] for code in range(group.max() + 1)]
    covariances = [np.atleast_2d(np.cov(part, rowvar=False)) / len(part) for part in parts]
    return np.array([part.mean(axis=0) for part in parts]), np.array(covariances)


def _from_sums(sums: Doubles, products: Doubles, group: Indices) -> tuple[Doubles, Doubles]:
    n = np.bincount(group)[:, None]
    means = sums / n
    scatter = products - sums[..., :, None] * means[..., None, :]
    return means, scatter / (n * (n - 1))[..., None]


def _swap_conditions(
    values: Doubles, group: Indices, count: int, rng: np.random.Generator
) -> tuple[Doubles, Doubles]:
    """Moments after flipping signs at random: for two conditions, swapping them within pairs."""
    parts = [values[group == code] for code in range(group.max() + 1)]
    sums = [signs(rng, count, len(part)) @ part for part in parts]
    products = np.array([part.T @ part for part in parts])
    return _from_sums(np.stack(sums, axis=1), products, group)


def _shuffle_groups(
    values: Doubles, group: Indices, count: int, rng: np.random.Generator
) -> tuple[Doubles, Doubles]:
    """Moments after dealing the participants to the groups at random."""
    order = rng.permuted(np.tile(np.arange(len(group)), (count, 1)), axis=1)
    centred = values - values.mean(axis=0)
    sums, products = [], []
    for code in range(group.max() + 1):
        part = centred[order[:, group == code]]
        sums.append(np.ones(part.shape[1]) @ part)
        products.append(part.transpose(0, 2, 1) @ part)
    return _from_sums(np.stack(sums, axis=1), np.stack(products, axis=1), group)


def _parametric_bootstrap(
    values: Doubles, group: Indices, count: int, rng: np.random.Generator
) -> tuple[Doubles, Doubles]:
    """Means, and their variances, of normal samples with a mean of zero and each group's V_i.

    Bartlett's decomposition draws the sample covariance directly, at a cost that n_i leaves alone.
    """
    means, variances = [], []
    for covariance, n in zip(_moments(values, group)[1], np.bincount(group), strict=True):
        rank = min(len(covariance), n - 1)
        eigenvalues, vectors = np.linalg.eigh(covariance)
        root = vectors[:, -rank:] * np.sqrt(np.maximum(eigenvalues[-rank:], 0))
        bartlett = np.zeros((count, rank, rank))
        rows, columns = np.triu_indices(rank, 1)
        bartlett[:, rows, columns] = rng.standard_normal((count, len(rows)))
        steps = np.arange(rank)
        bartlett[:, steps, steps] = np.sqrt(rng.chisquare(n - 1 - steps, (count, rank)))
        means.append(rng.standard_normal((count, rank)) @ root.T)
        variances.append(np.sum((bartlett @ root.T) ** 2, axis=1) / (n - 1))
    return np.stack(means, axis=1), np.stack(variances, axis=1)


def _mats(statistic: Statistic, contrast: Doubles, means: Doubles, variances: Doubles) -> Doubles:
    return statistic(means @ contrast.T, (contrast * variances[..., None, :]) @ contrast.T)


def rm_manova(values: Doubles, group: Indices, resamples: int, seed: int) -> Manova:
    """Test participants x conditions x variables, in groups coded 0, 1, ... of two or more."""
    n, conditions, variables = values.shape
    flat, groups = values.reshape(n, -1), int(group.max()) + 1
    contrasts = np.kron(linalg.helmert(conditions, full=True), np.eye(variables))
    level, change = contrasts[:variables], contrasts[variables:]
    rng = np.random.default_rng(seed)
    means, covariances = _moments(flat, group)
    bootstrap = [_parametric_bootstrap(flat, group, count, rng) for count in batches(resamples)]

    def effect(contrast: Doubles, between: bool) -> Effect:
        statistic = _all_are_equal if between else _average_is_zero
        resample = _shuffle_groups if between else _swap_conditions
        scores = flat @ contrast.T
        # What cancels but for rounding is no difference, and must not be studentized into one.
        scores[np.abs(scores) < 1e-12 * np.abs(flat).max()] = 0
        wts = max(float(statistic(*_moments(scores, group))), 0.0)
        null = [statistic(*resample(scores, group, count, rng)) for count in batches(resamples)]
        mats = float(_mats(statistic, contrast, means, np.einsum("...ii->...i", covariances)))
        null_mats = [_mats(statistic, contrast, *batch) for batch in bootstrap]
        df = len(contrast) * (groups - 1 if between else 1)
        p = float(stats.chi2.sf(wts, df))
        p_mats = share_as_large(mats, null_mats) if scores.any() else 1.0
        return Effect(wts, df, p, share_as_large(wts, null), mats, p_mats)

    within = effect(change, between=False)
    if groups == 1:
        return Manova(within, None, None)
    return Manova(within, effect(level, between=True), effect(change, between=True))
