"""Runs one turn, at any site: set-up, the agent, metered and within its limits, and the tests."""

from __future__ import annotations

import os
import shlex
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, tzinfo
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import IO
from zoneinfo import ZoneInfo

from psutil import Process

from fleetrules.agents import invocation
from fleetrules.agents.bill import Usage
from fleetrules.agents.environment import LANE_TOKEN
from fleetrules.agents.limits import EndedBy, Stopwatch, is_preset, limit_passed
from fleetrules.agents.meter import Lookups, Meter
from fleetrules.agents.reader import uncoloured
from fleetrules.formats.script_files import unstarted_turn
from fleetrules.formats.text import Scrub, one_line, scrubber
from fleetrules.model.attempt import LaneSpec, Progress, SuiteResult, Turn, Unpriced
from fleetrules_shim.lane.confined import Confined
from fleetrules_shim.lane.folder import worktrees
from fleetrules_shim.lane.folder.worktrees import Stamps
from fleetrules_shim.lane.supervisor.journal import Journals
from fleetrules_shim.lane.supervisor.output import Output, Sink
from fleetrules_shim.lane.supervisor.records import MARK
from fleetrules_shim.system import files, programs
from fleetrules_shim.system.clock import Clock
from fleetrules_shim.system.git import Git
from fleetrules_shim.system.processes import Family
from fleetrules_shim.system.sandbox import Places

_FIRST_GIT_LOOK_SECONDS, _GIT_LOOK_SECONDS = 5, 15
_SPENDING_SECONDS, _ACTIVITY_SECONDS = 0.2, 2.0
_LOOK_SECONDS = 0.1
_SETUP_LINES_QUOTED = 2  # when it fails

Paths = Callable[[tuple[str, ...] | None], None]


def run_turn(
    spec: LaneSpec,
    log: Sink,
    environ: Mapping[str, str],
    on_progress: Callable[[Progress], None],
    *,
    cwd: str,
    stdin: str | None,
    mark: str,
    places: Places | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    not_its_work: Paths = lambda _: None,
    on_agent: Callable[[int], None] = lambda _: None,
) -> Turn:
    """Run one turn, at most once in a process. Afterwards nothing that it started is alive.

    `mark` is the attempt's own value of the variable `MARK`. Once `should_stop` says so, as after
    a signal, the turn is ended and returned as far as it got, with the cause `evicted`.
    `not_its_work` gets the paths that set-up and the tests have written so far (a folder ends in
    `/`), or None if git cannot tell. `on_agent` gets the agent's process id. After an OSError,
    `on_progress` is called again later. Without a `command`, only set-up and the tests run.
    """
    git = Git(environ, spec.git_timeout).for_base(spec.base)
    try:
        confined = Confined(spec, environ, git, places)
    except OSError as error:
        why = scrubber(environ)(f"it cannot be confined: {files.describe(error)}")
        return unstarted_turn(why, Clock().now())
    scrub = scrubber({**environ, LANE_TOKEN: confined.token})  # which may be from gh's keyring
    with closing(confined):
        run = _TurnRunner(spec, confined, git, Output(log, scrub), scrub, mark, should_stop)
        try:
            turn = run.set_up(not_its_work) or run.agent(cwd, stdin, on_progress, on_agent)
            if spec.oversight.tests and turn.ran and (turn.changed or turn.pushed):
                turn = replace(turn, tests=run.tests(not_its_work))
        finally:
            run.end()
        denied, refused = (tuple(map(scrub, each)) for each in (turn.denied, confined.refused()))
    turn = replace(turn, error=scrub(turn.error), model=scrub(turn.model), denied=denied)
    return replace(turn, refused=refused, unpriced=_scrubbed(turn.unpriced, scrub))


def _scrubbed(unpriced: Unpriced | None, scrub: Scrub) -> Unpriced | None:
    return unpriced and replace(unpriced, model=scrub(unpriced.model))


