"""The one place that calls greedy and niimath. Both run quietly and give repeatable results."""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import nibabel as nib
import numpy as np

from evensite.methods.errors import DataError
from evensite.methods.imaging.volume import Affine, Volume

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def _threads() -> int:
    return int(os.environ.get("OMP_NUM_THREADS") or 1)


class Greedy:
    """A greedy session, whose commands name its images and matrices. No image goes to disk.

    A matrix (4 x 4) is `name.mat` in a command, and maps RAS mm of the fixed image to RAS mm of the
    moving one. A warp, which only greedy can make, comes back as (x, y, z, 3) in RAS mm. With
    `-r warp affine.mat`, the fixed point p lies at `affine @ (p + warp(p))` in the moving image.

        greedy = Greedy(fixed=template, moving=scan, start=np.eye(4))
        greedy.run("-a -i fixed moving -ia start.mat -m NCC 2x2x2 -n 40x20 -o affine.mat")
        greedy.run("-i fixed moving -it affine.mat -m NCC 2x2x2 -n 40x20 -o warp", "warp")
        greedy.matrix("affine"), greedy.volume("warp")
    """

    def __init__(self, **inputs: Volume | Affine) -> None:
        # Imported here, as most stages that load this module never register with greedy.
        from picsl_greedy import GreedyFloat3D

        self._session = GreedyFloat3D()
        self._unsent = {k: _to_itk(v) for k, v in inputs.items() if isinstance(v, Volume)}
        self._matrices = {k: v for k, v in inputs.items() if not isinstance(v, Volume)}

    def run(self, command: str, *outputs: str, seed: int = 1) -> None:
        """Run one command. `outputs` are the names in it that receive an image or a warp."""
        images, self._unsent = self._unsent | dict.fromkeys(outputs), {}
        # greedy takes a seed of 0 to mean the clock, and reads starting matrices only from files.
        options = f"-threads {_threads()} -seed {seed or 1} -V 0"
        with tempfile.TemporaryDirectory(prefix="evensite-") as folder:
            for name, matrix in self._matrices.items():
                np.savetxt(Path(folder, f"{name}.mat"), matrix)
            command = re.sub(r"\w+\.mat\S*", lambda m: f'"{Path(folder, m[0])}"', command)
            try:
                with _silenced() as sink:
                    self._session.execute(f"{options} {command}", out=sink, err=sink, **images)
            except RuntimeError as error:
                raise DataError(f"Registration failed: {error}") from error
            self._matrices = {path.stem: np.loadtxt(path) for path in Path(folder).iterdir()}

    def matrix(self, name: str) -> Affine:
        """The matrix that a command wrote as `name.mat`."""
        return self._matrices[name]

    def volume(self, name: str) -> Volume:
        """The image or warp that a command wrote as `name`."""
        return _from_itk(self._session[name])


@contextmanager
def _silenced() -> Iterator[TextIO]:
    """Discard standard output: greedy's optimizer prints from C, past the streams it is given."""
    sys.stdout.flush()
    saved = os.dup(1)
    with Path(os.devnull).open("w") as sink:
        os.dup2(sink.fileno(), 1)
        try:
            yield sink
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(saved, 1)
            os.close(saved)


def _to_itk(volume: Volume) -> Any:
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(np.asarray(volume.data, dtype=np.float32).T)
    affine = _RAS_TO_LPS @ volume.affine
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    return image


def _from_itk(image: Any) -> Volume:
    import SimpleITK as sitk

    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    data = sitk.GetArrayFromImage(image).astype(np.float32, copy=False)
    data = data.transpose(2, 1, 0, 3) * np.float32([-1, -1, 1]) if data.ndim == 4 else data.T
    return Volume(data, _RAS_TO_LPS @ affine)


def niimath(
    arguments: Sequence[str], *, seconds: float = 900, **inputs: Volume | str
) -> dict[str, Volume | str]:
    """Run niimath in a private folder, and return every file that it wrote there by name.

    A Volume given as `name` is there as `name.nii`, and a text as `name`. Images come back as
    Volumes, and other files as text.

        niimath(["bold.nii", "-moco", "-estimate", "motion.1D"], bold=series)["motion.1D"]
    """
    from niimath import bin as program

    # The images may show a face: the folder is its owner's alone, and goes when the call ends.
    with tempfile.TemporaryDirectory(prefix="evensite-") as name:
        folder = Path(name)
        for key, value in inputs.items():
            _write(value, folder / key)
        given = set(folder.iterdir())
        settings = {"FSLOUTPUTTYPE": "NIFTI", "OMP_NUM_THREADS": str(_threads())}
        try:
            result = subprocess.run(
                [program, *arguments],
                cwd=folder,
                env=os.environ | settings,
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
