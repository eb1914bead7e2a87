"""From rows of ratings to one rating per participant, rater and condition.

The rows have the columns participant, scan, rater, defaced (0 or 1), rating and item (the blinded
identifier, or ''), and stand in the order in which each rater gave them.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evensite.analysis.defacing.findings import Problem
from evensite.methods.study_conditions import CONDITIONS

IMAGE = ["participant", "scan", "rater", "defaced"]


def _named(rows: pd.DataFrame, kind: str, detail: str) -> list[Problem]:
    return [
        Problem(
            "ratings",
            kind,
            f"{participant} {scan}".strip(),
            f"{rater}, {CONDITIONS[defaced]}: {detail}",
        )
        for participant, scan, rater, defaced in rows[IMAGE].to_numpy().tolist()
    ]


def usable_ratings(rows: pd.DataFrame, lowest: float) -> tuple[pd.DataFrame, list[Problem]]:
    """Drop duplicates and apply the exclusion rule; name those, and every missing rating."""
    rated = rows.dropna(subset="rating")
    identified = rated["item"] != ""
    twice = identified & rated.duplicated([*IMAGE, "item"])
    problems = _named(rated[twice], "duplicate", "one showing is listed again; the first is used")
    problems += _named(
        rated[~identified & rated.duplicated(IMAGE)],
        "duplicate or repeat",
        "rated again; taken for a repeated showing, since no column identifies showings",
    )
    rated = rated[~twice]

    scans = rows[["participant", "scan"]].drop_duplicates()
    expected = scans.merge(rows[["rater"]].drop_duplicates(), how="cross").merge(
        pd.DataFrame({"defaced": [0, 1]}), how="cross"
    )
    first = expected.merge(rated.drop_duplicates(IMAGE), how="left", on=IMAGE).sort_values(IMAGE)
    problems += _named(first[first["rating"].isna()], "missing rating", "no rating")

    by_scan = first.dropna(subset="rating").groupby(["participant", "scan"])
    worst = (by_scan["rating"].max() <= lowest) & (by_scan["defaced"].nunique() == 2)
    excluded = worst.index[worst].tolist()
    rule = "every rater gave the lowest grade in both conditions"
    problems += [Problem("ratings", "excluded", " ".join(scan).strip(), rule) for scan in excluded]
    return rated[~rated.set_index(["participant", "scan"]).index.isin(excluded)], problems


def pair_ratings(rated: pd.DataFrame, repeats: str) -> pd.DataFrame:
    """Rows (participant, rater) by columns 0 (intact) and 1 (defaced).

    `repeats` is 'first', 'last' or 'mean'. A participant's scans are averaged, because they are
    not independent; those rated in both conditions are used if there are any.
    """
    scans = rated.groupby(IMAGE)["rating"].agg(repeats).unstack().reindex(columns=[0, 1])
    paired = scans.notna().all(axis="columns")
    unit = ["participant", "rater"]
    return scans[paired | ~paired.groupby(unit).transform("any")].groupby(unit).mean()


def as_cube(pairs: pd.DataFrame) -> NDArray[np.float64]:
    """Participants x raters x (intact, defaced), both sorted by name, NaN where missing."""
    return np.stack([pairs[code].unstack().to_numpy(dtype=float) for code in (0, 1)], axis=-1)