class _TurnRunner:
    def __init__(
        self,
        spec: LaneSpec,
        confined: Confined,
        git: Git,
        output: Output,
        scrub: Scrub,
        mark: str,
        should_stop: Callable[[], bool],
    ) -> None:
        self._spec, self._should_stop = spec, should_stop
        self._worktree, self._git, self._confined = Path(spec.worktree), git, confined
        self._output, self._scrub = output, scrub
        self._family = Family(MARK, mark)
        self._stopwatch = Stopwatch(time.monotonic())
        self._running = False
        self._servers: list[Process] = []
        self._written: tuple[str, ...] | None = ()
        self._before_the_agent: Stamps | None = None

    def set_up(self, not_its_work: Paths) -> Turn | None:
        """Run `setup-command`. Returns None to go on, or the turn if it ends here.

        A server that set-up leaves running stays, to serve the agent and the tests.
        """
        spec = self._spec
        if not spec.oversight.setup:
            not_its_work(())
            return None
        before = self._stamps()
        try:
            process = self._start(spec.oversight.setup, spec.worktree)
        except OSError as error:
            return _failed_setup(files.describe(error))
        out, err = self._last_lines(process.stdout), self._last_lines(process.stderr)
        self._wait_for(process, until=spec.timeout)
        code, stopped = process.returncode, self._should_stop()
        if code != 0 or stopped:
            self.end()
        self._written = _written(before, self._stamps())
        not_its_work(self._written)
        self._servers = self._family.members() if spec.oversight.tests else []
        if stopped:
            return _evicted(unstarted_turn("", Clock().now()))
        if code is None:
            return _failed_setup(f"set-up did not end within {spec.timeout} s")
        return _failed_setup(" ".join(err) or " ".join(out) or f"exit {code}") if code else None

    def agent(
        self,
        cwd: str,
        stdin: str | None,
        on_progress: Callable[[Progress], None],
        on_agent: Callable[[int], None],
    ) -> Turn:
        spec, git, worktree = self._spec, self._git, self._worktree
        counts_pushes = spec.oversight.counts_pushes
        if not spec.command:
            return Turn("done", 0, Clock().now())
        worktree_watch, first_tip = _WorktreeWatch(git, worktree), worktrees.own_tip(git, worktree)
        self._before_the_agent = worktree_watch.before and worktree_watch.before[1]
        head = worktrees.head_on_origin(git, worktree, spec.branch) if counts_pushes else None
        is_worktree = partial(_is_same_folder, worktree)
        lookups = Lookups(price, zone_named, Clock().now, is_worktree, self._scrub)
        followed = invocation.followed(spec)
        meter = Meter(spec.oversight, spec.budget, lookups, followed)
        folder = self._confined.journal_folder(followed, cwd) if followed else Path(cwd)
        journals = Journals(folder, followed.journal.pattern if followed else "", meter)
        try:
            command = spec.command
            if is_preset(spec.oversight):
                command = worktrees.with_git_folders(git, worktree, command)
            if self._should_stop():
                raise InterruptedError("told to stop before the agent started")
            agent = self._start(command, cwd, stdin, self._confined.operators_path)
        except OSError as error:
            turn = unstarted_turn(files.describe(error), Clock().now())
            return _evicted(turn) if self._should_stop() else turn
        on_agent(agent.pid)

        reporter = _Reporter(meter, worktree_watch, self._confined, self._scrub, on_progress)
        limit, seconds = self._follow(agent, meter, journals, reporter)
        stopped = not limit and self._should_stop()
        reporter.report()  # whoever stops us may not wait for the agent's end
        self.end(spare=self._servers)
        journals.read_on(last_time=True)
        reporter.report()  # again, since git's look at the worktree can be slow
        with suppress(subprocess.TimeoutExpired):
            agent.wait(1)
        code, ended_at = 1 if agent.returncode is None else agent.returncode, Clock().now()
        turn = meter.finish(code, ended_at, limit, changed=worktree_watch.finish())
        pushed = worktrees.was_pushed(git, worktree, spec.branch, head)
        committed = turn.changed and worktrees.own_tip(git, worktree) != first_tip
        turn = replace(turn, seconds=seconds, pushed=pushed, committed=committed)
        return _evicted(turn) if stopped else turn

    def tests(self, not_its_work: Paths) -> SuiteResult | None:
        """Run `test-command`, with its output in the log. Returns None if told to stop."""
        if self._should_stop():
            return None
        spec, git, worktree = self._spec, self._git, self._worktree
        before, commit = self._stamps(), git.commit_of(worktree, "HEAD")
        is_whole = not _written(self._before_the_agent, worktrees.stamps(git, worktree))
        on_origin = worktrees.head_on_origin(git, worktree, spec.branch)
        self._output.say(f"running the tests: {shlex.join(spec.oversight.tests)}")
        failure = self._run_tests()
        self.end()
        self._output.say(f"the tests {f'failed: {failure}' if failure else 'passed'}")
        # Only new paths: a file that the agent changed stays its work, even if they rewrote it.
        if self._written is not None and before is not None:
            new = (name for name in self._stamps() or () if name not in before)
            not_its_work((*self._written, *new))
        heads = (on_origin, commit) if failure else (commit if is_whole else None,)
        return None if self._should_stop() else SuiteResult(not failure, (*filter(None, heads),))

    def _run_tests(self) -> str:
        """Returns how they failed, or nothing."""
        spec, (program, *arguments) = self._spec, self._spec.oversight.tests
        try:
            program = programs.anchored(program, self._worktree, self._confined.environ)
            process = self._start((program, *arguments), spec.worktree)
        except OSError as error:
            return files.describe(error)
        for pipe in filter(None, (process.stdout, process.stderr)):
            self._output.follow(pipe, lambda _: None)
        self._wait_for(process, until=self._seconds() + spec.timeout)
        if process.returncode is None:
            return f"they were ended after {spec.timeout} s, or with the lane"
        return f"exit {process.returncode}" if process.returncode else ""

    def _stamps(self) -> Stamps | None:
        return worktrees.stamps(self._git, self._worktree, "--ignored=matching")

    def end(self, spare: Sequence[Process] = ()) -> None:
        """End all processes, even after an orderly exit, or one would work on in the worktree."""
        if not self._running:
            return
        self._running = bool(spare)
        self._family.end(spare)
        self._output.drain()

    def _last_lines(self, pipe: IO[bytes] | None) -> deque[str]:
        """Follow a pipe, keeping its last lines to explain a failed set-up."""
        assert pipe
        lines: deque[str] = deque(maxlen=_SETUP_LINES_QUOTED)

        def keep(line: str) -> None:
            if (line := self._scrub(line)).strip():
                lines.append(one_line(uncoloured(line[-8000:]), 140))

        self._output.follow(pipe, keep)
        return lines

    def _follow(
        self, agent: subprocess.Popen[bytes], meter: Meter, journals: Journals, reporter: _Reporter
    ) -> tuple[EndedBy | None, int]:
        """Follow the agent until it ends or must stop. Returns the limit passed, and seconds."""
        assert agent.stdout
        assert agent.stderr
        spec = self._spec
        stdout = self._output.follow(agent.stdout, reporter.read)
        stdout.reads_overwritten = True  # a running cost may never end its line
        self._output.follow(agent.stderr, meter.read_error)
        began = heard_at = working_at = self._seconds()
        heard, limit = 0, None
        while not limit and self._goes_on(agent):
            now = self._stopwatch.seconds
            journals.read_on()
            if (size := stdout.size + journals.size) > heard:
                heard, heard_at = size, now
            working_at = working_at if meter.has_ended else now
            reporter.report_if_due(now)
            limit = limit_passed(
                spec.oversight,
                spec.timeout,
                seconds=now,
                silence=now - heard_at,
                over_budget=meter.over_budget,
                since_report=now - working_at if meter.has_ended else None,
                spends_on=meter.spends_on,
            )
        return limit, round(self._stopwatch.seconds - began)

    def _start(
        self, words: Sequence[str], cwd: str, stdin: str | None = None, path: str = ""
    ) -> subprocess.Popen[bytes]:
        command = self._confined.command(words, cwd, path)
        try:
            with Path(stdin or os.devnull).open("rb") as source:
                process = self._family.start(command, cwd, self._confined.environ, source)
        except ValueError as error:  # a NUL in the command
            raise OSError(str(error)) from error
        self._running = True
        return process

    def _wait_for(self, process: subprocess.Popen[bytes], *, until: float) -> None:
        while self._goes_on(process) and self._stopwatch.seconds < until:
            pass

    def _goes_on(self, process: subprocess.Popen[bytes]) -> bool:
        """Wait a moment, passing on any output. Returns whether the process is to go on."""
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


