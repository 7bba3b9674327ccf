"""Lanes as detached processes in worktrees on this machine: look at them, start one, end one."""

import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from fleetrules import Attempt, Lane, Unknown, Worktree
from fleetrules.formats import script_files
from fleetrules.formats.text import parse_time
from fleetrules.model.attempt import lane_name
from fleetrules.wake.requests import Readiness, Sighting
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.lane.folder import worktrees
from fleetrules_shim.lane.supervisor import records
from fleetrules_shim.lane.supervisor.records import Job, LaneFiles, Receipts, Supervision
from fleetrules_shim.system import files, processes, programs, sandbox
from fleetrules_shim.system.files import UnknownError, fallible, or_default
from fleetrules_shim.system.git import Git
from fleetrules_shim.system.locks import locked

if TYPE_CHECKING:
    from fleetrules import Dispatch

# Supervisors outlive us. Their handles are kept, since Python warns when a live one is dropped.
_spawned: list["subprocess.Popen[bytes]"] = []

_LOCK_WAIT_SECONDS = 2  # Windows takes a moment to free a dead process's lock


class LocalSite:
    """The `LaneSite` of this machine. `wake/requests.py` says what each method must do."""

    def __init__(self, local: LocalConfig, git: Git) -> None:
        self._local, self._git = local, git
        self._ready: dict[str, subprocess.Popen[bytes]] = {}
        self._last_start: float | None = None
        self._issues: tuple[int, ...] = ()
        self._programs: Sequence[str] = ()

    def sight(self, attempts: Sequence[Attempt]) -> tuple[Sighting, ...]:
        return tuple(look_at(attempt, self._local) for attempt in attempts)

    def unrecorded(self, known: Collection[Attempt], issue: int) -> list[Attempt]:
        """A stand-in for each attempt on the issue that has processes, but no readable file."""
        local, keys = self._local, {attempt.key for attempt in known if not attempt.inherited}
        folder, found = str(local.lane_root / lane_name(issue)), []
        for key in sorted(records.living_keys(local.state, issue) - keys):
            if claimed_at := parse_time(key.partition("-")[2]):
                found.append(Attempt(issue, claimed_at, "running", token="lost", worktree=folder))
        return found

    def worktree(self, attempt: Attempt) -> Worktree | None:
        folder = files.native_path(attempt.worktree, self._local.environ)
        return worktrees.inspect(self._git.for_base(attempt.base), Path(folder))

    def readiness(self, issues: Collection[int], wanted: Sequence[str]) -> Readiness:
        local = self._local
        foreign = worktrees.foreign_folders(self._git, local.checkout, local.lane_root, issues)
        missing = [name for name in wanted if not programs.find(local.program(name), local.environ)]
        self._issues, clones = tuple(issues), worktrees.private_clones(local.lane_root, issues)
        self._programs = wanted
        unknowns: list[Unknown] = []
        with files.collecting(unknowns):
            files.require_utf8(local.lane_root)
        return Readiness(
            lane_root=local.lane_root.as_posix(),
            brief_folder=local.state.as_posix(),
            checkout=local.checkout.as_posix(),
            foreign_folders=foreign,
            missing_programs=tuple(missing),
            unknowns=tuple(unknowns),
            has_preflight=True,
            private_clones=clones,
        )

    def preflight(self, agents: Sequence[str], base: str) -> tuple[Unknown, ...]:
        from fleetrules_shim.adapters import confinement  # a steady wake does not need it

        local, own = self._local, self._local.own_files()
        unknowns = list(confinement.problems(local, self._git, self._issues))
        unknowns += confinement.obstacles(local, agents)
        commands = (local.settings.dispatch_command, local.settings.setup_command)
        with files.collecting(unknowns):
            self._git.for_base(base).require_base(local.checkout)
            for command in (*commands, *([name] for name in self._programs)):
                own.refuse_anothers_program(command)
        return tuple(unknowns)

    def expect(self, attempts: Sequence[Attempt]) -> None:
        with suppress(OSError):  # `launch` tries again, and reports the failure
            for attempt in attempts:
                self._ready[attempt.key] = spawn(self._local, attempt)

    @fallible
    def prepare(self, dispatch: "Dispatch", *, classic: bool) -> tuple[str, ...]:
        local, attempt = self._local, dispatch.attempt
        for folder in (LaneFiles(local.state, attempt.key).folder, local.receipts):
            files.make_private(folder)
        files.write_atomically(Path(dispatch.brief_path), dispatch.brief.encode(errors="replace"))
        if classic:
            return ()
        from fleetrules_shim.adapters import confinement

        sandboxed, folder = dispatch.oversight.confinement == "sandbox", Path(attempt.worktree)
        git = self._git.for_base(attempt.base)
        return confinement.prepare_folder(local, git, folder, attempt.branch, sandboxed=sandboxed)

    @fallible
    def launch(self, dispatch: "Dispatch", now: datetime) -> datetime:
        ready = self._ready.pop(dispatch.attempt.key, None)
        try:
            return _start_lane(self._local, dispatch, now, ready)
        finally:
            self._last_start = time.monotonic()

    @fallible
    def cancel(self, attempt: Attempt) -> None:
        lane_files, withdrawn = LaneFiles(self._local.state, attempt.key), True
        if lane_files.job.exists():
            lane_files.job.unlink(missing_ok=True)
            # A supervisor that has just read the job holds the lock.
            with locked(lane_files.lock, 1) as withdrawn:
                pass
        if not withdrawn or lane_files.record.exists():
            raise OSError(f"{attempt.lane} has started after all; the next wake takes it up")

    def wait(self, attempts: Sequence[Attempt], seconds: float) -> None:
        give_up = (self._last_start or time.monotonic()) + seconds
        done = [Receipts(self._local.receipts, attempt.lane).done for attempt in attempts]
        while time.monotonic() < give_up and not all(path.exists() for path in done):
            time.sleep(0.02)

    @fallible
    def end(self, attempt: Attempt, why: str) -> None:
        """End this attempt's processes, and write its receipt. Its record keeps what it spent."""
        local = self._local
        lane_files = LaneFiles(local.state, attempt.key)
        record = or_default(None, lane_files.read_record)
        # The supervisor first, or it would report the agent's death as a failed turn.
        if not processes.end_all(
            lambda: [
                *records.supervisors(lane_files),
                *(records.recorded_processes(lane_files, record) if record else ()),
                *processes.bearing(records.MARK, lane_files.mark),
            ]
        ):
            raise OSError(f"some processes of {attempt.lane} would not end")
        if sandbox.is_private_clone(folder := Path(attempt.worktree)):
            from fleetrules_shim.lane.folder import clones

            with suppress(OSError):  # its next turn, or `prune`, tries again
                clones.take_back(self._git.for_base(attempt.base), folder, local.environ)

        receipts = Receipts(local.receipts, attempt.lane)
        if or_default(False, receipts.is_terminal):
            return
        # Every attempt at an issue has the same receipt, and ours would pass for the other's.
        with locked(lane_files.lock, _LOCK_WAIT_SECONDS) as ours:
            other = records.other_attempt(
                lane_files, files.native_path(attempt.worktree, local.environ)
            )
            if other or not ours:
                raise OSError(
                    f"{attempt.lane} is in use by {other or 'another attempt'}, "
                    f"so {attempt.key} gets no receipt until that has ended"
                )
            receipts.write("stopped", script_files.stopped_line(why))

    @fallible
    def forget(self, attempt: Attempt) -> None:
        lane_files = LaneFiles(self._local.state, attempt.key)
        for path in (lane_files.job, lane_files.record):
            path.unlink(missing_ok=True)


