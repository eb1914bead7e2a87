"""A user's own measurements for the benchmark, from participant-level derivatives or a table."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import pandas as pd

from evensite.analysis.mareos.datasets import Collection
from evensite.analysis.mareos.planting import FEATURES, Sample, plant
from evensite.dataset.bids import Participant, Scan
from evensite.dataset.cells import tidy_labels
from evensite.dataset.connectomes import MatrixFile, find_matrices, load_edges
from evensite.dataset.participants import CATEGORIES, read_participants
from evensite.dataset.tables import find_column, is_identifier, match_column, read_table
from evensite.methods.errors import DataError, NothingMatchedError, UsageError
from evensite.workflows.group_cohorts import USUAL_COVARIATES


@dataclass(frozen=True)
class SampleSettings:
    """`covariates` of None are those of age, sex and group that exist."""

    site_column: str = "site"
    covariates: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    features: int = FEATURES
    bids_dir: Path | None = None
    task: str | None = None
    atlas: str | None = None
    measure: str = "pearsoncorrelation"


def _from_table(path: Path, settings: SampleSettings) -> tuple[Sample, list[str]]:
    table = read_table(path, labels=[settings.site_column, "", *CATEGORIES, *settings.ignore])
    site = find_column(table, settings.site_column, path)
    if settings.covariates is None:
        usual = (match_column(table.columns, name, path) for name in USUAL_COVARIATES)
        covariates = [name for name in usual if name and name != site and table[name].count()]
    else:
        covariates = list(dict.fromkeys(find_column(table, n, path) for n in settings.covariates))
    ignored = [find_column(table, name, path) for name in settings.ignore]
    for name in (site, *covariates):
        if table[name].dtype.kind != "f":
            table[name] = pd.Series(tidy_labels(table[name], name), dtype="str")
    table = table.rename(index=lambda row: f"row {row + 1}")
    notes = []
    # Rows of one person in both parts of a fold would give the site away, whatever the method.
    if identifier := next(filter(is_identifier, table.columns.drop([site, *ignored])), None):
        repeated = table[identifier].notna() & table.duplicated([identifier, site])
        table = table[~repeated]
        if repeated.any():
            notes.append(f"Only the first row of each {identifier} is used: {repeated.sum()} less.")
    features = table.drop(columns=[site, *covariates, *ignored]).select_dtypes("number")
    return Sample(features, table[site], table[covariates]), notes


def _chosen_matrices(out_dir: Path, settings: SampleSettings) -> list[MatrixFile]:
    """The matrices of one task and atlas: those asked for, or else the commonest."""
    participants = []
    for folder in sorted(out_dir.glob("sub-*/")):
        scans = (Scan(path, path.relative_to(out_dir)) for path in folder.glob("**/*_relmat.tsv"))
        participants.append(Participant(folder.name, tuple(scans)))
    matrices = [
        file
        for file in find_matrices(out_dir, participants)
        if file.measure == settings.measure
        and settings.task in (None, file.task)
        and (settings.atlas or file.atlas).casefold() == file.atlas.casefold()
    ]
    if not matrices:
        raise NothingMatchedError(
            f"{out_dir} has no matching {settings.measure} matrices: run the participant level."
        )
    common = Counter((f.task, f.atlas, f.regions) for f in matrices).most_common(1)[0][0]
    return [file for file in matrices if (file.task, file.atlas, file.regions) == common]


def _from_derivatives(out_dir: Path, settings: SampleSettings) -> tuple[Sample, list[str]]:
    matrices = _chosen_matrices(out_dir, settings)
    runs: dict[str, list[MatrixFile]] = defaultdict(list)
    for file in matrices:
        if not runs[file.participant] or runs[file.participant][0].session == file.session:
            runs[file.participant].append(file)
    visits = [(participant, own[0].session or None) for participant, own in runs.items()]
    root = settings.bids_dir or out_dir
    asked = USUAL_COVARIATES if settings.covariates is None else settings.covariates
    found = read_participants(root, visits, settings.site_column, asked)
    table = found.table.set_index("participant_id").dropna(axis=1, how="all")
    absent = [] if "site" in table else [settings.site_column]
    if absent := absent + [name for name in settings.covariates or () if name not in table]:
        raise UsageError(
            f"{root / 'participants.tsv'} gives no {absent[0]!r} for these participants; "
            "--bids-dir names the dataset whose tables do."
        )
    first = matrices[0]
    names = [f"{one} - {other}" for one, other in combinations(first.regions, 2)]
    edges = pd.DataFrame(load_edges(list(runs.values()), first.regions), table.index, names)
    covariates = table[[name for name in found.covariates if name in table]]
    note = (
        f"Features are {first.measure} edges of the {first.atlas} atlas in task {first.task}, "
        "from each participant's first session."
    )
    return Sample(edges.astype(float), table["site"], covariates), [note]


def planted_collection(
    source: Path, settings: SampleSettings, seed: int
) -> tuple[Collection, list[str]]:
    """Datasets with outcomes planted in `source`, and notes on what was used of it."""
    sample, notes = (_from_derivatives if source.is_dir() else _from_table)(source, settings)
    try:
        collection, more = plant(sample, source.resolve().name, settings.features, seed)
    except DataError as error:
        raise DataError(f"{source}: {str(error).rstrip('.')}.") from error
    return collection, notes + more
