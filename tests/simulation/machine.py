"""One simulated machine: the real wake, on ports that live in memory.

Every port call hands control back to the world, which may run another machine or kill this one.
"""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from greenlet import getcurrent, greenlet
from returns.result import Failure, Success

from fleetrules import Attempt, Board, Budget, Cost, Lane, Lanes, Rules, Turn, Worktree
from fleetrules.facts import watching
from fleetrules.formats import rule_lines
from fleetrules.model.board import GitHubError
from fleetrules_shim.ports import Ports
from fleetrules_shim.wake import cycle


class Killed(BaseException):
    pass


@dataclass
class Run:
    """The truth about one lane that was started."""

    attempt: Attempt
    started_at: datetime
    alive: bool = True
    turn: Turn | None = None
    receipt: bool = False
    turn_seen: bool = False


class Machine:
    """It is its own hub, rule book, store, site, clock and log."""

    def __init__(self, name, world, rules_text):
        self.name, self.world, self.rules_text = name, world, rules_text
        self.attempts, self.markers, self.costs = {}, set(), []
        self.runs, self.failed_starts = {}, []
        self.faults = []  # each is used up by the next call that it fits
        self.paused = False
        self.ports = Ports(self, self, self, self, self)
        self.waking = None
        self.reads = []  # of the current wake: how many comments there were, or None for a failure
        self.wakes = 0

    # The scheduler's side

    def step(self):
        if not self.waking:
            self.reads, self.waking = [], greenlet(self._wake)
        self.waking.switch()

    def finish_wake(self):
        self.step()
        while self.waking:
            self.waking.switch()

    def kill(self):
        if self.waking:
            self.waking.throw(Killed)

    def _wake(self):
        self.wakes += 1
        try:
            cycle.wake(self.ports, self)
        except Killed:
            return

    def _yield(self):
        if getcurrent() is self.waking:
            self.waking.parent.switch()

    def _fault(self, kind):
        if kind in self.faults:
            self.faults.remove(kind)
            return True
        return False

    @contextmanager
    def _effect(self):
        """A kill can come just before an effect, or just after it."""
        self._yield()
        if self._fault("disk"):
            raise OSError("disk full")
        yield
        self._yield()

    # BoardPort, and the rule book's `read`

    def read(self, issues=None, *, offline=None):
        if issues is None:
            return (
                Rules(self.rules_text)
                .with_setting("machine", self.name)
                .with_setting("board-issue", 1)
            )
        self._yield()
        for cause in ("outage", "login"):
            if self._fault(cause):
                self.reads.append(None)
                return Board(self.now(), error=GitHubError(cause, "simulated"))
        self.reads.append(self.world.referee.comments)
        return self.world.board.read(issues)

    def post(self, issue, body):
        def land():
            self.world.referee.on_post(self, issue, body)
            return self.world.board.post(issue, body)

        return self._write(land, "status" if body.startswith("in-progress") else body)

    def edit(self, comment_id, body):
        what = "status" if body.startswith("in-progress") else body
        return self._write(lambda: self.world.board.edit(comment_id, body), what)

    def label(self, issue, name, *, present):
        return self._write(lambda: self.world.board.label(issue, name, present=present), name)

    def _write(self, land, what):
        self._yield()
        self.world.referee.on_write(self, what)
        failure = Failure(GitHubError("outage", "simulated"))
        if self._fault("refused"):
            return failure
        written = land()
        self._yield()
        return failure if self._fault("lost") else written

    def append(self, line):
        with self._effect():
            assert line not in self.rules_text, "a rule was appended twice"
            self.rules_text = (
                rule_lines.append_rule(self.rules_text, line, "rules.md").unwrap().text
            )

    # Store

    def load(self):
        return Lanes(tuple(self.attempts.values()), markers=tuple(self.markers), host=self.name)

    def budget(self, days):
        return Budget(tuple(cost for cost in self.costs if cost.day in days))

    def save(self, attempt):
        with self._effect():
            self.attempts[attempt.key] = attempt

    def archive(self, attempt):
        with self._effect():
            del self.attempts[attempt.key]

    def book(self, day, amount):
        with self._effect():
            self.costs.append(Cost(day, amount))
            self.world.referee.on_booking(self)

    def mark(self, marker, *, present):
        with self._effect():
            (self.markers.add if present else self.markers.discard)(marker)

    # LaneSite

    def is_paused(self):
        return self.paused

    def observe(self, lanes):
        self._yield()
        seen = []
        for attempt in filter(watching.needs_lane, lanes.attempts):
            if run := self.runs.get(attempt.key):
                run.turn_seen = run.turn is not None
                worktree = Worktree(f"{attempt.issue:040x}")
                seen.append(
                    Lane(
                        attempt.key,
                        run.receipt,
                        False,
                        run.alive,
                        run.started_at,
                        run.turn,
                        worktree,
                    )
                )
        return replace(lanes, seen=tuple(seen))

    def with_worktree(self, lanes, attempt):
        return lanes

    def prepare(self, dispatch, *, classic):
        self._yield()
        if self._fault("fetch"):
            self.failed_starts.append(dispatch.issue)
            return Failure("git fetch failed")
        return Success(None)

    def launch(self, dispatch, now):
        self._yield()
        attempt = dispatch.attempt
        if attempt.key not in self.runs:
            self.world.referee.on_launch(self, attempt, now)
            self.runs[attempt.key] = run = Run(attempt, now)
            for kind in ("crash", "free"):
                if run.alive and self._fault(kind):
                    self.world.end_turn(self, run, kind)
        self._yield()
        return Success(self.runs[attempt.key].started_at)

    def cancel(self, attempt):
        return attempt.key not in self.runs

    def wait(self, attempts, seconds):
        self.sleep(seconds)

    def end(self, attempt, why):
        with self._effect():
            run = self.runs[attempt.key]
            run.alive, run.receipt = False, True

    def forget(self, attempt):
        self._yield()

    # Clock and log

    def now(self):
        return self.world.time

    def sleep(self, seconds):
        self.world.pass_time(seconds)
        self._yield()

    def out(self, line):
        pass

    note = failed = out
