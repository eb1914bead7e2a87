"""Cubic B-spline sampling of the many small volumes of a BOLD run."""

from functools import cache

import numpy as np

from evensite.methods.arrays import Doubles, Singles
from evensite.methods.compiled import kernel


def coefficients(volume: Singles, blur: tuple[float, ...] = (0.0, 0.0, 0.0)) -> Singles:
    """Spline coefficients of a 3D array, after a Gaussian of SD `blur` voxels along each axis.

    The result has two more samples at each end of each axis, so that sampling needs no edge cases.
    The filters are small dense matrices: BLAS applies them faster than the recursion runs.
    """
    first, second, third = map(_prefilter, volume.shape, blur)
    result = (volume.reshape(-1, volume.shape[2]) @ third.T).reshape(*volume.shape[:2], -1)
    result = second @ result
    return (first @ result.reshape(len(volume), -1)).reshape(len(first), len(second), len(third))


@cache
def _prefilter(length: int, blur: float) -> Singles:
    """(length + 4, length): samples to coefficients, the end samples being repeated outwards."""
    size = length + 4
    padded = np.eye(length)[np.clip(np.arange(size) - 2, 0, length - 1)]
    if blur:
        gaussian = np.exp(-0.5 * ((np.arange(size)[:, None] - np.arange(size)) / blur) ** 2)
        padded = gaussian / gaussian.sum(axis=1, keepdims=True) @ padded
    spline = (4 * np.eye(size) + np.eye(size, k=1) + np.eye(size, k=-1)) / 6
    spline[0, 0] = spline[-1, -1] = 5 / 6
    matrix = np.linalg.solve(spline, padded)
    matrix[np.abs(matrix) < 1e-10] = 0  # denormal numbers would slow every product
    return matrix.astype(np.float32)


@kernel(fastmath=True, inline="always")
def _taps(
    position: np.float32, length: int
) -> tuple[np.uint64, tuple[np.float32, np.float32, np.float32, np.float32]]:
    """The first of the four coefficients under a position, and their weights times six."""
    one, three, four = np.float32(1), np.float32(3), np.float32(4)
    position = min(max(position + one, np.float32(0)), np.float32(length - 4))
    first = np.uint64(np.int32(position))
    t = position - np.float32(np.int32(position))
    s = one - t
    return first, (
        s * s * s,
        four - three * t * t * (one + s),
        four - three * s * s * (one + t),
        t * t * t,
    )


@kernel(fastmath=True)
def sample(spline: Singles, matrix: Doubles, voxels: Singles) -> Singles:
    """The spline at `matrix` (4 x 4) applied to `voxels` (n, 3). Beyond the edge, the edge."""
    m = matrix.astype(np.float32)
    flat = spline.reshape(-1)
    row = np.uint64(spline.shape[2])
    plane = np.uint64(spline.shape[1]) * row
    values = np.empty(len(voxels), np.float32)
    for n in range(len(voxels)):
        x, y, z = voxels[n, 0], voxels[n, 1], voxels[n, 2]
        i, u = _taps(m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3], spline.shape[0])
        j, v = _taps(m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3], spline.shape[1])
        k, w = _taps(m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3], spline.shape[2])
        s0 = s1 = s2 = s3 = np.float32(0)
        for a in range(4):
            for b in range(4):
                at = (i + np.uint64(a)) * plane + (j + np.uint64(b)) * row + k
                weight = u[a] * v[b]
                s0 += weight * flat[at]
                s1 += weight * flat[at + np.uint64(1)]
                s2 += weight * flat[at + np.uint64(2)]
                s3 += weight * flat[at + np.uint64(3)]
        values[n] = (s0 * w[0] + s1 * w[1] + s2 * w[2] + s3 * w[3]) * np.float32(1 / 216)
    return values