# Looking at a lane


def look_at(attempt: Attempt, local: LocalConfig) -> Sighting:
    """Read a lane's processes, then its receipt, then its result.

    That order leaves no race: what a dead process has written is final, and a result is written
    before its receipt.
    """
    lane_files, lane = LaneFiles(local.state, attempt.key), Lane(attempt.key)
    try:
        record = lane_files.read_record()
    except UnknownError as error:
        return Sighting(lane, error.unknown)
    if record:
        lane = _with_processes(lane, attempt, record, lane_files)

    receipts, unknown = Receipts(local.receipts, attempt.lane), None
    try:
        lane = replace(lane, receipt=receipts.is_terminal())
    except UnknownError as error:
        unknown = replace(error.unknown, issue=attempt.issue)
    if record is None:
        may_run = not (attempt.inherited or lane.receipt) and receipts.log.exists()
        return Sighting(_found_by_mark(lane, attempt, lane_files) if may_run else lane, unknown)
    record = or_default(None, lane_files.read_record) or record
    lane = replace(lane, started_at=record.started_at, turn=record.turn, progress=record.progress)
    if record.unwritten and lane.supervised and not lane.receipt:
        why = f"its turn has ended, but its receipt cannot be written ({record.unwritten})"
        unknown = Unknown(attempt.lane, why, attempt.issue, "fault")
    return Sighting(lane, unknown, receipts.log_size(), record.log_size)


