"""The jobs that complete sourcedata/defaced/ around the defaced images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from evensite.dataset.bids import IMAGE_EXTENSIONS, Participant, Scan, is_bids_name
from evensite.dataset.defacing import shareable_dir
from evensite.dataset.files import read_json, write_json
from evensite.dataset.ledger import Ledger, Record
from evensite.dataset.nifti_copy import copy_clean
from evensite.dataset.shareable import (
    UNKNOWN_KIND,
    Copier,
    check_faceless,
    is_echo_planar,
    is_small_file,
    refusal,
    visible_files,
)
from evensite.dataset.shareable_root import LeftOut, copy_top_level, update_withheld
from evensite.workflows import defacing
from evensite.workflows.jobs import Context, Job, Outcome

_IMAGE_STEPS = ("deface", "copy")


def plan(
    context: Context,
    participant: Participant,
    settings: defacing.DefaceSettings,
    named_columns: Sequence[str],
) -> list[Job]:
    """Deface the head images, copy the faceless ones, then filter the small files."""
    scans = tuple(scan for scan in participant.scans if not refusal(scan.relative))
    images = defacing.plan(context, replace(participant, scans=scans), settings) + [
        Job("copy", scan, partial(_copy_image, context.out_dir, scan), memory_gb=0.2)
        for scan in scans
        if is_echo_planar(scan)
    ]
    folder = context.bids_dir / participant.label
    files = list(visible_files(folder))
    inherited = {path for scan in participant.scans for path in scan.sidecars}
    small_files = Job(
        "share",
        Scan(folder, Path(participant.label)),
        partial(_copy_small_files, context, participant.label, files, named_columns),
        settings={"keep_columns": sorted(named_columns)},
        inputs=sorted({*filter(is_small_file, files), *inherited}),
        listing=[path.name for path in files],
        after=images,
        memory_gb=0.2,
    )
    return [*images, small_files]


def _copy_image(out_dir: Path, scan: Scan) -> Outcome:
    check_faceless(scan)
    return Outcome([copy_clean(scan.path, shareable_dir(out_dir) / scan.relative)])


def _copy_small_files(
    context: Context, label: str, files: Sequence[Path], named_columns: Sequence[str]
) -> Outcome:
    copier = Copier(context.bids_dir, context.out_dir, named_columns)
    images = [path for path in files if path.name.endswith(IMAGE_EXTENSIONS)]
    shared = {path.relative_to(context.bids_dir) for path in images if copier.target(path).exists()}
    copier.participant(label, files, shared)
    records = Ledger(context.out_dir).records(label)
    for path in images:
        relative = path.relative_to(context.bids_dir)
        if relative not in shared and is_bids_name(relative) and not refusal(relative):
            copier.withhold(path, _why_absent(Scan(path, relative), records))
    listing = {"left_out": copier.left_out, "faults": copier.faults}
    return Outcome([*copier.written, write_json(listing, _listing_path(context.out_dir, label))])


def _why_absent(scan: Scan, records: Sequence[Record]) -> str:
    for record in records:
        if record.source == scan.relative.as_posix() and record.kind in _IMAGE_STEPS:
            return record.reason or UNKNOWN_KIND
    known = scan.datatype == "anat" or is_echo_planar(scan)
    return "It was not among the scans selected." if known else UNKNOWN_KIND


def _listing_path(out_dir: Path, label: str) -> Path:
    return out_dir / "logs" / "withheld" / f"{label}.json"


def finish(
    context: Context, labels: Sequence[str], named_columns: Sequence[str]
) -> tuple[list[LeftOut], list[str]]:
    """Write the dataset's top level. Returns what was left out, and the errors met."""
    ledger, root = Ledger(context.out_dir), shareable_dir(context.out_dir)
    copier = Copier(context.bids_dir, context.out_dir, named_columns)
    with ledger.updating("share"):
        for label in labels:
            _prune(root / label)
        copy_top_level(copier)
        for path in (_listing_path(context.out_dir, label) for label in labels):
            if path.exists():
                listing = read_json(path)
                copier.left_out += map(tuple, listing["left_out"])
                copier.faults += listing["faults"]
        update_withheld(context.out_dir, set(labels), copier.left_out)
        ledger.supersede("dataset", Record("share", "", "", "", "done"), copier.written)
    return copier.left_out, copier.faults


def _prune(folder: Path) -> None:
    """Remove the folders that a withheld image left empty."""
    for path in [*sorted(folder.glob("*/**/"), reverse=True), folder]:
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
