"""The one place that calls niimath: quietly, with a time limit, and out of others' sight."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import nibabel as nib
import numpy as np
from niimath import bin as program  # type: ignore[import-untyped]

from evensite.methods.errors import DataError
from evensite.methods.imaging.volume import Volume


def niimath(
    arguments: Sequence[str], *, seconds: float = 900, **inputs: Volume | str
) -> dict[str, Volume | str]:
    """Run niimath in a private folder, and return every file that it wrote there by name.

    A Volume given as `name` is there as `name.nii`, and a text as `name`. Images come back as
    Volumes, and other files as text.

        niimath(["bold.nii", "-moco", "-estimate", "motion.1D"], bold=series)["motion.1D"]
    """
    # The images may show a face: the folder is its owner's alone, and goes when the call ends.
    with tempfile.TemporaryDirectory(prefix="evensite-") as name:
        folder = Path(name)
        for key, value in inputs.items():
            _write(value, folder / key)
        given = set(folder.iterdir())
        try:
            result = subprocess.run(
                [program, *arguments],
                cwd=folder,
                env={"OMP_NUM_THREADS": "1", **os.environ, "FSLOUTPUTTYPE": "NIFTI"},
                capture_output=True,
                text=True,
                errors="replace",
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise DataError(f"niimath did not finish within {seconds:g} s.") from None
        if result.returncode:
            cause = " ".join((result.stderr or result.stdout).split())[-300:]
            raise DataError(f"niimath failed with status {result.returncode}: {cause}")
        return {path.name: _read(path) for path in sorted(set(folder.iterdir()) - given)}


def _write(value: Volume | str, path: Path) -> None:
    if isinstance(value, str):
        path.write_text(value)
        return
    image = nib.Nifti1Image(np.asarray(value.data, dtype=np.float32), value.affine)
    image.header.set_xyzt_units("mm", "sec")
    image.to_filename(path.with_suffix(".nii"))


def _read(path: Path) -> Volume | str:
    if not path.name.endswith((".nii", ".nii.gz")):
        return path.read_text()
    image = nib.Nifti1Image.from_filename(path, mmap=False)
    return Volume(image.get_fdata(dtype=np.float32), np.asarray(image.affine))