def _with_processes(
    lane: Lane, attempt: Attempt, record: Supervision, lane_files: LaneFiles
) -> Lane:
    """The lane, with whether its recorded processes are alive."""
    supervised = bool(records.recorded_supervisor(lane_files, record))
    alive = supervised or bool(records.recorded_processes(lane_files, record))
    # A search of every process is slow, so it is only for a supervisor that left no result.
    if not alive and record.turn is None and attempt.stage != "ended":
        alive = bool(processes.bearing(records.MARK, lane_files.mark))
    return replace(lane, alive=alive, supervised=supervised)


def _found_by_mark(lane: Lane, attempt: Attempt, lane_files: LaneFiles) -> Lane:
    """Find a running lane that has no record, by the mark that its processes inherit.

    A state restored from a backup lacks the record until the supervisor next writes it.
    """
    if not processes.bearing(records.MARK, lane_files.mark):
        return lane
    supervised = bool(records.supervisors(lane_files))
    return replace(lane, alive=True, supervised=supervised, started_at=attempt.claimed_at)


# Starting a lane


def _start_lane(
    local: LocalConfig, dispatch: "Dispatch", now: datetime, ready: "subprocess.Popen[bytes] | None"
) -> datetime:
    """Hand the job to a supervisor, and wait until the supervisor has written its record.

    Returns the time of the start, which is earlier than `now` if a killed wake had started the
    lane.
    """
    job, lane_files = job_for(local, dispatch, now), LaneFiles(local.state, dispatch.attempt.key)
    files.write_json(lane_files.job, job)
    supervisor = ready or spawn(local, dispatch.attempt)
    assert supervisor.stdin
    with suppress(OSError), supervisor.stdin as cue:  # if it has died, we report its exit code
        cue.write(b"\n")

    give_up = time.monotonic() + 30 + 2 * job.git_timeout
    while not lane_files.record.exists() and supervisor.poll() is None:
        if time.monotonic() > give_up:
            processes.end_tree(supervisor.pid)
            break
        time.sleep(0.02)
    if not lane_files.record.exists():
        if (code := supervisor.poll()) == records.OCCUPIED:
            raise OSError(f"another attempt's processes still work in {job.worktree}")
        raise OSError(f"the supervisor ended before it started the agent (exit {code})")
    record = or_default(None, lane_files.read_record)
    return record.started_at if record else now


def spawn(local: LocalConfig, attempt: Attempt) -> "subprocess.Popen[bytes]":
    """Start a supervisor that waits for its cue on stdin. It ends if we end without giving one."""
    python = [files.PYTHON, *(["-E"] if sys.flags.ignore_environment else []), "-P", "-m"]
    argv = [*python, records.SUPERVISOR_MODULE, str(local.state), attempt.key]
    _spawned.append(processes.start_detached(argv, local.checkout, local.environ, subprocess.PIPE))
    return _spawned[-1]


def job_for(local: LocalConfig, dispatch: "Dispatch", now: datetime) -> Job:
    from fleetrules.model.actions import lane_spec  # not needed before the first request
    from fleetrules_shim.adapters.confinement import places_of

    spec = lane_spec(dispatch, str(local.checkout), local.settings.gh_timeout)
    spec = spec.with_programs(local.program)
    own = local.own_files()  # the branch may have changed since the preflight
    for command in (spec.command if dispatch.custom else spec.command[:1], spec.oversight.setup):
        own.refuse_anothers_program(command)
    own.refuse_anothers_program(("-", *spec.oversight.tests))  # only {checkout} leaves the lane
    places = None
    if spec.oversight.confinement == "sandbox":
        places = replace(places_of(local), agent=dispatch.attempt.agent, brief=dispatch.brief_path)
    return Job(
        **vars(spec),
        cwd=spec.worktree if dispatch.custom else str(local.checkout),
        stdin=dispatch.brief_path if dispatch.custom else None,
        receipts=str(local.receipts),
        started_at=now,
        places=places,
    )
