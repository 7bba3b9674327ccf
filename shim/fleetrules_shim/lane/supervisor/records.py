"""What a wake and a supervisor know of a lane: its job, record, log, receipt and processes.

A wake writes the job and the supervisor writes the record; both are named after the attempt. The
supervisor takes the lane's lock, and starts the agent only if the job is there and the record is
not. So an attempt starts once at most, and a wake that holds the lock can withdraw a job for good.
"""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import dropwhile
from pathlib import Path
from typing import BinaryIO

from psutil import Process

from fleetrules.formats import script_files
from fleetrules.model.attempt import LaneSpec, Progress, Turn
from fleetrules_shim.system import files, processes
from fleetrules_shim.system.files import UnknownError, or_raise
from fleetrules_shim.system.sandbox import Places

SUPERVISOR_MODULE = "fleetrules_shim.lane.supervisor"
# Every process of a lane inherits this variable, so we find them even once they are orphans.
MARK = "FLEETRULES_ATTEMPT"
# The supervisor's exit code when it starts nothing, because another attempt lives in the worktree.
OCCUPIED = 3

_CHUNK = 1 << 18
LOG_LIMIT = 20_000_000
_MAX_READ = LOG_LIMIT + 1_000_000  # of one file: other launchers let a log grow without end
_POLL_SECONDS = 0.25
# The script's PowerShell may have written UTF-16.
_EXIT_LINE = re.compile(rb"(?m)^\0?=\0?=\0?=\0? \0?E\0?X\0?I\0?T.*\n?\0?")


@dataclass(frozen=True, kw_only=True)
class Job(LaneSpec):
    """A local lane's spec, with the agent's folder and stdin, and the folder for the receipt."""

    cwd: str
    stdin: str | None
    receipts: str
    started_at: datetime
    places: Places | None = None  # only for the sandbox


@dataclass(frozen=True)
class Supervision:
    """A supervisor's record of its turn.

    `processes` are the supervisor, then the agent. `log_size` includes our EXIT line.
    `unwritten` says why the receipt could not be written.
    """

    started_at: datetime
    processes: tuple[tuple[int, int], ...]
    turn: Turn | None = None
    log_size: int = 0
    progress: Progress | None = None
    unwritten: str = ""


class LaneFiles:
    def __init__(self, state: Path, key: str) -> None:
        self.folder = state / "lanes"
        self.job = self.folder / f"{key}.job.json"
        self.record = self.folder / f"{key}.json"
        self.lock = self.folder / f"{key.partition('-')[0]}.lock"  # the issue's, not the attempt's
        self.mark = str(self.folder / key)

    def read_record(self) -> Supervision | None:
        return files.read_json(Supervision, self.record) if self.record.exists() else None


# The log and the receipt


class Receipts:
    """A lane's log and `.done` file, which the fleet's other tools read and write too."""

    def __init__(self, folder: Path, lane: str) -> None:
        self.log, self.done = folder / f"{lane}.log", folder / f"{lane}.done"

    def is_terminal(self) -> bool:
        """Whether `.done` says that the lane has ended, and the log has its EXIT line."""
        done = files.read_bytes(self.done, 4096, optional=True)
        if not or_raise(script_files.parse_done(done, str(self.done))):
            return False
        try:
            with self.log.open("rb") as log:
                return script_files.has_exit_line(_backwards(log))
        except FileNotFoundError:
            return False
        except OSError as error:
            raise UnknownError(self.log, error.strerror or str(error)) from error

    def log_size(self) -> int:
        return files.or_default(0, lambda: self.log.stat().st_size)

    def reopen(self) -> None:
        """Get ready for a new turn as the fleet's launcher does: delete `.done`, keep the log."""
        files.make_private(self.log.parent)
        files.retry_while_in_use(lambda: self.done.unlink(missing_ok=True))
        files.rotate(self.log, LOG_LIMIT)

    def write(self, word: str, exit_line: str) -> None:
        self.write_exit_line(exit_line)
        self.write_done(word)

    def write_exit_line(self, exit_line: str) -> None:
        files.make_private(self.log.parent)
        with _append_privately(self.log) as log:
            log.write(as_logged(exit_line))

    def write_done(self, word: str) -> None:
        files.write_atomically(self.done, f"{word}\n".encode())


class CappedLog:
    """A log that is rotated at its limit: it holds the latest output, and `.1` the earlier."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        with suppress(OSError):  # each write tries again
            self._file = _append_privately(path)

    def write(self, data: bytes) -> None:
        if self._file is None or self._file.tell() > LOG_LIMIT:
            self.close()  # Windows renames no open file
            files.rotate(self._path, LOG_LIMIT)
            self._file = _append_privately(self._path)
        if self._file.tell() <= LOG_LIMIT:  # else a reader holds it, and this much is dropped
            self._file.write(data)

    def flush(self) -> None:
        if self._file:
            self._file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError):
                file.close()


def _append_privately(path: Path) -> BinaryIO:
    """Open a log so that only its owner can read it, since it holds whatever the agent has read.

    On Windows the user's folders keep others out.
    """
    with suppress(OSError):  # an earlier launcher may have made it
        path.chmod(0o600)
    return files.retry_while_in_use(
        lambda: open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))
    )


def as_logged(exit_line: str) -> bytes:
    """The EXIT line after a line end, since the agent's last line may lack one."""
    return f"\n{exit_line}\n".encode()


