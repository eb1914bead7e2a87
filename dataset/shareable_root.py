"""The top level of the shareable dataset, and the list of what was kept out of it."""

import csv
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd

from evensite.dataset.bids import split_name
from evensite.dataset.defacing import shareable_dir
from evensite.dataset.description import BIDS_VERSION, generated_by
from evensite.dataset.files import read_json, write_json, write_text
from evensite.dataset.shareable import UNKNOWN_KIND, Copier, visible_files
from evensite.dataset.shareable_tables import Filtered
from evensite.dataset.tables import write_table
from evensite.methods.errors import DataError, ExcludedError

LeftOut = tuple[str, str, str]  # the file, the part of it, and the reason
_LICENCE = re.compile(r"(?i)(CC0|PDDL|PD|CC[- ]BY([- ](NC|SA|ND))*)([- ]\d\.\d)?")
_INHERITED = re.compile(r"([a-z]+-[^\W_]+_)*(events\.tsv|dwi\.bval|dwi\.bvec|aslcontext\.tsv)")
_README = """\
This is a de-identified copy of a raw MRI dataset, made by Evensite.

Anatomical images have had the face removed, and each result was verified. Image headers hold no
text. Sidecars hold acquisition parameters only. Tables hold only columns that are known to be safe
or that the dataset's steward chose, and ages above 89 years are given as 89.
"""


def withheld_path(out_dir: Path) -> Path:
    return out_dir / "logs" / "withheld.tsv"


def copy_top_level(copier: Copier) -> None:
    """Describe the participants that are in the shareable dataset now."""
    root = shareable_dir(copier.out_dir)
    present = {path.name for path in root.glob("sub-*")}
    _describe(copier)
    for path in sorted(copier.bids_dir.glob("[!.]*")):
        if path.name == "phenotype" and path.is_dir():
            for table in visible_files(path):
                _guarded(copier, table, present)
        elif not (path.name.startswith("sub-") and path.is_dir()):
            _guarded(copier, path, present)


def _describe(copier: Copier) -> None:
    path, root = copier.bids_dir / "dataset_description.json", shareable_dir(copier.out_dir)
    given = read_json(path) if path.exists() else {}
    description = {
        "Name": "De-identified MRI dataset",
        "BIDSVersion": BIDS_VERSION,
        "DatasetType": "raw",
        "GeneratedBy": [generated_by()],
    }
    if _LICENCE.fullmatch(str(given.get("License"))):
        description["License"] = given["License"]
    copier.written += [
        write_json(description, root / path.name),
        write_text(_README, root / "README"),
    ]
    if removed := sorted(
        set(given) - {"BIDSVersion", "DatasetType", *({"License"} & set(description))}
    ):
        copier.withhold(path, "It is free text.", "fields " + ", ".join(removed))


def _guarded(copier: Copier, path: Path, present: Collection[str]) -> None:
    try:
        if path.name == "participants.tsv":
            _participants(copier, path, present)
        elif path.parent.name == "phenotype" and path.suffix == ".tsv":
            _phenotype(copier, path, present)
        elif _INHERITED.fullmatch(path.name):
            copier.companion(path)
        elif path.suffix != ".json":
            raise ExcludedError(UNKNOWN_KIND)
        elif path.name != "dataset_description.json":
            is_sidecar = split_name(path.name)[1] not in ("participants", "events")
            merged = is_sidecar and path.parent == copier.bids_dir
            raise ExcludedError(
                "Its safe fields are in each scan's own sidecar." if merged else "It is free text."
            )
    except ExcludedError as error:
        copier.withhold(path, str(error))
    except DataError as error:
        copier.fail(path, error)


def _participants(copier: Copier, path: Path, present: Collection[str]) -> None:
    filtered = copier.keyed_table(path, "sub", present)
    everyone = pd.DataFrame({"participant_id": sorted(present)}, dtype="str")
    table = everyone.merge(filtered.table.drop_duplicates(), how="left")
    copier.table(path, Filtered(table, filtered.removed))
    if "age" in table:
        dictionary = {"age": {"Description": "Age", "Units": copier.age_unit(path)}}
        copier.written.append(write_json(dictionary, copier.target(path.with_suffix(".json"))))


def _phenotype(copier: Copier, path: Path, present: Collection[str]) -> None:
    filtered = copier.keyed_table(path, "sub", present)
    if filtered.table.shape[1] == 1 or filtered.table.empty:
        raise ExcludedError("It has no column that is known to be safe; see --keep-columns.")
    copier.table(path, filtered)


def update_withheld(out_dir: Path, participants: Collection[str], rows: Iterable[LeftOut]) -> Path:
    """Replace the list's rows for the top level and for `participants`, and keep the others."""
    path, everything = withheld_path(out_dir), set(rows)
    if path.exists():
        with path.open(encoding="utf-8", newline="") as file:
            for name, part, reason in list(csv.reader(file, delimiter="\t"))[1:]:
                owner, slash, _ = name.partition("/")
                if slash and owner.startswith("sub-") and owner not in participants:
                    everything.add((name, part, reason))
    return write_table(pd.DataFrame(sorted(everything), columns=["file", "part", "reason"]), path)
