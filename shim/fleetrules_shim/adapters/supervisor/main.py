"""The detached process that runs one turn: it outlives the wake, and writes the receipt."""

import os
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from returns.pipeline import is_successful

from fleetrules import midwake
from fleetrules.formats import receipts
from fleetrules.model.turn import Turn
from fleetrules_shim.adapters import worktrees
from fleetrules_shim.adapters.supervisor.output import Pump
from fleetrules_shim.adapters.supervisor.receipts import Receipts, as_logged
from fleetrules_shim.adapters.supervisor.records import MARK, Job, LaneFiles, Supervision
from fleetrules_shim.adapters.system import files, locks, processes, programs
from fleetrules_shim.adapters.system.clock import Clock
from fleetrules_shim.adapters.system.git import Git
from fleetrules_shim.adapters.system.secrets import scrubber

_LOCK_WAIT_SECONDS = 5  # the lane's last supervisor may be just leaving
_STDOUT_KEPT, _STDERR_KEPT = 4_000_000, 4_000


def supervise(state: Path, key: str) -> int:
    lane_files = LaneFiles(state, key)
    with locks.locked(lane_files.lock, _LOCK_WAIT_SECONDS) as ours:
        if not ours or lane_files.record.exists():
            return 1
        job = files.read_json(Job, lane_files.job)
        if not is_successful(job):
            return 1
        _Supervisor(job.unwrap(), lane_files).run()
        return 0


class _Supervisor:
    def __init__(self, job: Job, lane_files: LaneFiles) -> None:
        self._job, self._files = job, lane_files
        self._receipts = Receipts(Path(job.receipts), job.lane)
        self._record = Supervision(job.started_at, (processes.identify(os.getpid()),))

    def run(self) -> None:
        job = self._job
        git = Git(os.environ, job.git_timeout)
        before = worktrees.fingerprint(git, Path(job.worktree))
        self._receipts.reopen()  # before our record, or an old receipt would be taken for ours
        self._save()
        with suppress(OSError):
            self._files.job.unlink()

        turn = self._turn()
        if turn.ran:
            after = worktrees.fingerprint(git, Path(job.worktree))
            turn = replace(turn, changed=before is None or before != after)
        exit_line = receipts.exit_line(turn.exit_code)
        log_size = self._receipts.log_size() + len(as_logged(exit_line))
        self._record = replace(self._record, turn=turn, log_size=log_size)
        with suppress(OSError):  # without a result the lane is still reaped, and charged its budget
            self._save()
        self._receipts.write(str(turn.exit_code), exit_line)

    def _save(self) -> None:
        files.write_json(self._files.record, self._record)

    def _turn(self) -> Turn:
        job = self._job
        command = programs.command_for(job.command, os.environ)
        if not is_successful(command):
            return receipts.unstarted_turn(command.failure().detail, Clock().now())
        with ExitStack() as stack:
            try:
                log = stack.enter_context(self._receipts.log.open("ab", buffering=0))
                agent = subprocess.Popen(
                    command.unwrap(),
                    cwd=job.cwd,
                    env={**os.environ, MARK: self._files.mark},
                    stdin=stack.enter_context(Path(job.stdin or os.devnull).open("rb")),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    creationflags=programs.NO_WINDOW,
                )
            except OSError as error:
                return receipts.unstarted_turn(files.describe(error), Clock().now())
            except ValueError as error:  # a NUL in the command
                return receipts.unstarted_turn(str(error), Clock().now())
            assert agent.stdout
            assert agent.stderr
            scrub = scrubber(os.environ)
            out = Pump(agent.stdout, log, scrub, _STDOUT_KEPT)
            err = Pump(agent.stderr, log, scrub, _STDERR_KEPT)
            began = time.monotonic()
            in_time = self._wait(agent)
            seconds = round(time.monotonic() - began)
            for pump in (out, err):
                pump.join(1)

        turn = receipts.parse_turn(out.tail(), scrub(err.tail()), agent.poll() or 0, Clock().now())
        if not in_time:
            turn = midwake.timed_out(turn, job.budget)
        return replace(turn, seconds=seconds, error=scrub(turn.error))

    def _wait(self, agent: "subprocess.Popen[bytes]") -> bool:
        """Whether the agent ended by itself."""
        identity = processes.identify(agent.pid)
        self._record = replace(self._record, processes=(*self._record.processes, identity))
        with suppress(OSError):  # the mark finds it too
            self._save()
        with suppress(subprocess.TimeoutExpired):
            agent.wait(midwake.kill_after(self._job.timeout))
        in_time = agent.returncode is not None
        # Even after an orderly exit: a child left behind would work on beside the next attempt.
        processes.end_marked([identity], MARK, self._files.mark)
        return in_time
