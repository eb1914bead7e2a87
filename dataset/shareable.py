"""The dataset in sourcedata/defaced/: what may go in it, and each participant's small files."""

import gzip
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from evensite.dataset.bids import IMAGE_EXTENSIONS, Scan, Sidecars, is_bids_name, split_name
from evensite.dataset.cells import text_column
from evensite.dataset.defacing import shareable_dir
from evensite.dataset.files import read_json, reading, write_bytes, write_json
from evensite.dataset.images import placed, read_header
from evensite.dataset.participants import identifier_column, identifiers
from evensite.dataset.privacy import safe_metadata
from evensite.dataset.shareable_tables import Filtered, age_unit, safe_columns, safe_events
from evensite.dataset.sheets import read_sheet
from evensite.dataset.tables import write_table
from evensite.methods.errors import DataError, ExcludedError

UNKNOWN_KIND = "Evensite cannot vouch for a file of this kind."
_ECHO_PLANAR = {
    "func": ("bold", "sbref", "cbv", "phase", "noRF"),
    "dwi": ("dwi", "sbref"),
    "fmap": ("epi", "m0scan"),
    "perf": ("asl", "m0scan", "noRF"),
}
_WHOLE_HEAD_MM = 170
_DATED_SESSION = re.compile(r"ses-\D*(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_ONLY_NUMBERS = re.compile(rb"[-+.\deE\s]*")
_VOLUME_TYPES = {"control", "label", "m0scan", "deltam", "cbf", "noRF", "n/a"}


def refusal(relative: Path) -> str | None:
    """Why a participant's file cannot be shared under its own name, if it cannot."""
    if _DATED_SESSION.search(relative.as_posix()):
        return "Its session label is a date; rename the session."
    return None


def is_echo_planar(scan: Scan) -> bool:
    return scan.suffix in _ECHO_PLANAR.get(scan.datatype, ())


def check_faceless(scan: Scan) -> None:
    """Set aside a file with an echo-planar name that has the form of an anatomical image."""
    header = read_header(scan.path)
    shape = header.get_data_shape()
    extent = np.linalg.norm(placed(header, scan.path)[:3, :3], axis=0) * shape[:3]
    if np.prod(shape[3:]) == 1 and extent.min() >= _WHOLE_HEAD_MM:
        raise ExcludedError("It is a single volume of the whole head, so it may show a face.")


def visible_files(folder: Path) -> Iterator[Path]:
    """Every file below `folder`, broken links too, but for hidden ones."""
    for path in sorted(folder.glob("[!.]*")):
        yield from visible_files(path) if path.is_dir() else [path]


def is_small_file(path: Path) -> bool:
    """Whether `Copier` may read the file: tables, sidecars and lists of numbers."""
    return path.name.endswith((".json", ".tsv", ".tsv.gz", ".bval", ".bvec"))


@dataclass
class Copier:
    """Copies small files through the filters. `left_out` gathers (file, part, reason)."""

    bids_dir: Path
    out_dir: Path
    named_columns: Collection[str]
    written: list[Path] = field(default_factory=list)
    left_out: list[tuple[str, str, str]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def target(self, path: Path) -> Path:
        return shareable_dir(self.out_dir) / path.relative_to(self.bids_dir)

    def withhold(self, path: Path, reason: str, part: str = "whole file") -> None:
        self.left_out.append((path.relative_to(self.bids_dir).as_posix(), part, reason))

    def fail(self, path: Path, error: DataError) -> None:
        """A file that cannot be read is withheld, and the run does not count as complete."""
        self.faults.append(str(error).replace(f"{self.bids_dir}/", ""))
        self.withhold(path, self.faults[-1])

    def table(self, path: Path, filtered: Filtered) -> None:
        self.written.append(write_table(filtered.table, self.target(path)))
        for heading in filtered.removed:
            self.withhold(path, "Not known to be safe; see --keep-columns.", f"column {heading}")

    def keyed_table(self, path: Path, entity: str, present: Collection[str]) -> Filtered:
        """A table's safe part, for the `present` participants (`sub`) or sessions (`ses`)."""
        sheet = read_sheet(path)
        heading = identifier_column(sheet, entity)
        known = {folder.name for folder in path.parent.glob("ses-*")} if entity == "ses" else None
        known = known or {folder.name for folder in self.bids_dir.glob("sub-*")}
        keys = {heading: [i if i in present else None for i in identifiers(sheet, entity, known)]}
        filtered = safe_columns(sheet, keys, self.named_columns, self.age_unit(path))
        key = "participant_id" if entity == "sub" else "session_id"
        return Filtered(filtered.table.rename(columns={heading: key}), filtered.removed)

    def age_unit(self, table: Path) -> str:
        dictionaries = Sidecars(self.bids_dir).of(table)
        return age_unit({k: v for path in dictionaries for k, v in read_json(path).items()})

    def companion(self, path: Path) -> None:
        """A file that goes with a run: events, gradients, physiology or an ASL context."""
        _, suffix, extension = split_name(path.name)
        if (suffix, extension) == ("events", ".tsv"):
            self.table(path, safe_events(read_sheet(path), self.named_columns))
        elif extension in (".bval", ".bvec"):
            self.written.append(write_bytes(_numbers_in(path), self.target(path)))
        elif suffix in ("physio", "stim") and extension == ".tsv.gz":
            content = gzip.compress(_numbers_in(path), compresslevel=1, mtime=0)
            self.sidecar(
                Scan(path, path.relative_to(self.bids_dir), Sidecars(self.bids_dir).of(path))
            )
            self.written.append(write_bytes(content, self.target(path)))
        elif (suffix, extension) == ("aslcontext", ".tsv"):
            sheet = read_sheet(path)
            if sheet.header != ["volume_type"] or not set(sheet.cells[:, 0]) <= _VOLUME_TYPES:
                raise ExcludedError("It holds more than volume types.")
            self.table(path, safe_events(sheet, ()))
        else:
            raise ExcludedError(UNKNOWN_KIND)

    def sidecar(self, scan: Scan, shared: Collection[Path] = ()) -> None:
        """One sidecar with all that the file inherits, so that no other sidecar is needed."""
        safe = safe_metadata(scan.metadata) | _required_text(scan, shared)
        self.written.append(write_json(safe, self.target(scan.path.with_name(f"{scan.name}.json"))))
        if removed := sorted(set(scan.metadata) - set(safe)):
            part = "fields " + ", ".join(removed)
            self.withhold(scan.path.with_name(f"{scan.name}.json"), "Not on the allow-list.", part)

    def participant(self, label: str, files: Sequence[Path], shared: Collection[Path]) -> None:
        """A participant's small files. `shared` are their images that are in the dataset now."""
        sidecars = Sidecars(self.bids_dir)
        used = {
            sidecar for path in files if path.suffix != ".json" for sidecar in sidecars.of(path)
        }
        for path in files:
            relative = path.relative_to(self.bids_dir)
            try:
                if reason := refusal(relative):
                    raise ExcludedError(reason)
                if relative in shared:
                    self.sidecar(Scan(path, relative, sidecars.of(path)), shared)
                elif path.name == f"{label}_sessions.tsv":
                    sessions = {image.parts[1] for image in shared}
                    self.table(path, self.keyed_table(path, "ses", sessions))
                elif path.name == "_".join((*relative.parts[:-1], "scans.tsv")):
                    self._scans_table(path, shared)
                elif path.suffix == ".json":
                    self._unless_merged(path, path in used)
                elif not is_bids_name(relative):
                    raise ExcludedError("Its name or folder does not follow BIDS.")
                elif not path.name.endswith(IMAGE_EXTENSIONS):  # the ledger speaks for images
                    self._companion_of_shared(path, shared)
            except ExcludedError as error:
                self.withhold(path, str(error))
            except DataError as error:
                self.fail(path, error)

    def _unless_merged(self, path: Path, used: bool) -> None:
        if not used or split_name(path.name)[1] in ("events", "scans", "sessions"):
            raise ExcludedError("It is free text.")

    def _companion_of_shared(self, path: Path, shared: Collection[Path]) -> None:
        relative = path.relative_to(self.bids_dir)
        entities = split_name(path.name)[0]
        entities.pop("recording", None)
        runs = [split_name(image.name)[0] for image in shared if image.parent == relative.parent]
        if not any(entities.items() <= run.items() for run in runs):
            raise ExcludedError("It goes with no image that is shared.")
        self.companion(path)

    def _scans_table(self, path: Path, shared: Collection[Path]) -> None:
        sheet = read_sheet(path)
        if "filename" not in sheet.header:
            raise DataError(f"{path} has no filename column.")
        folder = path.parent.relative_to(self.bids_dir)
        listed = text_column(sheet.cells[:, sheet.header.index("filename")])
        keys = {"filename": [name if name and folder / name in shared else None for name in listed]}
        filtered = safe_columns(sheet, keys, self.named_columns, self.age_unit(path))
        if filtered.table.empty:
            raise ExcludedError("It lists no image that is shared.")
        self.table(path, filtered)


def _numbers_in(path: Path) -> bytes:
    with reading(path):
        content = path.read_bytes()
        try:
            content = gzip.decompress(content) if path.suffix == ".gz" else content
        except (EOFError, zlib.error) as error:
            raise DataError(f"{path} is truncated or damaged: {error}.") from error
    if not _ONLY_NUMBERS.fullmatch(re.sub(rb"(?i)n/a|nan", b"", content)):
        raise ExcludedError("It holds more than numbers.")
    return content


def _required_text(scan: Scan, shared: Collection[Path]) -> dict[str, Any]:
    """The text fields that BIDS needs, made from file names and not copied."""
    fields: dict[str, Any] = {}
    if "task" in scan.entities:
        fields["TaskName"] = scan.entities["task"]
    if isinstance(columns := scan.metadata.get("Columns"), list):
        fields["Columns"] = [
            name if re.fullmatch(r"[a-z_]+\d?", str(name)) else f"column{index}"
            for index, name in enumerate(columns, 1)
        ]
    if intended := scan.metadata.get("IntendedFor"):
        names = {Path(str(item)).name for item in np.atleast_1d(intended)}
        runs = sorted(image for image in shared if image.name in names)
        fields["IntendedFor"] = [Path(*run.parts[1:]).as_posix() for run in runs]
    if scan.path.name.endswith(IMAGE_EXTENSIONS):
        face = [] if is_echo_planar(scan) else ["Face removed and result verified by Evensite"]
        fields["DeidentificationMethod"] = [*face, "Text and dates removed by Evensite"]
    return fields
