"""Runs one turn, at any site: set-up, then the agent, metered and within its limits."""

import os
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.agents import limits, transcript
from fleetrules.agents.environment import lane_environment
from fleetrules.agents.meter import Meter
from fleetrules.formats.quoting import one_line, scrubber
from fleetrules.formats.receipts import unstarted_turn
from fleetrules.model.turn import Progress, Turn
from fleetrules_shim.adapters.supervisor import changes, prices
from fleetrules_shim.adapters.supervisor.output import Log, Output
from fleetrules_shim.adapters.supervisor.progress import Reporter
from fleetrules_shim.adapters.supervisor.records import MARK, Job
from fleetrules_shim.adapters.system import files, programs
from fleetrules_shim.adapters.system.clock import Clock
from fleetrules_shim.adapters.system.family import Family
from fleetrules_shim.adapters.system.git import Git

_LOOK_SECONDS = 0.1
_LAST_WORDS = 2  # lines of a failed set-up


def run_turn(
    job: Job,
    log: Log,
    environ: Mapping[str, str],
    on_progress: Callable[[Progress], None],
    *,
    mark: str,
    should_stop: Callable[[], bool] = lambda: False,
    on_setup: Callable[[tuple[str, ...] | None], None] = lambda _: None,
    on_agent: Callable[[int], None] = lambda _: None,
) -> Turn:
    """Call it once in a process. When it returns, nothing that the turn started is alive.

    `mark` is the attempt's own value of the variable `MARK`. Once `should_stop` says so, as after
    a signal, the turn is ended and returned as far as it got, with the cause `evicted`.
    `on_setup` gets the paths that set-up wrote (a folder ends in `/`), or None if git cannot tell;
    `on_agent` gets the agent's process id. After an OSError, `on_progress` is called again later.
    """
    run = _Run(job, log, environ, mark, should_stop)
    try:
        turn = run.set_up(on_setup) or run.agent(on_progress, on_agent)
    finally:
        run.end()
    scrub = scrubber(environ)
    return replace(
        turn, error=scrub(turn.error), model=scrub(turn.model), denied=(*map(scrub, turn.denied),)
    )


