"""The detached process that runs one local turn: it outlives the wake, and writes the receipt."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from fleetrules.formats import script_files
from fleetrules.model.attempt import Progress, Turn
from fleetrules_shim.lane.supervisor import records
from fleetrules_shim.lane.supervisor.records import Job, LaneFiles, Receipts, Supervision
from fleetrules_shim.lane.supervisor.turn import run_turn
from fleetrules_shim.system import files, processes
from fleetrules_shim.system.locks import locked

_LEAVING_SECONDS = 5  # the lane's last supervisor may be just leaving
_RETRY_SECONDS = 1
_TRIES_WITHOUT_A_FOLDER = 60  # only a full disk is waited for without end


def supervise(state: Path, key: str) -> int:
    """Run the attempt's job, unless it was withdrawn or has started. Returns the exit code."""
    lane_files = LaneFiles(state, key)
    with locked(lane_files.lock, _LEAVING_SECONDS) as ours:
        job = files.or_default(None, lambda: files.read_json(Job, lane_files.job))
        if lane_files.record.exists() or job is None:
            return 1
        if not ours or _stays_occupied(lane_files, job.worktree):
            return records.OCCUPIED
        _Supervisor(job, lane_files).run()
        return 0


def _stays_occupied(lane_files: LaneFiles, worktree: str) -> bool:
    """Whether another attempt still works in the worktree after a short wait.

    The lock cannot tell: its holder may have died, or its file may have been replaced.
    """
    give_up = time.monotonic() + _LEAVING_SECONDS
    while records.other_attempt(lane_files, worktree):
        if time.monotonic() > give_up:
            return True
        time.sleep(0.2)
    return False


class _Supervisor:
    def __init__(self, job: Job, lane_files: LaneFiles) -> None:
        self._job, self._files = job, lane_files
        self._receipts = Receipts(Path(job.receipts), job.lane)
        self._record = Supervision(job.started_at, (processes.identify(os.getpid()),))
        self._stopping = False

    def run(self) -> None:
        signal.signal(signal.SIGTERM, self._stop)
        self._receipts.reopen()  # before our record, or an old receipt would be taken for ours
        self._save()
        with suppress(OSError):
            self._files.job.unlink()

        with closing(records.CappedLog(self._receipts.log)) as log:
            turn = run_turn(
                self._job,
                log,
                os.environ,
                self._save_progress,
                cwd=self._job.cwd,
                stdin=self._job.stdin,
                mark=self._files.mark,
                places=self._job.places,
                should_stop=lambda: self._stopping,
                on_agent=self._save_agent,
            )
        if turn.cause == "evicted":
            return  # whoever stopped us writes the receipt, and the record has what was spent
        self._retry_write(lambda: self._save_result(turn))
        self._retry_write(lambda: self._receipts.write_done(str(turn.exit_code)))

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _save(self) -> None:
        files.write_json(self._files.record, self._record)

    def _save_agent(self, pid: int) -> None:
        identities = (*self._record.processes, processes.identify(pid))
        self._record = replace(self._record, processes=identities)
        with suppress(OSError):  # the agent can also be found by its mark
            self._save()

    def _save_progress(self, progress: Progress) -> None:
        self._record = replace(self._record, progress=progress)
        self._save()

    def _save_result(self, turn: Turn) -> None:
        exit_line = script_files.exit_line(turn.exit_code)
        log_size = self._receipts.log_size() + len(records.as_logged(exit_line))
        self._record = replace(self._record, turn=turn, log_size=log_size)
        self._save()
        self._receipts.write_exit_line(exit_line)

    def _retry_write(self, store: Callable[[], None]) -> None:
        """Repeat a write until it works. Gives up when told to stop, or if the folder is gone."""
        tries_left = _TRIES_WITHOUT_A_FOLDER
        while True:
            last_try = self._stopping or not tries_left
            try:
                return store()
            except OSError as error:
                if last_try:
                    raise
                tries_left -= isinstance(error, FileNotFoundError)
                self._record = replace(self._record, unwritten=files.describe(error))
                with suppress(OSError):
                    self._save()
            time.sleep(_RETRY_SECONDS)
