"""The whole command for the quality of one BOLD run: motion, metrics and page.

MRIQC's BOLD workflow needs programs that conda-forge's AFNI lacks, so there is no peer here.
validate_bold_quality.py times the metrics beside MRIQC's functions.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measure import DATA, command, report

from evensite.methods.simulate.study import StudySettings
from evensite.workflows.simulated_dataset import write_dataset


def quality(bids, out, *options):
    evensite = Path(sys.executable).with_name("evensite")
    stage = ("participant", "--stages", "quality", "-m", "bold", "--nprocs", "1")
    return command([evensite, bids, out, *stage, *options])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        real = quality(DATA / "heads", folder / "real", "--participant-label", "decnef01")
        report("sub-decnef01, two runs", real)
        large = StudySettings(sites=1, per_site=1, bold_voxel=2.4, volumes=400, repetition_time=0.8)
        # A child reports at least its parent's peak memory, so the parent must stay small.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_dataset, folder / "bids", large).result()
        report("Simulated, 80 x 94 x 70 x 400", quality(folder / "bids", folder / "large"))
