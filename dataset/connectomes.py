"""The files of a run's connectome: region time series, coverage and connectivity matrices."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evensite.dataset.bids import Scan, split_name
from evensite.dataset.files import read_json, write_json, write_text
from evensite.dataset.numbers import parse_numbers, write_matrix
from evensite.methods.connectome.signals import Floats, RegionSeries

# The entities that describe a derivative, as against the run that it was made from.
_DERIVED = {"space", "cohort", "atlas", "seg", "res", "den", "stat", "desc"}


@dataclass(frozen=True)
class MatrixFile:
    """A run's connectivity matrix, known by its name. What does not apply is ''."""

    path: Path
    participant: str
    session: str
    task: str
    atlas: str
    measure: str

    @classmethod
    def at(cls, path: Path) -> "MatrixFile":
        entities = split_name(path.name)[0]
        labels = (entities.get(key, "") for key in ("ses", "task", "atlas", "stat"))
        return cls(path, f"sub-{entities['sub']}", *labels)


@dataclass(frozen=True)
class RunFacts:
    """What a matrix rests on: usable time in seconds, degrees of freedom, and mean FD in mm."""

    usable_seconds: float
    degrees_of_freedom: float
    mean_fd: float


def run_name(path: Path) -> str:
    """`sub-01_task-rest_run-1`, for any file that was derived from that run."""
    entities = split_name(path.name)[0]
    return "_".join(f"{key}-{value}" for key, value in entities.items() if key not in _DERIVED)


def atlas_label(scan: Scan) -> str:
    """The atlas of a table of time series: XCP-D has called the entity `atlas` and `seg`."""
    label = scan.entities.get("atlas") or scan.entities.get("seg") or ""
    return re.sub(r"[^A-Za-z0-9]", "", label) or "Unnamed"


def series_path(out_dir: Path, scan: Scan, atlas: str) -> Path:
    return _path(out_dir, scan, atlas, "mean_timeseries")


def matrix_path(out_dir: Path, scan: Scan, atlas: str, measure: str) -> Path:
    return _path(out_dir, scan, atlas, f"{measure}_relmat")


def _path(out_dir: Path, scan: Scan, atlas: str, ending: str) -> Path:
    return out_dir / scan.relative.parent / f"{run_name(scan.path)}_atlas-{atlas}_stat-{ending}.tsv"


def save_series(
    series: RegionSeries, path: Path, metadata: Mapping[str, object] | None = None
) -> list[Path]:
    """Write every volume, and a sidecar that says which of them were censored."""
    row = "\t".join(["%.8g"] * len(series.regions))
    body = "\n".join(row % tuple(volume) for volume in series.values.tolist())
    sidecar = {
        **(metadata or {}),
        **_describe(series),
        "SamplingFrequency": "TR",
        "CensoredVolumes": np.flatnonzero(~series.kept),
    }
    return [
        write_text("\t".join(series.regions) + "\n" + body.replace("nan", "n/a") + "\n", path),
        write_json(sidecar, path.with_suffix(".json")),
    ]


def load_series(path: Path) -> RegionSeries:
    """Read what `save_series` wrote."""
    sidecar = read_json(path.with_suffix(".json"))
    header, *lines = path.read_text(encoding="utf-8").rstrip("\n").split("\n")
    return RegionSeries(
        parse_numbers(lines),
        tuple(header.split("\t")),
        sidecar["RepetitionTime"],
        ~np.isin(np.arange(len(lines)), sidecar["CensoredVolumes"]),
        sidecar["DegreesOfFreedom"],
        sidecar["MeanFramewiseDisplacement"],
    )


def save_coverage(
    coverage: Floats, regions: Sequence[str], out_dir: Path, scan: Scan, atlas: str
) -> Path:
    """Write the share of each region that has signal, as XCP-D does."""
    lines = [f"{name}\t{share:.4f}\n" for name, share in zip(regions, coverage, strict=True)]
    path = _path(out_dir, scan, atlas, "coverage_bold")
    return write_text("Node\tcoverage\n" + "".join(lines), path)


def save_matrix(matrix: Floats, series: RegionSeries, path: Path) -> list[Path]:
    """Write a matrix, and a sidecar with the facts of its run and the reason for any n/a."""
    missing = [series.regions[i] for i in np.flatnonzero(np.isnan(np.diag(matrix)))]
    sidecar = _describe(series) | {"RegionsWithoutSignal": missing}
    return [
        write_matrix(matrix, series.regions, path),
        write_json(sidecar, path.with_suffix(".json")),
    ]


def load_run_facts(matrix: Path) -> RunFacts:
    """The facts in a matrix's sidecar. What is unknown is NaN."""
    sidecar = read_json(matrix.with_suffix(".json"))
    keys = ("UsableSeconds", "DegreesOfFreedom", "MeanFramewiseDisplacement")
    return RunFacts(*np.array([sidecar.get(key) for key in keys], dtype=float).tolist())


def _describe(series: RegionSeries) -> dict[str, object]:
    return {
        "RepetitionTime": series.repetition_time,
        "UsableSeconds": series.usable_seconds,
        "DegreesOfFreedom": series.degrees_of_freedom,
        "MeanFramewiseDisplacement": series.mean_fd,
    }
