"""Drops old attempts from the history, and their rows from the script's tables."""

from datetime import datetime
from pathlib import Path

from fleetrules import Attempt
from fleetrules_shim.adapters.state.attempt_files import names_in
from fleetrules_shim.adapters.state.tables import Tables


def forget(folder: Path, tables: Tables, before: datetime) -> None:
    horizon = f"{before:%Y%m%d}"
    old = {name for name in names_in(folder) if name.partition("-")[2] < horizon}
    if not old:
        return
    # The rows first: one that outlived its record would be taken for a lane of the script's.
    tables.dispatched.drop(lambda row: f"{Attempt(row.issue, row.time).key}.json" in old)
    remaining = {row.issue for row in tables.dispatched.read()[0]}
    tables.reaped.drop(lambda row: row.issue not in remaining and row.time < before)
    for name in old:
        (folder / name).unlink()
