"""How much of an observed difference is real, judged from the other differences of its kind."""

import numpy as np

from evensite.methods.arrays import Floats

# Total variance over sampling variance; the first is a difference that is noise alone.
VARIANCE_RATIOS = 2.0 ** np.array([0, 0.25, 0.5, 1, 1.5, *range(2, 12)])
ITERATIONS = 60


def signal_share(statistics: Floats, freedom: float = 1, doubt: float = 2) -> Floats:
    """The posterior mean of the share of each difference that is not noise, from 0 to 1.

    Under noise alone a statistic is chi-squared over its degrees of `freedom`. The prior is a
    mixture over VARIANCE_RATIOS, fitted to all the statistics by EM, so it is sparse when a few
    stand out and dense when all are raised. `doubt` counts as that many more that are noise.
    """
    if not len(statistics):
        return statistics
    exponent = -freedom / 2 * (np.log(VARIANCE_RATIOS) + statistics[:, None] / VARIANCE_RATIOS)
    likelihood = np.exp(np.maximum(exponent - exponent.max(axis=1, keepdims=True), -200))
    prior = np.full(len(VARIANCE_RATIOS), 1 / len(VARIANCE_RATIOS))
    prior[0] = 1
    for _ in range(ITERATIONS):
        prior *= (1 / (likelihood @ prior)) @ likelihood
        prior[0] += doubt
        prior = np.maximum(prior / prior.sum(), 1e-30)
    share: Floats = likelihood @ (prior * (1 - 1 / VARIANCE_RATIOS)) / (likelihood @ prior)
    return share


def beyond_noise(squares: Floats, expected: float, noise: float) -> float:
    """The mean of one site's per-scan `squares` over `expected`, drawn to 1 by its own error."""
    if min(squares.mean(), expected) < 1e-12:
        return 1.0
    log_ratio = np.log(squares.mean() / expected)
    error = noise * squares.var(ddof=1) / squares.mean() ** 2 / len(squares)
    return float(np.exp(log_ratio - 2 * error / log_ratio)) if log_ratio**2 > 2 * error else 1.0
