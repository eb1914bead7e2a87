"""What a BIDS dataset holds: participants, their scans, and the names that follow from them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from evensite.dataset.files import read_json

Kind = Literal["raw", "fmriprep", "timeseries"]
IMAGE_EXTENSIONS = (".nii", ".nii.gz")


def split_name(name: str) -> tuple[dict[str, str], str, str]:
    """The entities, suffix and extension of a BIDS file name."""
    stem, dot, extension = name.partition(".")
    *pairs, suffix = stem.split("_")
    entities = {key: value for key, _, value in (pair.partition("-") for pair in pairs)}
    return entities, suffix, dot + extension


def participant_id(text: str) -> str:
    """`01` or `sub-01` as `sub-01`."""
    return "sub-" + re.sub(r"(?i)^sub-", "", text.strip())


@dataclass(frozen=True)
class Scan:
    """An image, or a table of region time series. `sidecars` apply to it, the nearest last."""

    path: Path
    relative: Path
    sidecars: tuple[Path, ...] = field(default=(), compare=False)

    @cached_property
    def metadata(self) -> Mapping[str, Any]:
        """The sidecars' fields, merged by inheritance. Read late, so a bad one fails one scan."""
        return {key: value for path in self.sidecars for key, value in read_json(path).items()}

    @cached_property
    def entities(self) -> Mapping[str, str]:
        """The name's pairs under their short keys: sub, ses, task, run, echo, space and so on."""
        return split_name(self.path.name)[0]

    @property
    def name(self) -> str:
        """The file name without extension: `sub-01_task-rest_bold`."""
        return self.path.name.partition(".")[0]

    @property
    def prefix(self) -> str:
        """The name without its suffix: `sub-01_task-rest`."""
        return self.name.rpartition("_")[0]

    @property
    def suffix(self) -> str:
        return self.name.rpartition("_")[2]

    @property
    def participant(self) -> str:
        """The participant's folder: `sub-01`."""
        return self.relative.parts[0]

    @property
    def session(self) -> str | None:
        """The session's label, without `ses-`."""
        return self.entities.get("ses")

    @property
    def datatype(self) -> str:
        """`anat`, `func`, `fmap` and so on."""
        return self.relative.parent.name


@dataclass(frozen=True)
class Participant:
    """One participant, as `sub-01`, with the scans that were selected, sorted by path.

    `anatomy` holds every T1w, selected or not: a run needs one even when only BOLD was asked for.
    """

    label: str
    scans: tuple[Scan, ...]
    anatomy: tuple[Scan, ...] = ()

    def select(self, *suffixes: str) -> list[Scan]:
        return [scan for scan in self.scans if scan.suffix in suffixes]


def derivative_path(out_dir: Path, scan: Scan, ending: str) -> Path:
    """`out_dir/sub-01/anat/<scan.prefix>_<ending>`."""
    return out_dir / scan.relative.parent / f"{scan.prefix}_{ending}"
