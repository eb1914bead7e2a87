"""Finding the table in a file as people save it: its delimiter, its header row and its cells."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evensite.dataset.files import reading
from evensite.methods.errors import DataError

MAX_BYTES = 2**31
MAX_CELLS = 10**8
_DELIMITERS = "\t;,|"
_ROWS_SAMPLED = 40
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|mean|average|median|sd):?")
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d[\d.,eE+-]*\s*$")

Row = tuple[int, Sequence[Any]]  # the line number, and the cells


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table as it was typed. `cells` (rows x columns) is text, or a workbook's own values."""

    path: Path
    header: list[str]
    cells: NDArray[np.object_]
    lines: list[int]
    delimiter: str | None  # None for a workbook


def read_sheet(path: Path) -> Sheet:
    """The table in a UTF-8 text file or in an xlsx file's first sheet, less titles and blanks."""
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is over the limit of {MAX_BYTES >> 30} GB for a table.")
        content = path.read_bytes()
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _assemble(path, _workbook_rows(path, content), None)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}, line {line}, is not UTF-8 text; save it as UTF-8.") from error
    if "\0" in text:
        raise DataError(f"{path} is not UTF-8 text; save it as UTF-8.")
    delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(text, candidate))
    _check_size(path, text.count(delimiter) + text.count("\n"))
    return _assemble(path, _text_rows(path, text, delimiter), delimiter)


def _check_size(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise DataError(f"{path} has {cells:,} cells; the limit is {MAX_CELLS:,}.")


def _regularity(text: str, delimiter: str) -> int:
    """How many of the first lines split into the same number of cells. Ties go to the tab."""
    lines = text[: 2**24].splitlines()[:_ROWS_SAMPLED]
    widths = Counter("".join(line.split('"')[::2]).count(delimiter) for line in lines)
    return max((count for width, count in widths.items() if width), default=0)


def _text_rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            # An unclosed quote swallows whole rows, delimiters and all.
            spans_lines = reader.line_num > start
            if spans_lines and any(_holds_rows(cell, delimiter, len(cells)) for cell in cells):
                raise DataError(f"{path}, line {start}, opens a quote that it does not close.")
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {start}, cannot be read: {error}.") from error


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    return any(line.count(delimiter) >= max(width - 1, 1) for line in cell.splitlines()[1:])


def _workbook_rows(path: Path, content: bytes) -> list[Row]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise DataError(f"it unpacks to over the limit of {MAX_BYTES >> 30} GB")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        tables = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # many writers state them wrongly
            values = (["" if value is None else value for value in row] for row in sheet.values)
            rows: list[Row] = [row for row in enumerate(values, 1) if _filled(row[1])]
            if rows and sheet.sheet_state == "visible":
                tables.append((sheet.title, rows))
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise DataError(f"{path} is not a readable xlsx workbook: {error}.") from error
    # A cover or notes sheet has a single column.
    wide = [table for table in tables if any(_filled(cells) > 1 for _, cells in table[1])] or tables
    if len(wide) > 1:
        titles = ", ".join(repr(title) for title, _ in wide)
        raise DataError(f"{path} has tables on several sheets ({titles}); save one by itself.")
    rows = wide[0][1] if wide else []
    width = max((len(cells) for _, cells in rows), default=0)
    _check_size(path, width * len(rows))
    return [(line, [*cells, *[""] * (width - len(cells))]) for line, cells in rows]


def _filled(cells: Iterable[Any], at_most: int | None = None) -> int:
    return sum(1 for _ in islice((cell for cell in cells if str(cell).strip()), at_most))


def _assemble(path: Path, all_rows: Iterable[Row], delimiter: str | None) -> Sheet:
    rows = [row for row in all_rows if _filled(row[1], 1)]
    if not rows:
        raise DataError(f"{path} is empty.")
    start = _header_index(rows)
    names = list(rows[start][1])
    body = [row for row in rows[start + 1 :] if row[1] != names and not _is_remark(row[1], names)]
    body = _without_units_and_totals(body)
    if delimiter and body and all(len(cells) == len(names) + 1 for _, cells in body):
        # R gives the column of row names no heading; other writers end rows with a delimiter.
        names.insert(0 if any(cells[-1] for _, cells in body) else len(names), "")
    header = [" ".join(str(name).split()) for name in names]
    needed = max(index for index, name in enumerate(header) if name) + 1
    cells = np.full((len(body), len(header)), "", dtype=object)
    for index, (line, row) in enumerate(body):
        if len(row) < needed or _filled(row[len(header) :]):
            raise DataError(
                f"{path}, line {line}, has {len(row)} cells where the header has {len(header)}."
            )
        cells[index, : len(row)] = row[: len(header)]
    used = [index for index, name in enumerate(header) if name or _filled(cells[:, index], 1)]
    if len(used) < len(header):
        header, cells = [header[index] for index in used], cells[:, used]
    if repeated := [name for name, count in Counter(header).items() if count > 1]:
        which = f"named {repeated[0]!r}" if repeated[0] else "with no name"
        raise DataError(f"{path} has more than one column {which}, on line {rows[start][0]}.")
    return Sheet(path, header, cells, [line for line, _ in body], delimiter)


def _without_units_and_totals(body: list[Row]) -> list[Row]:
    """Drop a row of units under the header, and a spreadsheet's sums and means at the foot."""
    while body and _SUMMARY.fullmatch(str(body[-1][1][0]).strip()) and "" in body[-1][1]:
        body = body[:-1]
    if len(body) > 1 and body[0][1][0] == "" != body[1][1][0]:
        has_number = [any(_NUMBER.match(str(cell)) for cell in cells) for _, cells in body[:2]]
        return body[1:] if has_number == [False, True] else body
    return body


def _header_index(rows: Sequence[Row]) -> int:
    """The first row that names most of the columns; titles above it fill a cell or two."""
    sample = [cells for _, cells in rows[:_ROWS_SAMPLED]]
    filled = [0 if _is_comment(cells) else _filled(cells) for cells in sample]
    widest = max(filled)
    for index, count in enumerate(filled):
        # One column, of row names, may go without a heading.
        fewest = 1 if sample[index][0] == "" else 2
        if count >= widest or count >= max(fewest, widest - 1) or count > max(2, 0.75 * widest):
            return index
    return 0


def _is_comment(cells: Sequence[Any]) -> bool:
    return str(cells[0]).startswith(("# ", "```"))


def _is_remark(cells: Sequence[Any], header: Sequence[Any]) -> bool:
    """A comment, or a sentence that stands alone on its row, as a footnote does."""
    if len(header) == 1:
        return False
    return _is_comment(cells) or (len(str(cells[0]).split()) > 2 and _filled(cells, 2) == 1)
