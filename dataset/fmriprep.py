"""Runs that fMRIPrep has preprocessed, with the brain mask and confounds that lie beside them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evensite.dataset.bids import Participant, Scan
from evensite.dataset.bold import is_magnitude, siblings
from evensite.dataset.connectomes import run_name
from evensite.dataset.files import read_json
from evensite.methods.assets.atlases import TO_TEMPLATE
from evensite.methods.connectome.confounds import COMPONENTS
from evensite.methods.errors import DataError

_VERSIONS = ("space", "cohort", "res", "echo")
_CONFOUNDS = ("_desc-confounds_timeseries.tsv", "_desc-confounds_regressors.tsv")


@dataclass(frozen=True, eq=False)
class Confounds:
    """Columns with a value for each volume, and how many first volumes were not at steady state."""

    signals: dict[str, NDArray[np.float64]]
    unsteady: int


def preprocessed_runs(participant: Participant) -> list[Scan]:
    """One image for each run: in an MNI space if it has one, and at 1 mm only if it must be."""

    def preference(scan: Scan) -> tuple[int, bool, str]:
        spaces = [*TO_TEMPLATE, scan.entities.get("space")]
        fine = scan.entities.get("res", "").lstrip("0") == "1"
        return spaces.index(spaces[-1]), fine, scan.name

    def preprocessed(scans: Sequence[Scan]) -> list[Scan]:
        return [s for s in scans if s.entities.get("desc") == "preproc" and is_magnitude(s)]

    return [
        scan
        for scan in preprocessed(participant.select("bold"))
        if scan == min(preprocessed(siblings(participant, scan, *_VERSIONS)), key=preference)
    ]


def space_of(scan: Scan) -> str:
    space = scan.entities.get("space")
    if space not in TO_TEMPLATE:
        raise DataError(
            f"{scan.path} is in {space or 'its native'} space; run fMRIPrep with --output-spaces "
            f"{' or '.join(TO_TEMPLATE)}."
        )
    return space


def brain_mask_path(scan: Scan) -> Path:
    return scan.path.with_name(scan.path.name.replace("desc-preproc_bold", "desc-brain_mask"))


def confounds_path(scan: Scan) -> Path:
    """Under its present name, or the one that it had before fMRIPrep 20.2."""
    paths = [scan.path.with_name(run_name(scan.path) + ending) for ending in _CONFOUNDS]
    return next(filter(Path.exists, paths), paths[0])


def read_confounds(path: Path, wanted: Sequence[str], length: int) -> Confounds:
    """The columns `wanted`. aCompCor components, of which a run may have few, can be absent."""
    from evensite.dataset.tables import read_table  # pandas is dear, and raw runs do without

    table = read_table(path)
    if len(table) != length:
        raise DataError(f"{path} has {len(table)} rows, but its run has {length} volumes.")
    components = [name for name in wanted if "_comp_cor_" in name]
    if components and not any(name in table for name in components):
        table = table.rename(columns=_component_names(path))
    required = [name for name in wanted if name not in components[1:]]
    if missing := [name for name in required if name not in table or table[name].dtype.kind != "f"]:
        raise DataError(f"{path} lacks numbers for {', '.join(missing)}.")
    flags = table.filter(like="non_steady_state_outlier").eq(1).any(axis=1).to_numpy()
    signals = {name: table[name].to_numpy(np.float64) for name in wanted if name in table}
    return Confounds(signals, int(np.flatnonzero(flags).max(initial=-1)) + 1)


def _component_names(path: Path) -> dict[str, str]:
    """Before fMRIPrep 21, every component was a_comp_cor, and only the sidecar gave its tissue."""
    described = read_json(path.with_suffix(".json"))
    names: dict[str, str] = {}
    for prefix, tissue in (("w", "WM"), ("c", "CSF")):
        own = [
            name
            for name, facts in described.items()
            if re.fullmatch(r"a_comp_cor_\d+", name)
            and isinstance(facts, dict)
            and facts.get("Mask") == tissue
        ]
        own.sort(key=lambda name: int(name.rpartition("_")[2]))
        names |= {name: f"{prefix}_comp_cor_{n:02}" for n, name in enumerate(own[:COMPONENTS])}
    return names
