"""Tables as they may be shared: known-safe columns only, and no age above 89."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from evensite.dataset.cells import readings, text_column, tidy_labels
from evensite.dataset.sheets import Sheet
from evensite.dataset.tables import column_key

OLDEST_AGE = 89
AGE_UNITS_PER_YEAR = {"year": 1.0, "month": 12.0, "week": 52.18, "day": 365.25}

_LABEL_COLUMNS = ("site", "group")
_CODED_COLUMNS = {
    "sex": "m f o other",
    "gender": "m f o other",
    "handedness": "l r a left right ambidextrous ambi mixed",
}
_AGE = re.compile(r"(?i)(^|[^a-z])age($|[^a-z])|(?-i:^[Aa]ge[A-Z]|[a-z]Age)")
_DATE = re.compile(
    r"(?i)\b\d{4}[-/._]\d\d?[-/._]\d\d?(?!\d)|\b\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?\b"
    r"|\d[-/ _]?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ _,]+\d"
)
_PERSONAL_HEADING = re.compile(
    r"(?i)date|birth|dob|patient|participant|subject|operator|experimenter|initials|comment|note"
    r"|e-?mail|phone|address|timestamp|stim_file|(^|first|last|sur|full|user).?name"
)


@dataclass(frozen=True)
class Filtered:
    """What is left of a table, as text, and the headings that were removed."""

    table: pd.DataFrame
    removed: list[str]


def age_unit(description: Mapping[str, object]) -> str:
    """The unit of `age` that a table's JSON dictionary states; years if it states none."""
    entry = next((value for key, value in description.items() if key.lower() == "age"), None)
    stated = str(entry.get("Units", "")).lower() if isinstance(entry, Mapping) else ""
    return next((unit for unit in AGE_UNITS_PER_YEAR if stated.startswith(unit)), "year")


def safe_columns(
    sheet: Sheet, keys: Mapping[str, Sequence[str | None]], named: Collection[str], unit: str
) -> Filtered:
    """The columns that are known to be safe or that the user `named`, after the columns `keys`.

    `keys` maps each identifying heading of the sheet to its checked values. Rows without them go.
    """
    asked = {column_key(name) for name in named}
    kept: dict[str, Sequence[str | None]] = dict(keys)
    removed = []
    for index, heading in enumerate(sheet.header):
        if heading in keys:
            continue
        key, cells = column_key(heading), text_column(sheet.cells[:, index])
        if key == "age" or (key in asked and _AGE.search(heading)):
            cap = OLDEST_AGE * AGE_UNITS_PER_YEAR[_unit_in(heading) or unit]
            kept["age" if key == "age" else heading] = [_capped(cell, cap) for cell in cells]
        elif key in asked:
            kept[heading] = cells
        elif key in _CODED_COLUMNS:
            kept[key] = [_coded(cell, key) for cell in tidy_labels(cells, key)]
        elif key in _LABEL_COLUMNS and not _has_dates(cells):
            kept[key] = cells
        else:
            removed.append(heading)
    return Filtered(pd.DataFrame(kept, dtype="str").dropna(subset=list(keys)), removed)


def safe_events(sheet: Sheet, named: Collection[str]) -> Filtered:
    """An events table, less the columns that stimulus software fills with names and dates."""
    asked = {column_key(name) for name in named}
    columns = {name: text_column(sheet.cells[:, i]) for i, name in enumerate(sheet.header)}
    removed = [
        name
        for name, cells in columns.items()
        if column_key(name) not in asked and (_PERSONAL_HEADING.search(name) or _has_dates(cells))
    ]
    return Filtered(pd.DataFrame(columns, dtype="str").drop(columns=removed), removed)


def _unit_in(heading: str) -> str | None:
    return next((unit for unit in AGE_UNITS_PER_YEAR if unit in heading.lower()), None)


def _has_dates(cells: Sequence[str | None]) -> bool:
    return any(_DATE.search(cell) for cell in set(cells) if cell)


def _capped(cell: str | None, cap: float) -> str | None:
    """A number, at most `cap`. A range or a word could hide a greater age, so it is dropped."""
    values = readings(re.sub(r"(?i)\s*(y|yrs?|years?)$", "", cell or ""))
    age = min(values.values(), default=math.nan)
    return None if math.isnan(age) else f"{min(age, cap):.10g}"


def _coded(cell: str | None, key: str) -> str | None:
    is_score = bool(re.fullmatch(r"[+-]?\d{1,3}(\.\d+)?", cell or ""))
    return cell if is_score or (cell or "").lower() in _CODED_COLUMNS[key].split() else None
