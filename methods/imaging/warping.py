"""Sampling images through a displacement field, and inverting such a field."""

import numpy as np

from evensite.methods.arrays import Doubles, Singles
from evensite.methods.compiled import kernel
from evensite.methods.imaging.volume import Grid, Volume


def warp(
    volume: Volume,
    grid: Grid,
    field: Volume,
    before: Doubles | None = None,
    after: Doubles | None = None,
) -> Volume:
    """Sample a 3D or 4D image trilinearly on `grid`. Beyond its edge, the edge's value holds.

    With q = `before @ p`, the grid's point p takes the value at `after @ (q + field(q))`.
    """
    to_world = grid.affine if before is None else before @ grid.affine
    to_image = np.linalg.inv(volume.affine) @ (np.eye(4) if after is None else after)
    data = np.ascontiguousarray(volume.data.reshape(*volume.grid.shape, -1), dtype=np.float32)
    result = np.empty((*grid.shape, data.shape[3]), dtype=np.float32)
    shifts = np.ascontiguousarray(field.data @ to_image[:3, :3].T.astype(np.float32))
    _warp(data, shifts, np.linalg.inv(field.affine) @ to_world, to_image @ to_world, result)
    return Volume(result if volume.data.ndim == 4 else result[..., 0], grid.affine)


def inverted(field: Volume, rounds: int = 8) -> Volume:
    """The field v that undoes `field`, from v(q) = -field(q + v(q))."""
    inverse = -field.data
    for _ in range(rounds):
        # Partial steps converge where the field stretches space to over twice its length too.
        inverse = 0.35 * inverse - 0.65 * warp(field, field.grid, field.with_data(inverse)).data
    return field.with_data(inverse)


@kernel(fastmath=True, inline="always")
def _channels(data: Singles, x: float, y: float, z: float, values: Singles) -> None:
    nx, ny, nz, channels = data.shape
    x, y, z = min(max(x, 0.0), nx - 1.0), min(max(y, 0.0), ny - 1.0), min(max(z, 0.0), nz - 1.0)
    i, j, k = np.uint64(x), np.uint64(y), np.uint64(z)
    u, v, w = np.float32(x - i), np.float32(y - j), np.float32(z - k)
    i1 = np.uint64(min(x + 1, nx - 1.0))
    j1 = np.uint64(min(y + 1, ny - 1.0))
    k1 = np.uint64(min(z + 1, nz - 1.0))
    for channel in range(channels):
        n = np.uint64(channel)
        a = data[i, j, k, n] + w * (data[i, j, k1, n] - data[i, j, k, n])
        b = data[i, j1, k, n] + w * (data[i, j1, k1, n] - data[i, j1, k, n])
        c = data[i1, j, k, n] + w * (data[i1, j, k1, n] - data[i1, j, k, n])
        d = data[i1, j1, k, n] + w * (data[i1, j1, k1, n] - data[i1, j1, k, n])
        near, far = a + v * (b - a), c + v * (d - c)
        values[n] = near + u * (far - near)


@kernel(fastmath=True)
def _warp(
    data: Singles, shifts: Singles, to_field: Doubles, to_image: Doubles, result: Singles
) -> None:
    f, m = to_field, to_image
    shift = np.empty(3, np.float32)
    for i in range(result.shape[0]):
        for j in range(result.shape[1]):
            for k in range(result.shape[2]):
                x = f[0, 0] * i + f[0, 1] * j + f[0, 2] * k + f[0, 3]
                y = f[1, 0] * i + f[1, 1] * j + f[1, 2] * k + f[1, 3]
                z = f[2, 0] * i + f[2, 1] * j + f[2, 2] * k + f[2, 3]
                _channels(shifts, x, y, z, shift)
                x = m[0, 0] * i + m[0, 1] * j + m[0, 2] * k + m[0, 3] + shift[0]
                y = m[1, 0] * i + m[1, 1] * j + m[1, 2] * k + m[1, 3] + shift[1]
                z = m[2, 0] * i + m[2, 1] * j + m[2, 2] * k + m[2, 3] + shift[2]
                _channels(data, x, y, z, result[i, j, k])
