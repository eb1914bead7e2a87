"""Principal axes, at a cost that is linear in the longer side of the data."""

import numpy as np

from evensite.methods.harmonize.scans import Floats


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """Mean squares along the axes, largest first, and the axes (features x axes).

    `rows` is scans x features and is not centred here. Axes without variance are left out.
    """
    wide = rows.shape[1] > len(rows)
    squares, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    kept = np.flatnonzero(squares > 1e-10 * squares.max(initial=0))[::-1]
    squares, vectors = squares[kept], vectors[:, kept]
    return squares / len(rows), rows.T @ (vectors / np.sqrt(squares)) if wide else vectors
