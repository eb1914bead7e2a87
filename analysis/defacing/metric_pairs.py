"""From rows of quality metrics to one intact and one defaced row per participant.

The rows have the columns of IDENTITY, with defaced 0 or 1, and then the candidate metrics. Their
order changes nothing.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evensite.analysis.defacing.findings import Problem
from evensite.methods.errors import DataError

IDENTITY = ["participant", "scan", "site", "defaced"]
SCAN = ["participant", "scan"]
MOST_UNDEFINED = 0.05
MOST_TIED = 0.95
LEAST_PAIRS = 3

_MRIQC = re.compile(r"cjv|cnr|efc|fber|wm2max|(fwhm|icvs|inu|qi|rpve|snrd?|summary|tpm)_.*")
_GEOMETRY = re.compile(r"(size|spacing)_.*")


@dataclass(frozen=True)
class MetricPairs:
    """Participants x metrics in each condition, sorted by participant, with no gaps."""

    intact: pd.DataFrame
    defaced: pd.DataFrame
    sites: "pd.Series[str]"
    problems: list[Problem]


def _named(rows: pd.DataFrame, kind: str, detail: str) -> list[Problem]:
    scans = sorted({" ".join(scan).strip() for scan in rows[SCAN].to_numpy().tolist()})
    return [Problem("metrics", kind, scan, detail) for scan in scans]


def _pairs_only(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Problem]]:
    copies = rows.duplicated()
    problems = _named(rows[copies], "duplicate", "a row is listed again; one copy is used")
    rows = rows[~copies]
    scans = rows.groupby(SCAN)
    clash = rows.duplicated([*SCAN, "defaced"]).groupby(scans.ngroup()).transform("any")
    alone = scans["defaced"].transform("nunique") < 2
    rules = [
        (clash, "duplicate", "it has differing rows for one condition"),
        (alone & (rows["defaced"] == 0), "unpaired", "it has no defaced row"),
        (alone & (rows["defaced"] == 1), "unpaired", "it has no intact row"),
        (scans["site"].transform("nunique") > 1, "excluded", "its two rows name different sites"),
        (scans["site"].transform("count") < 2, "excluded", "its site is not given"),
    ]
    dropped = pd.Series(False, index=rows.index)
    for broken, kind, detail in rules:
        problems += _named(rows[broken & ~dropped], kind, f"{detail}; left out")
        dropped |= broken
    return rows[~dropped].sort_values([*SCAN, "defaced"]), problems


def _is_row_number(values: "pd.Series[float]") -> bool:
    """A saved index follows the order of the rows, and so, often, the condition."""
    return bool(values.is_unique and (values % 1 == 0).all() and np.ptp(values) < 1.2 * len(values))


def _flaw(name: str, values: "pd.Series[float]") -> str | None:
    """Why a column is no metric by default. Its values alternate: intact, defaced."""
    if not pd.api.types.is_numeric_dtype(values):
        return "holds text"
    if _GEOMETRY.fullmatch(name):
        return "describes the voxel grid"
    intact, defaced = values.iloc[::2], values.iloc[1::2]
    if (intact.isna().to_numpy() | defaced.isna().to_numpy()).mean() > MOST_UNDEFINED:
        return (
            f"is undefined for {intact.isna().sum()} intact and {defaced.isna().sum()} defaced "
            f"images of {len(intact)}"
        )
    if intact.nunique() == 1:
        return "is constant in the intact images"
    tied = intact.value_counts(normalize=True).max() >= MOST_TIED
    if tied or intact.std() < 1e-4 * abs(intact.mean()):
        return "is nearly constant in the intact images"
    if _MRIQC.fullmatch(name):
        return None
    if np.array_equal(intact, defaced, equal_nan=True):
        return "is the same in both conditions, so it describes the participant"
    return "numbers the rows" if _is_row_number(values) else None


def _default_metrics(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Problem]]:
    # MRIQC writes -1 for a metric that is undefined.
    values = rows.drop(columns=IDENTITY).replace([-1, np.inf, -np.inf], np.nan)
    flaws = {name: flaw for name in values.columns if (flaw := _flaw(name, values[name]))}
    problems = [Problem("metrics", "metric left out", *entry) for entry in flaws.items()]
    if len(flaws) == values.shape[1]:
        some = "; ".join(f"{name} {flaw}" for name, flaw in list(flaws.items())[:3])
        raise DataError(f"no column is a usable metric ({some or 'there are no other columns'})")
    return values.drop(columns=list(flaws)), problems


def _require_pairs(count: int, problems: list[Problem]) -> None:
    if count < LEAST_PAIRS:
        some = "; ".join(f"{problem.name}: {problem.detail}" for problem in problems[:3])
        raise DataError(
            f"only {count} participants have usable metrics in both conditions, and the analysis "
            f"needs {LEAST_PAIRS}" + (f" ({some})" if some else "")
        )


def pair_metrics(rows: pd.DataFrame, metrics: Sequence[str] = ()) -> MetricPairs:
    """Pair by participant. Named `metrics` are taken as they stand, -1 included."""
    rows, problems = _pairs_only(rows[[*IDENTITY, *metrics]] if metrics else rows)
    _require_pairs(rows["participant"].nunique(), problems)
    if metrics:
        values = rows[list(metrics)].replace([np.inf, -np.inf], np.nan)
    else:
        values, left_out = _default_metrics(rows)
        problems += left_out

    gaps = values.isna().groupby([rows[key] for key in SCAN]).transform("any")
    broken = gaps.any(axis="columns")
    for index in rows.index[broken][::2]:
        names = ", ".join(gaps.columns[gaps.loc[index].to_numpy()])
        problems += _named(rows.loc[[index]], "missing value", f"{names} undefined; left out")
    rows, values = rows[~broken], values[~broken]
    # A participant has one site in the design: that of their first scan.
    elsewhere = rows["site"] != rows.groupby("participant")["site"].transform("first")
    problems += _named(
        rows[elsewhere], "excluded", "the participant's first scan is from another site"
    )
    rows, values = rows[~elsewhere], values[~elsewhere].astype(float)
    _require_pairs(rows["participant"].nunique(), problems[::-1])

    # Scans of one participant are not independent, so they count as one pair.
    intact, defaced = (
        values[rows["defaced"] == code].groupby(rows["participant"]).mean() for code in (0, 1)
    )
    if constant := intact.columns[intact.nunique() < 2].tolist():
        raise DataError(
            f"{', '.join(constant)} cannot be standardized, being constant in the intact images; "
            "name the other metrics with --metrics"
        )
    return MetricPairs(intact, defaced, rows.groupby("participant")["site"].first(), problems)
