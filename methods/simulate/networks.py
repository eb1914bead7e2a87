"""Planted connectivity between AAL's 90 regions: networks, and effects of site and age.

Each region's signal is a weighted sum of independent factors, so any mix of effects is a valid
correlation matrix.
"""

import numpy as np

from evensite.methods.arrays import Doubles
from evensite.methods.assets.atlases import DEFAULT_MODE, aal_regions

AGES = (20.0, 80.0)
_DEFAULT_MODE_LOADING = (0.75, 0.25)  # at those ages
_NETWORK_LOADING = 0.55
_HOMOTOPIC_LOADING = 0.35
_SITE_LOADINGS = (-0.7, -0.7, -0.25, 0.25, 0.7, 0.7)
_DEFAULT_MODE_SITE_LOADING = 0.5  # the most that leaves room for its own factor
_PERSONAL = 0.04
_BAND_HZ = (0.01, 0.08)


def planted_correlation(
    age: float = 30.0, site: int | None = None, seed: int | None = None
) -> Doubles:
    """The (90, 90) matrix of one person; with a `seed`, a little unlike anyone else's.

    Correlation within the default mode network falls with `age`, from 0.56 at 20 to 0.06 at 80.
    A `site` shifts each edge up or down by 0.06 to 0.49, in a pattern of its own.
    """
    networks = np.array(aal_regions().networks)
    count = len(networks)
    by_age = np.interp(age, AGES, _DEFAULT_MODE_LOADING)
    default_mode = networks == DEFAULT_MODE
    strength = np.where(default_mode, by_age, _NETWORK_LOADING)
    if seed is not None:
        strength += np.random.default_rng(seed).uniform(-_PERSONAL, _PERSONAL, count)
    factors = [
        (networks[:, None] == np.unique(networks)) * strength[:, None],
        np.repeat(np.eye(count // 2), 2, axis=0) * _HOMOTOPIC_LOADING,
    ]
    if site is not None:
        pairs = np.random.default_rng(site).permutation(np.resize(_SITE_LOADINGS, count // 2))
        most = np.where(default_mode, _DEFAULT_MODE_SITE_LOADING, 1)
        factors.append(np.repeat(pairs, 2).clip(-most, most)[:, None])
    loadings = np.hstack(factors)
    correlation = loadings @ loadings.T
    np.fill_diagonal(correlation, 1)
    return correlation


def region_series(
    correlation: Doubles, volumes: int, repetition_time: float, rng: np.random.Generator
) -> Doubles:
    """(volumes, regions): slow signals of unit variance, drawn with that correlation."""
    frequency = np.fft.rfftfreq(volumes, repetition_time)
    gain = np.where((frequency >= _BAND_HZ[0]) & (frequency <= _BAND_HZ[1]), 1.0, 0.3)
    white = np.fft.rfft(rng.standard_normal((volumes, len(correlation))), axis=0)
    slow = np.fft.irfft(white * gain[:, None], volumes, axis=0)
    series = slow @ np.linalg.cholesky(correlation).T
    return np.asarray((series - series.mean(axis=0)) / series.std(axis=0))
