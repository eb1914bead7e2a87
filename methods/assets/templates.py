"""The packaged templates: pydeface's average head and face mask, and nilearn's ICBM152 2009a brain.

Each is read once per process, and its array is read-only. The head is not in MNI space.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import nibabel as nib
import numpy as np
from isal import igzip

from evensite.methods.imaging.volume import Volume

#: Maps MNI mm to mm of the average head: an affine fit of the ICBM brain to it, by local
#: correlation at least 8 mm inside the brain, where the blank outside cannot pull on the fit.
MNI_TO_HEAD = np.array(
    [
        [0.8816, 0.0656, 0.0126, -4.1626],
        [-0.0486, 0.9077, -0.0997, 16.5548],
        [-0.0120, 0.0977, 0.8372, -2.1588],
        [0.0, 0.0, 0.0, 1.0],
    ]
)


def package_file(package: str, relative: str) -> Path:
    """A data file of an installed package, found without the cost of importing the package."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(package)
    return Path(spec.origin).parent / relative


def _read(package: str, relative: str) -> Volume:
    content = igzip.decompress(package_file(package, relative).read_bytes())
    header = nib.Nifti1Header(content[:348])
    shape = header.get_data_shape()
    data = np.ndarray(shape, header.get_data_dtype(), content, header.get_data_offset(), order="F")
    return Volume(data, header.get_best_affine())


def _frozen(volume: Volume) -> Volume:
    volume.data.flags.writeable = False
    return volume


@cache
def head_template() -> Volume:
    """pydeface's average T1-weighted head, at 1 mm, float32."""
    head = _read("pydeface", "data/mean_reg2mean.nii.gz")
    return _frozen(head.with_data(head.data.astype(np.float32)))


@cache
def face_mask_template() -> Volume:
    """pydeface's mask on the grid of the head, as booleans: True is kept, False is the face."""
    mask = _read("pydeface", "data/facemask.nii.gz")
    return _frozen(mask.with_data(mask.data > 0.5))


@cache
def icbm_template(kind: Literal["t1", "gm", "wm"] = "t1") -> Volume:
    """The ICBM152 brain (0 outside it) or a tissue probability, from 0 to 1, at 1 mm, float32."""
    image = _read("nilearn", f"datasets/data/mni_icbm152_{kind}_tal_nlin_sym_09a_converted.nii.gz")
    return _frozen(image.with_data(image.data / np.float32(image.data.max())))
