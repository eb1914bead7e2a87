"""How well two measurements of the same image agree: Bland-Altman limits and reliability."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from evensite.analysis.defacing.anova import shapiro_wilk
from evensite.analysis.defacing.power import ALPHA
from evensite.methods.arrays import Doubles


@dataclass(frozen=True)
class BlandAltman:
    """Differences are intact minus defaced, so a negative bias means that defaced is higher."""

    name: str
    labels: tuple[str, ...]
    means: Doubles
    differences: Doubles
    normality_p: float
    parametric: bool
    bias: float
    """The mean difference, or the median where the limits are not parametric."""
    lower: float
    upper: float

    @property
    def excludes_zero(self) -> bool:
        return self.lower > 0 or self.upper < 0


def bland_altman(name: str, intact: "pd.Series[float]", defaced: "pd.Series[float]") -> BlandAltman:
    """The 95% limits of agreement: mean +- 1.96 SD, or percentiles if Shapiro-Wilk rejects."""
    differences = (intact - defaced).dropna()
    values = np.asarray(differences, dtype=np.float64)
    normality_p = shapiro_wilk(values)[1]
    parametric = bool(normality_p >= ALPHA)
    if parametric:
        lower, bias, upper = values.mean() + np.array([-1.96, 0, 1.96]) * values.std(ddof=1)
    else:
        lower, bias, upper = np.percentile(values, [2.5, 50, 97.5])
    means = np.asarray(((intact + defaced) / 2).dropna(), dtype=np.float64)
    labels = tuple(map(str, differences.index.tolist()))
    return BlandAltman(name, labels, means, values, normality_p, parametric, bias, lower, upper)


def mean_interval(values: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """The mean over the first axis, between the ends of its 95% t interval."""
    n = len(values)
    mean = values.mean(axis=0)
    margin = stats.t.isf(0.025, n - 1) * values.std(axis=0, ddof=1) / np.sqrt(n)
    return mean - margin, mean, mean + margin


def intraclass_correlations(ratings: Doubles) -> tuple[float, float]:
    """ICC(2,1), absolute agreement, and ICC(3,1), consistency (Shrout and Fleiss 1979).

    `ratings` is images x measurements. Both are NaN with under 3 images or 2 measurements.
    """
    n, k = ratings.shape
    if n < 3 or k < 2 or np.ptp(ratings, axis=0).max() == 0:
        return np.nan, np.nan
    rows, columns = ratings.mean(axis=1), ratings.mean(axis=0)
    images, judges = k * rows.var(ddof=1), n * columns.var(ddof=1)
    error = np.sum((ratings - rows[:, None] - columns + rows.mean()) ** 2) / ((n - 1) * (k - 1))
    total = images + (k - 1) * error
    return (
        float((images - error) / (total + k * (judges - error) / n)),
        float((images - error) / total),
    )
