"""A checkout's inputs, read without a trace."""

import os
from collections.abc import Iterable
from pathlib import Path

from returns.result import Failure, Result, Success

from fleetrules import Snapshot, Unknown
from fleetrules.formats import log_lines
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.machine import Machine


def gather(
    checkout: str | os.PathLike[str] = ".", *, issues: Iterable[int] = ()
) -> Result[Snapshot, Unknown]:
    """Read a checkout's four inputs as a wake would. It writes nothing, and works while paused.

    `issues` names any to read besides the ready ones and those that this machine has worked on.
    """
    local = config.find_checkout(Path(checkout)).bind(
        lambda root: config.open_config(root, os.environ)
    )
    return local.bind(lambda found: snapshot_of(Machine(found, writes=False), issues))


def snapshot_of(machine: Machine, issues: Iterable[int] = ()) -> Result[Snapshot, Unknown]:
    if wrong := machine.wrong_repository():
        return Failure(wrong)
    snapshot = machine.gather(issues)
    if error := snapshot.board.error:
        return Failure(Unknown(machine.local.settings.repo, log_lines.github_error(error)))
    return Success(snapshot)
