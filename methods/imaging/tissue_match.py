"""Registration of a BOLD image to tissue maps, whatever the brightness of each tissue."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from evensite.methods.imaging.morphology import eroded
from evensite.methods.imaging.motion import Doubles
from evensite.methods.imaging.pose_search import Cost, SmoothImage, best_pose
from evensite.methods.imaging.resampling import downsample
from evensite.methods.imaging.separable import smoothed
from evensite.methods.imaging.splines import Floats
from evensite.methods.imaging.volume import Volume

_OUTLINE_BLUR_MM = 4.0
_LEAST_IN_VIEW = 0.1


@dataclass(frozen=True, eq=False)
class Match:
    """A BOLD image, and the tissue maps (n, 3) that are to explain it at `points` (n, 3)."""

    image: SmoothImage
    points: Floats
    tissues: Floats

    def refine(self, pose: Doubles, freedom: int) -> Doubles:
        """The nearest pose at which the tissue maps explain most of the image's variance."""
        seen = self.image.sees(self.points, pose)
        if seen.mean() < _LEAST_IN_VIEW:
            return pose
        cost = _unexplained(self.tissues[seen])
        return best_pose(self.image, self.points[seen], cost, pose, freedom)

    def agreement(self, pose: Doubles) -> float:
        """The multiple correlation of the image with the tissue maps; 0 if they barely overlap."""
        seen = self.image.sees(self.points, pose)
        if seen.mean() < _LEAST_IN_VIEW:
            return 0.0
        unexplained, _ = _unexplained(self.tissues[seen])(self.image.at(self.points[seen], pose))
        return float(np.sqrt(max(1 - unexplained, 0)))


def _unexplained(tissues: Floats) -> Cost:
    vectors, sizes, _ = np.linalg.svd(tissues - tissues.mean(axis=0), full_matrices=False)
    basis = vectors[:, sizes > 1e-3 * sizes[0]]

    def cost(values: Floats) -> tuple[float, Floats]:
        centred = values - values.mean()
        residual = centred - basis @ (centred @ basis)
        total = float(centred @ centred) + 1e-9
        share = (float(residual @ residual) + 1e-9) / total
        return share, 2 * (residual - share * centred) / total

    return cost


def local_mean(volume: Volume, mask: NDArray[np.bool_], millimetres: float) -> Floats:
    """The Gaussian-weighted mean of the voxels of `mask` around each voxel."""
    share = smoothed(volume.with_data(mask), millimetres)
    total = smoothed(volume.with_data(volume.data * mask), millimetres)
    return (total + 1e-3 * volume.data[mask].mean(dtype=np.float32)) / (share + 1e-3)


def evened(mean: Volume, mask: NDArray[np.bool_], millimetres: float) -> Volume:
    """The image over its local mean in the brain `mask`, which undoes the coil's shading."""
    return mean.with_data(mean.data / local_mean(mean, mask, millimetres))


def inner_detail(mean: Volume, mask: NDArray[np.bool_], millimetres: float) -> Volume:
    """Contrast finer than `millimetres`, around a level of 1, without outline or drop-outs."""
    contrast = np.clip(evened(mean, mask, millimetres).data, 0.7, 1.3)
    return mean.with_data(np.where(eroded(mask, mean.spacing.max(), mean.spacing), contrast, 1))


def matches(
    mean: Volume, mask: NDArray[np.bool_], tissues: tuple[Volume, ...], detail_mm: float
) -> tuple[Match, Match]:
    """Two views of one problem: the brain's outline, which pulls from afar, and its inner detail.

    `mask` is the brain in the BOLD image `mean`, and `tissues` are CSF, grey and white matter.
    Detail is what a Gaussian of SD `detail_mm` would remove.
    """
    maps = [_padded(downsample(tissue, 2.5)) for tissue in tissues]
    brain = maps[0].with_data(sum(tissue.data for tissue in maps) > 0.5)

    def points_of(
        where: NDArray[np.bool_], count: int
    ) -> tuple[Floats, tuple[NDArray[np.intp], ...]]:
        voxels = np.argwhere(where)
        voxels = voxels[np.sort(np.random.default_rng(0).permutation(len(voxels))[:count])]
        return apply_affine(brain.affine, voxels).astype(np.float32), tuple(voxels.T)

    flattened = mean.with_data(np.clip(evened(mean, mask, 15.0).data, 0, 1.3))
    points, voxels = points_of(smoothed(brain, 5.0) > 0.03, 8_000)
    outline = Match(
        SmoothImage.of(flattened, _OUTLINE_BLUR_MM),
        points,
        np.column_stack([smoothed(tissue, _OUTLINE_BLUR_MM)[voxels] for tissue in maps]),
    )
    # Leaving out the rim keeps the outline, which any two brains share, out of the agreement.
    points, voxels = points_of(smoothed(brain, 5.0) > 0.9, 16_000)
    details = [smoothed(t, 1.2) - local_mean(t, brain.data, detail_mm) for t in maps]
    detail = Match(
        SmoothImage.of(inner_detail(mean, mask, detail_mm), 1.0),
        points,
        np.column_stack([values[voxels] for values in details]),
    )
    return outline, detail


def _padded(volume: Volume, voxels: int = 5) -> Volume:
    affine = volume.affine.copy()
    affine[:3, 3] = apply_affine(volume.affine, [-voxels] * 3)
    return Volume(np.pad(volume.data, voxels), affine)
