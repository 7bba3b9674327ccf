"""This machine's lanes, from the wake's side: look at them, start one, end one."""

import sys
import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from returns.result import Failure, Result, Success

from fleetrules.facts import watching
from fleetrules.model.actions import Dispatch
from fleetrules.model.attempt import Attempt
from fleetrules.model.lanes import Lane, Lanes
from fleetrules_shim.adapters import worktrees
from fleetrules_shim.adapters.config import LocalConfig, is_paused
from fleetrules_shim.adapters.local.observation import look_at, worktree_of
from fleetrules_shim.adapters.supervisor.receipts import Receipts
from fleetrules_shim.adapters.supervisor.records import Job, LaneFiles
from fleetrules_shim.adapters.system import files, locks, paths, programs
from fleetrules_shim.adapters.system.git import Git

if TYPE_CHECKING:
    import subprocess

_POLL = 0.02


class LocalSite:
    def __init__(self, local: LocalConfig, git: Git) -> None:
        self._local, self._git = local, git
        self._supervisors: list[subprocess.Popen[bytes]] = []

    def is_paused(self) -> bool:
        return is_paused(self._local.checkout)

    def observe(self, lanes: Lanes) -> Lanes:
        local = self._local
        seen, unknowns = [], list(lanes.unknowns)
        for attempt in filter(watching.needs_lane, lanes.attempts):
            lane, unknown = look_at(attempt, local, self._git)
            seen.append(lane)
            unknowns += [unknown] if unknown else []
        wanted = (self._anchored(local.settings.dispatch_command or ("edda",))[0], "git")
        return replace(
            lanes,
            seen=tuple(seen),
            unknowns=tuple(unknowns),
            lane_root=local.lane_root.as_posix(),
            checkout=local.checkout.as_posix(),
            foreign_folders=worktrees.foreign_folders(self._git, local.checkout, local.lane_root),
            missing_program=next((p for p in wanted if not programs.find(p, local.environ)), None),
        )

    def with_worktree(self, lanes: Lanes, attempt: Attempt) -> Lanes:
        seen = {lane.attempt: lane for lane in lanes.seen}
        worktree = worktree_of(attempt, self._local, self._git)
        seen[attempt.key] = replace(seen.get(attempt.key, Lane(attempt.key)), worktree=worktree)
        return replace(lanes, seen=tuple(seen.values()))

    def prepare(self, dispatch: Dispatch, *, classic: bool) -> Result[None, str]:
        attempt = dispatch.attempt
        try:
            for folder in (
                LaneFiles(self._local.state, attempt.key).folder,
                self._local.receipts,
            ):
                folder.mkdir(parents=True, exist_ok=True)
            files.write_atomically(
                Path(dispatch.brief_path), dispatch.brief.encode(errors="replace")
            )
            if classic:
                return Success(None)
            return worktrees.prepare(
                self._git, self._local.checkout, Path(attempt.worktree), attempt.branch
            ).map(lambda _: None)
        except OSError as error:
            return Failure(files.describe(error))

    def launch(self, dispatch: Dispatch, now: datetime) -> Result[datetime, str]:
        from fleetrules_shim.adapters.system import (
            processes,  # slow to import; a steady wake skips it
        )

        attempt, local = dispatch.attempt, self._local
        job = Job(
            lane=attempt.lane,
            command=self._anchored(dispatch.command),
            cwd=attempt.worktree if dispatch.custom else str(local.checkout),
            stdin=dispatch.brief_path if dispatch.custom else None,
            worktree=attempt.worktree,
            receipts=str(local.receipts),
            budget=attempt.budget,
            timeout=attempt.timeout,
            git_timeout=local.settings.gh_timeout,
            started_at=now,
            branch=attempt.branch,
            oversight=dispatch.oversight,
        )
        lane_files = LaneFiles(self._local.state, attempt.key)
        python = [sys.executable, *["-E"] * sys.flags.ignore_environment, "-P", "-m"]
        argv = [*python, "fleetrules_shim.lanes.supervisor", str(local.state), attempt.key]
        try:
            files.write_json(lane_files.job, job)
            supervisor = processes.start_detached(argv, local.checkout, local.environ)
        except OSError as error:
            return Failure(files.describe(error))
        self._supervisors.append(supervisor)

        give_up = time.monotonic() + 30 + 2 * job.git_timeout
        while not lane_files.record.exists() and supervisor.poll() is None:
            if time.monotonic() > give_up:
                processes.end_tree(supervisor.pid)
                break
            time.sleep(_POLL)
        if lane_files.record.exists():
            record = lane_files.read_record().value_or(None)
            return Success(record.started_at if record else now)
        return Failure(
            f"the supervisor ended before it started the agent (exit {supervisor.poll()})"
        )

    def _anchored(self, command: tuple[str, ...]) -> tuple[str, ...]:
        """A program given by a relative path is the checkout's, not the worktree's."""
        program = paths.native(command[0], self._local.environ)
        return (
            program if Path(program).name == program else str(self._local.checkout / program),
            *command[1:],
        )

    def cancel(self, attempt: Attempt) -> bool:
        lane_files = LaneFiles(self._local.state, attempt.key)
        if lane_files.job.exists():
            lane_files.job.unlink(missing_ok=True)
            # A supervisor that has just read the job holds the lock.
            with locks.locked(lane_files.lock, 1) as ours:
                if not ours:
                    return False
        return not lane_files.record.exists()

    def wait(self, attempts: list[Attempt], seconds: float) -> None:
        give_up = time.monotonic() + seconds
        done = [Receipts(self._local.receipts, attempt.lane).done for attempt in attempts]
        while time.monotonic() < give_up and not all(path.exists() for path in done):
            time.sleep(_POLL)

    def end(self, attempt: Attempt, why: str) -> None:
        from fleetrules_shim.adapters.local import (
            ending,  # it needs psutil, which is slow to import
        )

        ending.end_lane(self._local, attempt, why)

    def forget(self, attempt: Attempt) -> None:
        lane_files = LaneFiles(self._local.state, attempt.key)
        for path in (lane_files.job, lane_files.record):
            with suppress(FileNotFoundError):
                path.unlink()
