"""Fitted harmonizers on disk: a NumPy .npz archive of plain arrays and one JSON description."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from evensite.dataset.files import atomic
from evensite.methods.errors import DataError
from evensite.methods.harmonize.base import SiteModel
from evensite.methods.harmonize.combat import ComBatModel
from evensite.methods.harmonize.state import from_state, to_state

if TYPE_CHECKING:
    from evensite.methods.harmonize import ComBat

DESCRIPTION = "model.json"
MOST_BYTES = 16 * 2**30
_DAMAGE = (
    *(OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError),
    *(AttributeError, KeyError, TypeError, ValueError),
)


def save_model(model: SiteModel, path: Path | str) -> Path:
    """The same model gives the same bytes: members carry no time."""
    description, arrays = to_state(model)
    with atomic(Path(path)) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), json.dumps(description))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return Path(path)


def load_model(path: Path | str) -> "ComBat":
    """The stored model as a scikit-learn transformer."""
    from evensite.methods.harmonize.estimators import as_estimator

    return as_estimator(read_model(path))


def read_model(path: Path | str) -> ComBatModel:
    """The stored model, without the cost of importing scikit-learn."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise DataError(f"it unpacks to more than {MOST_BYTES // 2**30} GB")
            description = json.loads(archive.read(DESCRIPTION))
            arrays = {
                name.removesuffix(".npy"): np.load(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
                if name != DESCRIPTION
            }
        return from_state(description, arrays)
    except _DAMAGE as error:
        raise DataError(f"{path} cannot be read as an Evensite model: {error}.") from error
