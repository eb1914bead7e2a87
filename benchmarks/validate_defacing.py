"""Defacing against the reference labels, on the real heads as they are and after random changes.

python benchmarks/validate_defacing.py [CASES]

Each changed case has a random axis order, a rotation of up to 30 degrees about each axis, a shift
and a bias field. Half are rotated in the header and half by resampling. One in five is also scaled
to a child's size. The labels are model-labelled: 1 is the brain and 2 the core of the face.
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np
from measure import DATA
from nibabel.eulerangles import euler2mat

from evensite.dataset.images import load_anatomical
from evensite.methods.errors import ExcludedError
from evensite.methods.imaging.defacing import find_face, standard_recipe, verify
from evensite.methods.imaging.head_fit import refine, working_copy
from evensite.methods.imaging.morphology import bounding_box, dilated
from evensite.methods.imaging.resampling import resample
from evensite.methods.imaging.volume import Grid, Volume


def motion(angles, shift, centre, scale=1.0):
    matrix = np.eye(4)
    matrix[:3, :3] = scale * euler2mat(*np.radians(angles))
    matrix[:3, 3] = centre + shift - matrix[:3, :3] @ centre
    return matrix


def centre_of(volume):
    return (volume.affine @ [*(np.array(volume.data.shape) - 1) / 2, 1])[:3]


def with_bias(volume, rng):
    """A smooth field that changes the intensity up to threefold along each axis."""
    data = volume.data
    for index in np.indices(data.shape, sparse=True):
        u = np.linspace(-1, 1, index.size, dtype=np.float32).reshape(index.shape)
        data = data * np.exp(float(rng.uniform(-0.55, 0.55)) * u + float(rng.normal(0, 0.2)) * u**2)
    return volume.with_data(data)


def changed(image, labels, rng, by_resampling, scale):
    """The image and its labels after a random change, and the map back to the original's mm."""
    turn = motion(rng.uniform(-30, 30, 3), np.zeros(3), centre_of(image))
    if by_resampling:
        pad = np.ceil(15 / image.spacing).astype(int)
        corner = motion(np.zeros(3), -pad, np.zeros(3))
        grid = Grid(tuple(image.data.shape + 2 * pad), image.affine @ corner)
        image = resample(image, grid, np.linalg.inv(turn))
        labels = resample(labels, grid, np.linalg.inv(turn), order=0)
    shift = motion(np.zeros(3), rng.uniform(-100, 100, 3), np.zeros(3), scale)
    affine = shift @ (np.eye(4) if by_resampling else turn) @ image.affine
    axes = np.eye(4)
    axes[:3, :3] = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3)
    image, labels = (Volume(v.data, affine).reoriented(axes) for v in (image, labels))
    return with_bias(image, rng), labels, np.linalg.inv(shift @ turn)


def faults(mask, labels, original, to_original):
    """What is wrong with a mask, and the share of the face label that it removes."""
    found, brain, face = [], labels.data == 1, labels.data == 2
    box = bounding_box(brain, 4 / labels.spacing)
    if (dilated(brain[box], 3, labels.spacing) & mask[box]).any():
        found.append("within 3 mm of the brain")
    share = mask[face].mean() if face.any() else 1.0
    if share < 0.99:
        found.append(f"only {share:.1%} of the face")
    removed = world_points(Volume(mask, to_original @ labels.affine))
    if removed.size and removed[1].min() < original[1].mean():
        found.append("behind the middle of the brain")
    if removed.size and removed[2, removed[1] < original[1].max()].max(initial=-np.inf) > (
        np.percentile(original[2], 90)
    ):
        found.append("above the brain")
    return found, share


def world_points(mask):
    return (
        mask.affine[:3, :3] @ (3 * np.array(np.nonzero(mask.data[::3, ::3, ::3])))
        + (mask.affine[:3, 3:])
    )


def wrong_poses(image, labels, brain, rng):
    """Hand the verification wrong registrations, and yield the kind of each and how it ends.

    Six are 10 to 40 mm or degrees off. They are judged once as they are, and once with the right
    pose's similarity, so that only the brain's outline can tell. Three are the local optima that
    are reached from a head that is turned over.
    """
    working, centre = working_copy(image), brain.mean(axis=1)
    right = find_face(image, standard_recipe()).fit
    fits = []
    for number in range(6):
        error = rng.normal(size=3)
        error *= rng.uniform(10, 40) / np.linalg.norm(error)
        pose = motion(error * (number % 2), error * (1 - number % 2), centre) @ right.mni_to_image
        fits.append(("wrong pose", refine(working, pose, 0)))
        fits.append(("by outline alone", replace(right, mni_to_image=pose)))
    for angles in ((180, 0, 0), (0, 90, 0), (0, 0, 120)):
        pose = motion(angles, np.zeros(3), centre) @ right.mni_to_image
        fits.append(("wrong optimum", refine(working, pose, 40)))
    for kind, fit in fits:
        try:
            mask = verify(image.grid, working, fit, standard_recipe()).mask
        except ExcludedError:
            yield kind, "caught"
        else:
            harm = "missed" if kind == "by outline alone" else "SILENT"
            yield kind, harm if faults(mask.data, labels, brain, np.eye(4))[0] else "harmless"


def main(cases):
    paths = sorted(DATA.glob("heads/*/anat/*_T1w.nii.gz"))
    tally, least = Counter(), 1.0
    for number, path in enumerate(paths):
        name = path.name.partition("_")[0]
        image = load_anatomical(path)
        labels = load_anatomical(DATA / "heads-reference" / f"{name}_dseg.nii.gz")
        brain = world_points(labels.with_data(labels.data == 1))
        for case in range(-1, -(-cases // len(paths))):
            rng = np.random.default_rng([number, case + 1])
            scale = rng.uniform(0.65, 0.9) if case % 5 == 4 else 1.0
            if case < 0:
                kind, (moved, truth, back) = "as acquired", (image, labels, np.eye(4))
            else:
                kind, (moved, truth, back) = "changed", changed(image, labels, rng, case % 2, scale)
            try:
                mask = find_face(moved, standard_recipe()).mask.data
            except ExcludedError as error:
                tally[kind, "withheld"] += 1
                print(name, case, error, flush=True)
                continue
            found, share = faults(mask, truth, brain, back)
            tally[kind, "SILENT" if found else "right"] += 1
            least = min(least, share)
            if found:
                print(name, case, f"scale {scale:.2f}", found, flush=True)
        tally.update(wrong_poses(image, labels, brain, np.random.default_rng(number)))
    for path in sorted(DATA.glob("bad/*.nii.gz")):
        try:
            find_face(load_anatomical(path), standard_recipe())
            tally["not a usable head", "SILENT"] += 1
        except ExcludedError:
            tally["not a usable head", "withheld"] += 1
    for (kind, end), count in sorted(tally.items()):
        print(f"{kind:<20}{end:<18}{count:>4}")
    print(f"least share of the face label removed: {least:.2%}")
    silent = any(end == "SILENT" for _, end in tally)
    return silent or tally["as acquired", "withheld"] or tally["changed", "withheld"] > cases / 100


if __name__ == "__main__":
    sys.exit(int(bool(main(int(sys.argv[1]) if len(sys.argv) > 1 else 300))))