# Progress


class _WorktreeWatch:
    """Watches whether the worktree changes from now on. A thread looks, since git may be slow."""

    def __init__(self, git: Git, worktree: Path) -> None:
        self._git, self._worktree = git, worktree
        self.before = worktrees.fingerprint(git, worktree)
        self._over = threading.Event()
        self.seen_to_change = False
        threading.Thread(target=self._look_now_and_then, daemon=True).start()

    def finish(self) -> bool:
        """Stop watching, and return whether the worktree differs; true if git cannot say."""
        self._over.set()
        after = worktrees.fingerprint(self._git, self._worktree)
        return self.before is None or self.before != after

    def _look_now_and_then(self) -> None:
        pause = _FIRST_GIT_LOOK_SECONDS
        while not self.seen_to_change and not self._over.wait(pause):
            now = worktrees.fingerprint(self._git, self._worktree)
            self.seen_to_change = None not in (self.before, now) and now != self.before
            pause = _GIT_LOOK_SECONDS


class _Reporter:
    """Tells the site what a turn has done so far: soon when it spends, else now and then."""

    def __init__(
        self,
        meter: Meter,
        worktree: _WorktreeWatch,
        confined: Confined,
        scrub: Scrub,
        tell: Callable[[Progress], None],
    ) -> None:
        self._confined = confined
        self._meter, self._worktree, self._scrub, self._tell = meter, worktree, scrub, tell
        self._told, self._tried_at = Progress(), -_ACTIVITY_SECONDS
        self._active_at: datetime | None = None
        self._active = False

    def read(self, line: str) -> None:
        """Give the meter a line as it came, since hiding a secret could spoil a figure in it."""
        self._active |= bool(self._meter.read(line))

    def report_if_due(self, seconds: float) -> None:
        waited = seconds - self._tried_at
        if waited < _SPENDING_SECONDS:
            return
        progress, told = self._progress(), self._told
        spent = (progress.cost, progress.tokens) != (told.cost, told.tokens)
        if spent or (progress != told and waited >= _ACTIVITY_SECONDS):
            self._tried_at = seconds
            self._send(progress)

    def report(self) -> None:
        if (progress := self._progress()) != self._told:
            self._send(progress)

    def _progress(self) -> Progress:
        if self._active:
            self._active, self._active_at = False, Clock().now()
        seen = self._meter.progress
        # Marked as shortened, which it may be, so that the start of a secret is hidden too.
        activity = self._scrub(f"{seen.activity}…").removesuffix("…")
        return replace(
            seen,
            activity=activity,
            model=self._scrub(seen.model),
            unpriced=_scrubbed(seen.unpriced, self._scrub),
            active_at=self._active_at,
            changed=self._worktree.seen_to_change,
            refused=tuple(map(self._scrub, self._confined.refused())),
        )

    def _send(self, progress: Progress) -> None:
        with suppress(OSError):
            self._tell(progress)
            self._told = progress


