"""The whole command for the quality of one BOLD run: motion, metrics and page.

MRIQC's BOLD workflow needs programs that conda-forge's AFNI lacks, so there is no peer here.
validate_bold_quality.py times the metrics beside MRIQC's functions.
"""

from measure import DATA, SEED, feature, run_parts

from evensite.methods.simulate.study import StudySettings
from evensite.workflows.simulated_dataset import write_dataset

STAGE = ("participant", "--stages", "quality", "-m", "bold", "--nprocs", "1")


def real(folder):
    words = [DATA / "heads", folder / "out", *STAGE, "--participant-label", "decnef01"]
    feature("sub-decnef01, two runs", words, folder / "out")


def large(folder):
    study = StudySettings(1, 1, bold_voxel=2.4, volumes=400, repetition_time=0.8, seed=SEED)
    write_dataset(folder / "bids", study)
    words = [folder / "bids", folder / "out", *STAGE]
    feature("Simulated, 80 x 94 x 70 x 400", words, folder / "out")


if __name__ == "__main__":
    run_parts(real, large)