def _backwards(file: BinaryIO) -> Iterator[bytes]:
    end = file.seek(0, os.SEEK_END)
    while end > 0:
        start = file.seek(max(0, end - _CHUNK))
        yield file.read(end - start)
        end = start


def read_latest_turn(receipts: Receipts, may_grow: Callable[[], bool]) -> Iterator[bytes]:
    """Yield the latest turn out of a lane's log, which holds the earlier turns too.

    It then yields what is added, for as long as `may_grow` says so and there is no receipt.
    """
    earlier = receipts.log.with_name(f"{receipts.log.name}.1")
    ended = receipts.done.exists()
    data, offset, identity = _read_on(receipts.log, 0)
    data = _read_on(earlier, 0)[0] + data
    starts = [0, *(found.end() for found in _EXIT_LINE.finditer(data))]
    # With a receipt, the last EXIT line is this turn's own.
    yield data[starts[-2] if ended and len(starts) > 1 else starts[-1] :]

    while not ended:
        ended = receipts.done.exists() or not may_grow()
        time.sleep(0 if ended else _POLL_SECONDS)
        data, end, now = _read_on(receipts.log, offset)
        if identity is not None and now != identity:  # it reached its limit, and was moved aside
            yield _read_on(earlier, offset)[0]
            data, end, now = _read_on(receipts.log, 0)
        offset, identity = end, now
        yield data


def _read_on(path: Path, offset: int) -> tuple[bytes, int, int | None]:
    """The bytes from `offset` on, the offset of their end, and the file's identity.

    The file is closed in between, since Windows cannot move one that is open.
    """
    try:
        with files.retry_while_in_use(lambda: path.open("rb")) as file:
            status = os.fstat(file.fileno())
            file.seek(max(offset, status.st_size - _MAX_READ))
            return file.read(_MAX_READ), file.tell(), status.st_ino
    except FileNotFoundError:
        return b"", 0, None


# The processes


def supervisors(lane_files: LaneFiles) -> list[Process]:
    """The attempt's supervisors, found by their command lines: a restored state has no record."""
    return [each for each in processes.others() if _supervised(each) == Path(lane_files.mark)]


def recorded_supervisor(lane_files: LaneFiles, record: Supervision) -> list[Process]:
    """The record's supervisor, if alive. If the clock has stepped, its command identifies it."""
    mark = Path(lane_files.mark)
    return processes.living(record.processes[:1], lambda each: _supervised(each) == mark)


def recorded_processes(lane_files: LaneFiles, record: Supervision) -> list[Process]:
    """The record's living processes, the supervisor first. The agent is also known by its mark."""
    agent = processes.living(
        record.processes[1:], lambda each: processes.variable_of(each, MARK) == lane_files.mark
    )
    return [*recorded_supervisor(lane_files, record), *agent]


def living_keys(state: Path, issue: int) -> set[str]:
    """The keys of this state's attempts on the issue that have a process, known by no file."""
    marks = (_supervised(p) or Path(processes.variable_of(p, MARK)) for p in processes.others())
    ours = LaneFiles(state, "").folder
    return {m.name for m in marks if m.parent == ours and m.name.startswith(f"gh{issue}-")}


def other_attempt(lane_files: LaneFiles, worktree: str) -> str | None:
    """The name of another living attempt at this issue, of our state folder or in our worktree."""
    ours = Path(lane_files.mark)
    issue = ours.name.partition("-")[0]
    for process in processes.others():
        supervised = _supervised(process)
        theirs = supervised or Path(processes.variable_of(process, MARK))
        # An agent of this very attempt counts too. Its supervisor does not: that may be us.
        if supervised == ours or not theirs.name.startswith(f"{issue}-"):
            continue
        same_state = os.path.realpath(theirs.parent) == os.path.realpath(ours.parent)
        if same_state or (worktree and processes.works_in(process, worktree)):
            return f"attempt {theirs.name} (process {process.pid})"
    return None


def _supervised(process: Process) -> Path | None:
    """The mark of the attempt that this process supervises, if it is a supervisor."""
    match list(dropwhile(lambda word: word != "-m", processes.command_of(process))):
        case [_, module, state, key, *_] if module == SUPERVISOR_MODULE:
            return Path(LaneFiles(Path(state), key).mark)
    return None
