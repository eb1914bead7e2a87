"""The logistic lasso as glmnet's ``cv.glmnet`` fits it by default (Friedman et al. 2010)."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from evensite.methods.arrays import Doubles, Indices, Mask, Singles
from evensite.methods.compiled import kernel

INNER_FOLDS = 10
PATH_LENGTH = 100
# The path ends once the held-out deviance has stayed above its least value for this many steps.
# glmnet goes on to the unpenalized end, which takes most of its time and is not chosen.
PATIENCE = 8
_TOLERANCE = 1e-7
_MOST_SWEEPS = 1000


@kernel(fastmath=True)
def _dot(a: Singles, b: Singles) -> np.float32:
    total = np.float32(0)
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@kernel(fastmath=True)
def _newton_step(
    design: Singles,
    active: Indices,
    penalty: Singles,
    weight: Singles,
    residual: Singles,
    beta: Singles,
    logit: Singles,
) -> float:
    """Minimise the penalized quadratic approximation in place; return the largest move."""
    weighted = np.empty((active.size, logit.size), np.float32)
    curvature = np.empty(active.size, np.float32)
    for k, j in enumerate(active):
        for i in range(logit.size):
            weighted[k, i] = weight[i] * design[j, i]
        curvature[k] = _dot(weighted[k], design[j])
    start = beta[active]
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for k, j in enumerate(active):
            pull = _dot(design[j], residual) + curvature[k] * beta[j]
            excess = abs(pull) - penalty[j]
            new = np.sign(pull) * excess / curvature[k] if excess > 0 else 0.0
            step = np.float32(new - beta[j])
            if step != 0:
                beta[j] = new
                for i in range(logit.size):
                    residual[i] -= step * weighted[k, i]
                largest = max(largest, curvature[k] * step * step)
        if largest < _TOLERANCE:
            break
    moved = beta[active] - start
    for k, j in enumerate(active):
        for i in range(logit.size):
            logit[i] += moved[k] * design[j, i]
    return float(np.max(curvature * moved * moved))


@kernel(fastmath=True)
def _solve(
    design: Singles,
    response: Singles,
    share: Singles,
    penalty: Singles,
    candidate: Mask,
    beta: Singles,
    logit: Singles,
    gradient: Singles,
) -> None:
    """Move one fit (`beta`, `logit`, `gradient`) to the optimum under `penalty`."""
    one = np.float32(1)
    while True:
        active = np.flatnonzero(candidate)
        moved = np.inf
        for _ in range(_MOST_SWEEPS):
            chance = one / (one + np.exp(-np.maximum(logit, np.float32(-30))))
            residual = share * (response - chance)
            # Newton's error is of the order of the last move squared, so this stop is a tight one.
            if moved < 100 * _TOLERANCE:
                break
            weight = share * np.maximum(chance * (one - chance), np.float32(1e-5))
            moved = _newton_step(design, active, penalty, weight, residual, beta, logit)
        optimal = True
        for j in range(beta.size):
            gradient[j] = abs(_dot(design[j], residual))
            if not candidate[j] and gradient[j] > penalty[j]:
                candidate[j], optimal = True, False
        if optimal:
            return


class _Fits:
    """Lasso fits on several subsets of the rows, which walk down the path together."""

    def __init__(self, design: Singles, response: Singles, kept: Mask) -> None:
        self.design, self.response = design, response
        self.share = (kept / kept.sum(axis=1, keepdims=True)).astype(np.float32)
        # glmnet standardizes within each subset, which is a penalty proportional to the SD there.
        variance = self.share @ (design**2).T - (self.share @ design.T) ** 2
        self.spread = np.where(variance > 1e-6, np.sqrt(np.abs(variance)), np.float32(1e6))
        self.spread[:, 0] = 0
        rate = np.clip(self.share @ response, 1e-5, 1 - 1e-5)[:, None]
        self.beta = np.zeros_like(self.spread)
        self.beta[:, :1] = np.log(rate / (1 - rate))
        self.logit = self.beta @ design
        self.gradient = np.abs((self.share * (response - rate)) @ design.T)

    def advance(self, previous: float, penalty: float) -> None:
        # The strong rule guesses which columns enter; _solve checks the guess.
        candidate = (self.beta != 0) | (self.gradient >= (2 * penalty - previous) * self.spread)
        for k, share in enumerate(self.share):
            state = self.beta[k], self.logit[k], self.gradient[k]
            penalties = penalty * self.spread[k]
            _solve(self.design, self.response, share, penalties, candidate[k], *state)


def cross_validated_lasso(
    features: NDArray[np.floating], response: Mask, folds: NDArray[np.integer]
) -> tuple[float, Doubles]:
    """Intercept and coefficients at glmnet's ``lambda.1se``, by binomial deviance over `folds`.

    `features` is rows x columns, standardized. `folds` numbers each row's inner fold.
    """
    rows, columns = features.shape
    design = np.ones((columns + 1, rows), np.float32)
    design[1:] = features.T
    held = folds == np.unique(folds)[:, None]
    fits = _Fits(design, response.astype(np.float32), np.vstack([np.ones(rows, bool), ~held]))
    steps = np.geomspace(1, 1e-4 if rows >= columns else 1e-2, PATH_LENGTH)
    path = (float(fits.gradient[0, 1:].max()) * steps).tolist()
    betas, deviances, errors = [], [], []
    for previous, penalty in pairwise([path[0], *path]):
        fits.advance(previous, penalty)
        deviance, error = _held_out_deviance(fits.logit[1:], response, held)
        betas.append(fits.beta[0].astype(np.float64))
        deviances.append(deviance)
        errors.append(error)
        best = int(np.argmin(deviances))
        if len(deviances) - best > PATIENCE:
            break
    beta = betas[int(np.argmax(np.array(deviances) <= deviances[best] + errors[best]))]
    # At the path's first step, rounding can leave a trace of the first column.
    return float(beta[0]), np.where(np.abs(beta[1:]) > 1e-5, beta[1:], 0)


def _held_out_deviance(logit: Singles, response: Mask, held: Mask) -> tuple[float, float]:
    """Mean binomial deviance and its standard error over folds; arrays are folds x rows."""
    own = (logit * held).sum(axis=0, dtype=np.float64)
    loss = 2 * np.minimum(np.logaddexp(0, np.where(response, -own, own)), -np.log(1e-5))
    sizes = held.sum(axis=1)
    variance = sizes @ (held @ loss / sizes - loss.mean()) ** 2 / sizes.sum()
    return float(loss.mean()), float(np.sqrt(variance / (len(held) - 1)))
