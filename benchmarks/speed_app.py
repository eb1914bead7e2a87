"""The BIDS-App command as a whole: start-up, a participant, two cores, reruns and large studies.

With EVENSITE_MRIQC set, MRIQC is timed in the same run; with EVENSITE_TEST_IMAGE, the container.
"""

import gzip
import os
import shutil
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from measure import DATA, MRIQC, command, report

HEADS = (DATA / "heads").resolve()
ONE = ("--nprocs", "1")


def dataset(root, *labels):
    root.mkdir()
    shutil.copyfile(HEADS / "dataset_description.json", root / "dataset_description.json")
    for label in labels:
        shutil.copytree(HEADS / label, root / label, copy_function=shutil.copyfile)
    return root


def one_participant(scratch):
    words = ["participant", "--participant-label", "trio", *ONE]
    command(["evensite", HEADS, scratch / "warm", *words, "--participant-label", "decnef01"])
    ours, peer = command(["evensite", HEADS, scratch / "t1w", *words]), None
    if MRIQC:
        peer = command(
            [DATA.parent / "peers/mriqc/run.sh", MRIQC, HEADS, scratch / "mriqc", "trio"]
        )
    report("A 1 mm T1w, every stage and report", ours, peer, "MRIQC")
    if image := os.environ.get("EVENSITE_TEST_IMAGE"):
        cost = command(["evensite-docker", "--image", image, HEADS, scratch / "docker", *words])
        print(f"The same through evensite-docker: {cost.wall:.1f} s")

    root = dataset(scratch / "both", "sub-decnef01")
    first, second = sorted(root.glob("*/func/*.nii.gz"))
    run = nib.load(second)
    volumes = np.asarray(run.dataobj)
    longer = np.concatenate([volumes, volumes[..., ::-1]], axis=3)[..., :200]
    nib.Nifti1Image(longer, run.affine, run.header).to_filename(second)
    first.unlink()
    cost = command(["evensite", root, scratch / "both-out", "participant", *ONE])
    report("A 1 mm T1w and a 200-volume run, every stage and report", cost, peer, "MRIQC's T1w")


def two_cores(scratch):
    one, two = (
        command(["evensite", HEADS, scratch / f"cores{count}", "participant", "--nprocs", count])
        for count in (1, 2)
    )
    report("16 participants on one core", one)
    report(f"16 participants on two cores: {one.wall / two.wall:.2f} times the throughput", two)
    command(["evensite", HEADS, scratch / "cores2", "group"])
    again = command(["evensite", HEADS, scratch / "cores2", "participant", "group"])
    report("Both levels again, with nothing to do", again)


def large_study(scratch):
    for count in (1, 10_000):
        root = dataset(scratch / f"study{count}", "sub-ixi012")
        labels = ["sub-ixi012", *(f"sub-{number:05}" for number in range(count - 1))]
        for label in labels[1:]:
            (root / label / "anat").mkdir(parents=True)
            (root / label / "anat" / f"{label}_T1w.nii.gz").touch()
        rows = "".join(f"{label}\tA\t30\n" for label in labels)
        (root / "participants.tsv").write_text(f"participant_id\tsite\tage\n{rows}")
        words = ["participant", "--participant-label", "ixi012", *ONE]
        cost = command(["evensite", root, scratch / f"study{count}-out", *words])
        report(f"One 2 mm head in a dataset of {count:,}", cost)


def refusal(scratch):
    root = dataset(scratch / "huge", "sub-ixi012")
    header = nib.Nifti1Header()
    header.set_data_shape((30_000,) * 3)
    next(root.glob("*/anat/*.nii.gz")).write_bytes(gzip.compress(header.binaryblock + bytes(999)))
    cost = command(["evensite", root, scratch / "huge-out", "participant", *ONE], status=65)
    report("Refusing a header that claims 30,000 voxels a side", cost)


if __name__ == "__main__":
    report("evensite --help", command(["evensite", "--help"]))
    with tempfile.TemporaryDirectory() as folder:
        for part in (one_participant, two_cores, large_study, refusal):
            part(Path(folder))
