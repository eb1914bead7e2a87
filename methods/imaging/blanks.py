"""What was erased from an image before it came: a zero-filled frame, the face, or all but the brain."""

import numpy as np

from evensite.methods.assets.brain_template import brain_fraction
from evensite.methods.imaging.morphology import Mask, dilated, opened
from evensite.methods.imaging.resampling import resample
from evensite.methods.imaging.separable import Floats
from evensite.methods.imaging.volume import Affine, Volume

_FEWEST_BLANK = 500


def blank_voxels(data: Floats) -> Mask:
    """Solid regions with no signal, as opposed to single voxels at which noise happens to be 0."""
    blank = opened(data <= 0, 1.42)  # the voxel and its 18 nearest neighbours
    return blank if np.count_nonzero(blank) >= _FEWEST_BLANK else np.zeros_like(blank)


def is_stripped(coarse: Volume, mni_to_image: Affine) -> bool:
    """Whether the skull and scalp over the upper brain are blank, in an image at about 2 mm."""
    brain = brain_fraction(4.0)
    inside = brain.data > 0.5
    shell = dilated(inside, 14, 4.0) & ~dilated(inside, 7, 4.0)
    shell[:, :, : shell.shape[2] // 2] = False
    values = resample(coarse, brain.grid, mni_to_image, order=0, outside=np.nan).data[shell]
    return bool(np.count_nonzero(values == 0) > 0.7 * np.isfinite(values).sum())