def _written(before: Stamps | None, after: Stamps | None) -> tuple[str, ...] | None:
    """The paths that are new or changed; None if either look failed."""
    if before is None or after is None:
        return None
    return tuple(name for name in after if name not in before or before[name] != after[name])


# What the meter looks up


def _is_same_folder(ours: Path, theirs: str) -> bool:
    return Path(theirs).is_absolute() and files.same_path(ours, Path(theirs))


def zone_named(name: str) -> tzinfo | None:
    """The time zone with this name; without a name ours, which the agent shares."""
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(name) if name else datetime.now().astimezone().tzinfo
    return None


def price(model: str, usage: Usage) -> Decimal | None:
    """What these tokens cost, by the table that `genai-prices` ships. Nothing is fetched.

    `model` may be `provider/name`. None for a model that the table does not know.
    """
    import genai_prices  # slow and large, and most agents report their own cost

    tokens = genai_prices.Usage(
        input_tokens=usage.input + usage.cache_read + usage.cache_write,  # theirs includes both
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    provider, slash, name = model.partition("/")
    at_provider = [(name, provider)] if slash else []
    for reference, provider_id in (*at_provider, (model.rpartition("/")[2], None)):
        with suppress(LookupError, ValueError):
            return genai_prices.calc_price(tokens, reference, provider_id=provider_id).total_price
    return None
