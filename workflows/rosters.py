"""The safe columns of the participants and sessions tables, so that OUT_DIR knows its own sites."""

from collections.abc import Collection, Sequence
from pathlib import Path

from evensite.dataset.ledger import Ledger
from evensite.dataset.shareable import Copier
from evensite.dataset.tables import write_table
from evensite.methods.errors import DataError
from evensite.workflows.jobs import Context


def write_rosters(context: Context, labels: Sequence[str], named_columns: Collection[str]) -> None:
    ledger = Ledger(context.out_dir)
    copier = Copier(context.bids_dir, context.out_dir, named_columns)
    with ledger.updating("rosters"):
        _copy(copier, Path("participants.tsv"), "sub", set(ledger.participants()))
        for label in labels:
            sessions = {path.name for path in (context.out_dir / label).glob("ses-*")}
            _copy(copier, Path(label, f"{label}_sessions.tsv"), "ses", sessions)


def _copy(copier: Copier, name: Path, entity: str, present: Collection[str]) -> None:
    try:
        table = copier.keyed_table(copier.bids_dir / name, entity, present).table
    except DataError:
        # No step of this level needs the table. Those that do will name what is wrong with it.
        (copier.out_dir / name).unlink(missing_ok=True)
    else:
        write_table(table, copier.out_dir / name)
