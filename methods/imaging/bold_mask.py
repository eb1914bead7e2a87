"""Where a BOLD image has brain, judged from its intensities alone."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from evensite.methods.errors import DataError
from evensite.methods.imaging.volume import Volume


def brain_mask(mean: Volume) -> NDArray[np.bool_]:
    """The largest bright body of a mean BOLD image, without the thin scalp and without holes."""
    values = mean.data[mean.data > 0]
    if not values.size:
        raise DataError("the run has no signal")
    # The level settles at two fifths of the median of what lies above it.
    level = 0.4 * np.sqrt(np.mean(np.square(values, dtype=np.float64)))
    for _ in range(5):
        level = 0.4 * np.median(values[values > level])
    bright = mean.data > level
    steps = max(1, round(6 / float(np.mean(mean.spacing))))
    core = ndimage.binary_erosion(bright, iterations=steps, border_value=1)
    bodies, count = ndimage.label(core if core.any() else bright)
    largest = bodies == 1 + np.argmax(np.bincount(bodies.ravel(), minlength=count + 1)[1:])
    grown = ndimage.binary_dilation(largest, iterations=steps + 1, mask=bright)
    return np.asarray(ndimage.binary_fill_holes(grown))
