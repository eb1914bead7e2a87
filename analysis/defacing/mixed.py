"""rating ~ defaced + (1 | participant) + (1 | rater), by maximum likelihood.

The likelihood is profiled down to the two ratios of a random effect's SD to the residual SD
(Bates et al. 2015). Participants are absorbed in closed form, so one evaluation factors a matrix
of the size of the number of raters, however many ratings there are.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

from evensite.methods.arrays import Doubles, Indices


@dataclass(frozen=True)
class MixedFit:
    """Variances are in squared rating points; `fitted` includes the random intercepts."""

    log_likelihood: float
    coefficients: Doubles
    standard_errors: Doubles
    participant_variance: float
    rater_variance: float
    residual_variance: float
    fitted: Doubles
    residuals: Doubles


@dataclass(frozen=True)
class LikelihoodRatio:
    """The test of `defaced`, on one degree of freedom. Its statistic is its noncentrality."""

    null: MixedFit
    full: MixedFit

    @property
    def statistic(self) -> float:
        return max(2 * (self.full.log_likelihood - self.null.log_likelihood), 0.0)

    @property
    def p(self) -> float:
        return float(stats.chi2.sf(self.statistic, 1))


def _fit(rating: Doubles, fixed: Doubles, participant: Indices, rater: Indices) -> MixedFit:
    n, raters = len(rating), int(rater.max()) + 1
    columns = np.column_stack([np.eye(raters)[rater], fixed, rating])
    counts = np.bincount(participant)
    sums = np.zeros((len(counts), columns.shape[1]))
    np.add.at(sums, participant, columns)
    products = columns.T @ columns
    is_rater = np.arange(columns.shape[1]) < raters
    penalty = np.diag(is_rater.astype(float))

    def factor(ratios: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        shrinkage = ratios[0] ** 2 / (1 + counts * ratios[0] ** 2)
        scale = np.where(is_rater, ratios[1], 1.0)
        absorbed = (products - (sums.T * shrinkage) @ sums) * np.outer(scale, scale)
        return np.linalg.cholesky(absorbed + penalty), shrinkage, scale

    def deviance(ratios: Doubles) -> float:
        diagonal = factor(ratios)[0].diagonal()
        log_det = np.log1p(counts * ratios[0] ** 2).sum() + 2 * np.log(diagonal[:raters]).sum()
        return float(log_det + n * (1 + np.log(2 * np.pi * diagonal[-1] ** 2 / n)))

    # The deviance is even in both ratios, so a variance of zero needs no bound.
    best = optimize.minimize(
        deviance,
        [1.0, 0.5],
        method="Nelder-Mead",
        options={"xatol": 1e-5, "fatol": 1e-8, "maxiter": 2000, "maxfev": 4000},
    )
    lower, shrinkage, scale = factor(best.x)
    variance = float(lower[-1, -1] ** 2 / n)
    inverse = np.linalg.inv(lower[:-1, :-1])
    effects = scale[:-1] * (lower[-1, :-1] @ inverse)
    intercepts = shrinkage * (sums[:, -1] - sums[:, :-1] @ effects)
    fitted = columns[:, :-1] @ effects + intercepts[participant]
    return MixedFit(
        log_likelihood=-float(best.fun) / 2,
        coefficients=effects[raters:],
        standard_errors=np.sqrt(variance * np.sum(inverse**2, axis=0))[raters:],
        participant_variance=variance * float(best.x[0]) ** 2,
        rater_variance=variance * float(best.x[1]) ** 2 if raters > 1 else np.nan,
        residual_variance=variance,
        fitted=fitted,
        residuals=rating - fitted,
    )


def likelihood_ratio_test(ratings: Doubles) -> LikelihoodRatio | None:
    """Compare the models with and without `defaced`.

    `ratings` is participants x raters x (intact, defaced), NaN where missing. The result is None
    if the model fits without error, since the likelihood then has no maximum.
    """
    participant, rater, defaced = np.nonzero(np.isfinite(ratings))
    rating = ratings[participant, rater, defaced]
    fixed = np.column_stack([np.ones(len(rating)), defaced.astype(np.float64)])
    try:
        full = _fit(rating, fixed, participant, rater)
        null = _fit(rating, fixed[:, :1], participant, rater)
    except np.linalg.LinAlgError:
        return None
    return LikelihoodRatio(null, full) if full.residual_variance > 1e-8 * rating.var() > 0 else None
