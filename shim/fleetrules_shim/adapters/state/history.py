"""Past attempts: all of them for `report`, and their removal after a year."""

from datetime import datetime, timedelta

from fleetrules.model.attempt import Attempt
from fleetrules.model.trouble import Unknown
from fleetrules_shim.adapters.state.store import FolderStore, names_in, read_attempts

KEPT = timedelta(days=400)


def past_attempts(store: FolderStore) -> tuple[list[Attempt], list[Unknown]]:
    return read_attempts(store.history_folder)


def prune(store: FolderStore, now: datetime) -> None:
    horizon = f"{now - KEPT:%Y%m%d}"
    old = {name for name in names_in(store.history_folder) if name.partition("-")[2] < horizon}
    if not old:
        return
    # The rows first: one that outlived its record would be taken for a lane of the script's.
    store.tables.dispatched.drop(lambda row: f"{Attempt(row.issue, row.time).key}.json" in old)
    remaining = {row.issue for row in store.tables.dispatched.read()[0]}
    store.tables.reaped.drop(lambda row: row.issue not in remaining and row.time < now - KEPT)
    for name in old:
        (store.history_folder / name).unlink()
