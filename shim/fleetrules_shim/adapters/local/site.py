"""This machine's lanes, from the wake's side: look at them, start one, end one."""

import subprocess
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from returns.result import Result, Success

from fleetrules import Attempt, Dispatch, Unknown, Worktree
from fleetrules.wake.requests import Readiness, Sighting
from fleetrules_shim.adapters import worktrees
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.local.observation import look_at
from fleetrules_shim.adapters.supervisor.receipts import Receipts
from fleetrules_shim.adapters.supervisor.records import LaneFiles
from fleetrules_shim.adapters.system import files, locks, paths, programs
from fleetrules_shim.adapters.system.failing import fallible
from fleetrules_shim.adapters.system.git import Git
from fleetrules_shim.ports import Warnings


class LocalSite:
    """Starting and ending need psutil, which is slow to import; a steady wake does neither."""

    def __init__(self, local: LocalConfig, git: Git) -> None:
        self._local, self._git = local, git
        self._ready: dict[str, subprocess.Popen[bytes]] = {}
        self._last_start: float | None = None

    def sight(self, attempts: Sequence[Attempt]) -> tuple[Sighting, ...]:
        return tuple(look_at(attempt, self._local) for attempt in attempts)

    def worktree(self, attempt: Attempt) -> Worktree | None:
        folder = paths.native(attempt.worktree, self._local.environ)
        return worktrees.inspect(self._git, Path(folder))

    def readiness(self, issues: Collection[int], wanted: Sequence[str]) -> Readiness:
        local = self._local
        return Readiness(
            lane_root=local.lane_root.as_posix(),
            brief_folder=local.state.as_posix(),
            checkout=local.checkout.as_posix(),
            foreign_folders=worktrees.foreign_folders(
                self._git, local.checkout, local.lane_root, issues
            ),
            missing_programs=tuple(
                name for name in wanted if not programs.find(anchored(name, local), local.environ)
            ),
        )

    def preflight(self) -> tuple[Unknown, ...]:
        return ()

    def expect(self, attempts: Sequence[Attempt]) -> None:
        from fleetrules_shim.adapters.local import starting

        with suppress(OSError):  # `launch` tries again, and names it
            for attempt in attempts:
                self._ready[attempt.key] = starting.spawn(self._local, attempt)

    def prepare(self, dispatch: Dispatch, *, classic: bool) -> Warnings:
        written = self._write_brief(dispatch)
        return written.bind(lambda _: Success(()) if classic else self._make_worktree(dispatch))

    @fallible
    def _write_brief(self, dispatch: Dispatch) -> None:
        local = self._local
        for folder in (LaneFiles(local.state, dispatch.attempt.key).folder, local.receipts):
            folder.mkdir(parents=True, exist_ok=True)
        files.write_atomically(Path(dispatch.brief_path), dispatch.brief.encode(errors="replace"))

    def _make_worktree(self, dispatch: Dispatch) -> Warnings:
        folder, branch = Path(dispatch.attempt.worktree), dispatch.attempt.branch
        made = fallible(worktrees.prepare)(self._git, self._local.checkout, folder, branch)
        return made.bind(lambda warnings: warnings)

    def launch(self, dispatch: Dispatch, now: datetime) -> Result[datetime, str]:
        from fleetrules_shim.adapters.local import starting

        ready = self._ready.pop(dispatch.attempt.key, None)
        started = fallible(starting.start_lane)(self._local, dispatch, now, ready)
        self._last_start = time.monotonic()
        return started

    @fallible
    def cancel(self, attempt: Attempt) -> None:
        lane_files, withdrawn = LaneFiles(self._local.state, attempt.key), True
        if lane_files.job.exists():
            lane_files.job.unlink(missing_ok=True)
            # A supervisor that has just read the job holds the lock.
            with locks.locked(lane_files.lock, 1) as withdrawn:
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
        from fleetrules_shim.adapters.local import ending

        ending.end_lane(self._local, attempt, why)

    @fallible
    def forget(self, attempt: Attempt) -> None:
        lane_files = LaneFiles(self._local.state, attempt.key)
        for path in (lane_files.job, lane_files.record):
            path.unlink(missing_ok=True)


def anchored(program: str, local: LocalConfig) -> str:
    """A program given by a relative path is the checkout's, not the worktree's."""
    program = paths.native(program, local.environ)
    return program if Path(program).name == program else str(local.checkout / program)
