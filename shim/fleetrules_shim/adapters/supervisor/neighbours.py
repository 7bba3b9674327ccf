"""Whose processes work in a lane's worktree. The state may not know: it can have been restored."""

import os
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path

import psutil

from fleetrules_shim.adapters.supervisor.records import MARK, LaneFiles, Supervision
from fleetrules_shim.adapters.system import processes

_MODULE = "fleetrules_shim.lanes.supervisor"


def supervisors(lane_files: LaneFiles) -> list[psutil.Process]:
    return [each for each in processes.others() if _supervised(each) == Path(lane_files.mark)]


def recorded_supervisor(lane_files: LaneFiles, record: Supervision) -> list[psutil.Process]:
    """The record's supervisor, if it lives. After a step of the clock its command line tells."""
    mark = Path(lane_files.mark)
    return processes.living(record.processes[:1], lambda each: _supervised(each) == mark)


def recorded(lane_files: LaneFiles, record: Supervision) -> list[psutil.Process]:
    """The record's living processes, the supervisor first. The agent is also known by its mark."""
    mark = lane_files.mark
    agent = processes.living(record.processes[1:], lambda each: processes.bears(each, MARK, mark))
    return [*recorded_supervisor(lane_files, record), *agent]


def other_attempt(lane_files: LaneFiles, worktree: str) -> str | None:
    """Names another living attempt at this issue: one of our state folder, or in our worktree."""
    ours = Path(lane_files.mark)
    issue = ours.name.partition("-")[0]
    for process in processes.others():
        with suppress(psutil.Error, OSError):
            supervised = _supervised(process)
            theirs = supervised or Path(process.environ().get(MARK, ""))
            # An agent of this very attempt counts too; only its supervisors may be we ourselves.
            if supervised == ours or not theirs.name.startswith(f"{issue}-"):
                continue
            same_state = _real(theirs.parent) == _real(ours.parent)
            if same_state or (worktree and _real(process.cwd()).is_relative_to(_real(worktree))):
                return f"attempt {theirs.name} (process {process.pid})"
    return None


def _supervised(process: psutil.Process) -> Path | None:
    """The mark of the attempt whose supervisor this is."""
    with suppress(psutil.Error, OSError):
        match list(dropwhile(lambda word: word != "-m", process.cmdline())):
            case [_, module, state, key, *_] if module == _MODULE:
                return Path(LaneFiles(Path(state), key).mark)
    return None


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))
