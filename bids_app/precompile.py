"""Compile the Numba kernels ahead of use: `python -m evensite.bids_app.precompile`.

Run it once before an install becomes read-only. It takes a small simulated study through every
stage, so the kernels are compiled for exactly the types that real runs use.
"""

import sys
import tempfile
from pathlib import Path

from evensite.bids_app.cli import main
from evensite.methods.simulate.study import StudySettings
from evensite.workflows.simulated_dataset import write_dataset


def precompile(folder: Path) -> int:
    bids, out = folder / "bids", folder / "out"
    write_dataset(bids, StudySettings(sites=1, per_site=1, t2w=True))
    status = main([str(bids), str(out), "participant", "group", "--nprocs", "1"])
    return status or main(["mareos", "run", "-o", str(out / "mareos"), "--methods", "combat"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(precompile(Path(scratch)))
