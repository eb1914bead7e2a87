"""`evensite deface`, verification included, against `niimath -deface` with pydeface's files.

python benchmarks/speed_defacing.py
"""

import sys
import tempfile
from pathlib import Path

import niimath
from measure import DATA, Cost, command, report

from evensite.methods.assets.templates import package_file

#: The real heads of about 1 mm on which niimath does not fail. Four are repeated to make ten.
HEADS = ("trio", "decnef01", "uts01", "adi", "chris", "colin27")
BATCH = (*HEADS, *HEADS[:4])


def ours(images, folder):
    program = [sys.executable, "-m", "evensite.bids_app", "deface"]
    return command([*program, *images, "-o", folder, "--nprocs", 1])


def peer(image, folder):
    files = [package_file("pydeface", f"data/{n}.nii.gz") for n in ("mean_reg2mean", "facemask")]
    return command([niimath.bin, image, "-p", 1, "-deface", *files, folder / "peer.nii.gz"])


def main(folder):
    images = [folder / f"{number}_{name}.nii.gz" for number, name in enumerate(BATCH)]
    for image, name in zip(images, BATCH, strict=True):
        image.symlink_to(DATA / f"heads/sub-{name}/anat/sub-{name}_T1w.nii.gz")
    ours(images[:1], folder / "warm")  # compiles the kernels on a first run
    costs = [peer(image, folder) for image in images]
    total = Cost(
        sum(cost.cpu for cost in costs),
        sum(cost.wall for cost in costs),
        max(cost.peak_mb for cost in costs),
    )
    report("deface, one 1 mm head", ours(images[:1], folder / "one"), costs[0], "niimath")
    report("deface, ten 1 mm heads", ours(images, folder / "ten"), total, "niimath")
    report("niimath, ten 1 mm heads", total)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
