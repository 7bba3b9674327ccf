"""The public API: reads a checkout's inputs or its recorded wakes, and writes nothing."""

import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from returns.result import Failure, Result, Success

from fleetrules import Recording, Snapshot, Unknown
from fleetrules.model.trouble import explains_failure
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.state import recordings
from fleetrules_shim.checkout import config
from fleetrules_shim.checkout.finding import find_checkout
from fleetrules_shim.system.files import UnknownError


@explains_failure
def gather(
    checkout: str | os.PathLike[str] = ".", *, issues: Iterable[int] = ()
) -> Result[Snapshot, Unknown]:
    """Read a checkout's four inputs as a wake would. It writes nothing, and works while paused.

    `issues` names any to read besides the ready ones and those that this machine has worked on.
    """
    try:
        return Success(Machine(_open(checkout), writes=False).snapshot(issues))
    except UnknownError as error:
        return Failure(error.unknown)


@explains_failure
def recorded_wakes(
    checkout: str | os.PathLike[str] = ".", *, since: datetime | None = None
) -> Result[Iterable[Recording | Unknown], Unknown]:
    """A checkout's recordings, oldest first, with an `Unknown` for each that cannot be read.

    Each pass over them reads one file at a time, so a long past takes little memory.
    """
    try:
        return Success(recordings.since(_open(checkout).state, since))
    except UnknownError as error:
        return Failure(error.unknown)


def _open(checkout: str | os.PathLike[str]) -> config.LocalConfig:
    return config.open_with_keys(find_checkout(Path(checkout)), dict(os.environ))
