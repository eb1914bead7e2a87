"""The whole command on one T1w of 2, 1 and 0.5 mm, with defacing, metrics and page."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import DATA, command, report

from evensite.dataset.images import load_anatomical, save_image
from evensite.methods.imaging.resampling import resample
from evensite.methods.imaging.volume import Grid

HEADS = DATA / "heads"


def ours(dataset, label, out):
    program = [sys.executable, "-m", "evensite.bids_app", dataset, out, "participant"]
    options = ["--participant-label", label, "--stages", "deface", "quality", "--nprocs", 1]
    return command([*program, *options])


def at_half_a_millimetre(folder):
    image = load_anatomical(HEADS / "sub-trio/anat/sub-trio_T1w.nii.gz")
    grid = Grid(tuple(2 * n for n in image.grid.shape), image.affine @ np.diag([0.5, 0.5, 0.5, 1]))
    fine = resample(image, grid)
    save_image(fine.with_data(fine.data.astype(np.int16)), folder / "sub-01/anat/sub-01_T1w.nii.gz")
    shutil.copy(HEADS / "dataset_description.json", folder)
    return folder


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours(HEADS, "xa30", folder / "first")  # compiles the kernels, once per installation
        report("T1w, 2 mm, 96 x 128 x 128", ours(HEADS, "xa30", folder / "small"))
        report("T1w, 1 mm, 176 x 256 x 256", ours(HEADS, "trio", folder / "usual"))
        large = at_half_a_millimetre(folder / "bids")
        report("T1w, 0.5 mm, 352 x 512 x 512", ours(large, "01", folder / "large"))