class _Run:
    def __init__(
        self,
        job: Job,
        log: Log,
        environ: Mapping[str, str],
        mark: str,
        should_stop: Callable[[], bool],
    ) -> None:
        self._job, self._should_stop = job, should_stop
        self._worktree, self._git = Path(job.worktree), Git(environ, job.git_timeout)
        self._environ = lane_environment(environ, job.oversight.variables)
        self._scrub = scrubber(environ)
        self._output = Output(log, self._scrub)
        self._family = Family(MARK, mark)
        self._stopwatch = limits.Stopwatch(time.monotonic())
        self._running = False

    def set_up(self, on_setup: Callable[[tuple[str, ...] | None], None]) -> Turn | None:
        """The turn, if it ends here. A server that set-up leaves running serves the agent."""
        job = self._job
        if not job.oversight.setup:
            on_setup(())
            return None
        before = changes.stamps(self._git, self._worktree)
        started = self._start(job.oversight.setup, job.worktree, None)
        if not is_successful(started):
            return _failed_setup(started.failure())
        process = started.unwrap()
        assert process.stdout
        assert process.stderr
        out, err = _LastWords(), _LastWords()
        self._output.follow(process.stdout, lambda line: out.add(self._scrub(line)))
        self._output.follow(process.stderr, lambda line: err.add(self._scrub(line)))
        while self._goes_on(process) and self._stopwatch.seconds < job.timeout:
            pass
        code, stopped = process.returncode, self._should_stop()
        if code != 0 or stopped:
            self.end()
        on_setup(changes.written(before, changes.stamps(self._git, self._worktree)))
        if stopped:
            return _evicted(unstarted_turn("", Clock().now()))
        if code is None:
            return _failed_setup(f"set-up did not end within {job.timeout} s")
        return _failed_setup(str(err) or str(out) or f"exit {code}") if code else None

    def agent(
        self, on_progress: Callable[[Progress], None], on_agent: Callable[[int], None]
    ) -> Turn:
        job, git, worktree = self._job, self._git, self._worktree
        counts_pushes = job.oversight.counts_pushes
        worktree_watch = changes.WorktreeWatch(git, worktree)
        head = changes.head_on_origin(git, worktree, job.branch) if counts_pushes else None
        command: Result[list[str], str] = Success(list(job.command))
        if limits.is_preset(job.oversight):
            command = changes.with_git_folders(git, worktree, job.command)
        if self._should_stop():
            return _evicted(unstarted_turn("", Clock().now()))
        meter = Meter(job.oversight, job.budget, prices.price)
        started = command.bind(lambda words: self._start(words, job.cwd, job.stdin))
        if not is_successful(started):
            return unstarted_turn(started.failure(), Clock().now())
        on_agent(started.unwrap().pid)

        reporter = Reporter(meter, worktree_watch, self._scrub, on_progress)
        turn = self._meter(started.unwrap(), meter, reporter)
        return replace(
            turn,
            changed=worktree_watch.finish(),
            pushed=changes.was_pushed(git, worktree, job.branch, head),
        )

    def end(self) -> None:
        """Even after an orderly exit: a child left behind would work on beside the next attempt."""
        if not self._running:
            return
        self._running = False
        self._family.end()
        self._output.drain()

    def _meter(self, agent: "subprocess.Popen[bytes]", meter: Meter, reporter: Reporter) -> Turn:
        assert agent.stdout
        assert agent.stderr
        job = self._job
        stdout = self._output.follow(agent.stdout, reporter.read)
        self._output.follow(agent.stderr, meter.read_error)
        began = heard_at = self._seconds()
        heard, limit = 0, None
        while not limit and self._goes_on(agent):
            now = self._stopwatch.seconds
            if stdout.size > heard:
                heard, heard_at = stdout.size, now
            reporter.report_if_due(now)
            limit = limits.passed(
                job.oversight,
                job.timeout,
                seconds=now,
                silence=now - heard_at,
                over_budget=meter.over_budget,
            )
        stopped, seconds = not limit and self._should_stop(), round(self._stopwatch.seconds - began)
        reporter.report()  # whoever stops us may not wait for the agent's end
        self.end()
        with suppress(subprocess.TimeoutExpired):
            agent.wait(1)
        own_code = 1 if agent.returncode is None else agent.returncode
        code = limits.EXIT_CODES[limit] if limit else own_code
        turn = replace(meter.finish(code, Clock().now(), limit), seconds=seconds)
        reporter.report(turn)
        return _evicted(turn) if stopped else turn

    def _start(
        self, words: Sequence[str], cwd: str, stdin: str | None
    ) -> Result["subprocess.Popen[bytes]", str]:
        command = programs.command_for(words, self._environ)
        if not is_successful(command):
            return Failure(command.failure().detail)
        try:
            with Path(stdin or os.devnull).open("rb") as source:
                process = self._family.start(command.unwrap(), cwd, self._environ, source)
        except OSError as error:
            return Failure(files.describe(error))
        except ValueError as error:  # a NUL in the command
            return Failure(str(error))
        self._running = True
        return Success(process)

    def _goes_on(self, process: "subprocess.Popen[bytes]") -> bool:
        """Waits a moment, dealing with any output."""
        if self._output.open:
            self._output.pass_on(_LOOK_SECONDS)
        else:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_LOOK_SECONDS)
        self._seconds()
        self._family.collect_orphans()
        return process.poll() is None and not self._should_stop()

    def _seconds(self) -> float:
        return self._stopwatch.advance(time.monotonic())


class _LastWords:
    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=_LAST_WORDS)

    def add(self, line: str) -> None:
        if line.strip():
            self._lines.append(one_line(transcript.uncoloured(line[-8000:]), 140))

    def __str__(self) -> str:
        return " ".join(self._lines)


def _failed_setup(why: str) -> Turn:
    return replace(unstarted_turn(why, Clock().now()), cause="setup")


def _evicted(turn: Turn) -> Turn:
    return replace(
        turn,
        outcome="stopped",
        exit_code=turn.exit_code or 1,
        cause="evicted",
        cut_short=turn.ran,
        error="the supervisor was told to stop",
    )
