"""One simulated machine: the real wake and the real loop, on ports that live in memory.

The wake is stepped one request at a time, so the world can run another machine, or kill this one,
between any two.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime

from returns.result import Failure, Success

from fleetrules import Attempt, Budget, Cost, Lane, Lanes, Rules, Turn, Unknown, Worktree, wake
from fleetrules.model.attempt import Progress
from fleetrules.model.board import GitHubError
from fleetrules.model.markers import with_marker
from fleetrules.rules import rule_lines
from fleetrules.wake import requests, result
from fleetrules_shim import loop
from fleetrules_shim.ports import Ports

# Nothing else can change while these are answered, so a step goes on past them.
INSTANT = (
    requests.Print,
    requests.IsPaused,
    requests.ReadClock,
    requests.LoadState,
    requests.ReadArchive,
    requests.ExpectLanes,
)
INSTANT += (requests.ReadCosts, requests.ReadRules, requests.CheckSite, requests.InspectWorktree)
ENDING_AT_ONCE = ("crash", "free", "login", "outage", "limit", "setup")
ENDING_AT_ONCE += ("opens_and_crashes", "gives_up", "works_and_crashes")


@dataclass
class Run:
    """The truth about one lane that was started."""

    attempt: Attempt
    started_at: datetime
    alive: bool = True
    supervised: bool = True
    turn: Turn | None = None
    progress: Progress | None = None
    receipt: bool = False
    waiting: str = ""
    kind: str = ""  # how its turn ended: a key of the world's TURNS
    pull: int | None = None  # the one that it opened
    seen_by: dict = field(default_factory=dict)  # as each machine's wake last saw it, by name
    forgiven: bool = False  # the operator has asked to release its issue


class Machine:
    """It is its own board port, rule book, store, site, clock and log."""

    def __init__(self, name, world, rules_text):
        self.name, self.world, self.rules_text = name, world, rules_text
        self.attempts, self.markers, self.costs = {}, (), []
        self.history = []
        self.runs, self.failed_starts, self.excused = {}, [], set()
        self.faults = []  # each is used up by the next call that it fits
        self.paused, self.resolved_at = False, None
        self.ports = Ports(*[self] * len(Ports._fields))._replace(site_for=lambda _: self)
        self.lacks_agent, self.last_wake = False, None
        self.waking = None
        self.reads = []  # of the current wake: how many comments it saw, or None for a failure
        self.wakes = 0
        self._oldest_view = 0  # a read may lag, but not back into this machine's previous wake

    # The scheduler's side

    def step(self):
        if self.waking is None:
            self.begin()
            self.wakes += 1
            self.waking = wake.StateMachine(wake.wake())
        while request := self.waking.next_request():
            self.waking.tell(loop.answer(request, self.ports))
            if not isinstance(request, INSTANT):
                return
        if not self.paused:
            self.world.referee.on_wake_ending(self)
            seen = self.waking.result
            self.last_wake, _ = result.conclude(self.last_wake, self._failures, seen, self.now())
        self.waking = None

    def begin(self):
        self.reads, self._oldest_view = [], self.world.note_board()
        self.board_at_waking = self.world.past_boards[self._oldest_view]
        self.lagged, self._failures = False, []
        self.orphans = [run for run in self.runs.values() if run.alive and not run.supervised]
        self.judged = {key for key, attempt in self.attempts.items() if attempt.judged_at}

    def finish_wake(self):
        self.step()
        while self.waking:
            self.step()

    def kill(self):
        self.unlock()
        self.waking = None

    def _fault(self, kind):
        if kind in self.faults:
            self.faults.remove(kind)
            return True
        return False

    def _on_disk(self, effect):
        if self._fault("disk"):
            self.orphans = []  # this wake may be unable to end them
            return Failure("disk full")
        effect()
        return Success(None)

    # The board, and the rule book's `read`

    def read(self, issues=None, *, offline=None):
        if issues is None:
            rules = Rules(self.rules_text).with_setting("machine", self.name)
            rules = rules.with_setting("test-command", ["suite"])
            return rules.with_setting("board-issue", 1).with_setting("notify-command", ["ring"])
        for fault, cause in (("no_github", "outage"), ("gh_login", "login")):
            if self._fault(fault):
                self.reads.append(None)
                return Failure(GitHubError(cause, "simulated"))
        newest = self.world.note_board()
        lags = self._fault("lag")
        self.lagged |= lags
        self._oldest_view = (self._oldest_view + newest) // 2 if lags else newest
        view = self.world.past_boards[self._oldest_view]
        self.reads.append(sum(issue.comment_count for issue in view.issues.values()))
        return view.read(issues)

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
        self.world.referee.on_write(self, what)
        failure = Failure(GitHubError("outage", "simulated"))
        if self._fault("refused"):
            return failure
        self.world.note_board()
        written = land()
        return failure if self._fault("lost") else written

    def append(self, line):
        assert line not in self.rules_text, "a rule was appended twice"
        self.rules_text = rule_lines.append_rule(self.rules_text, line, "rules.md").unwrap().text
        return Success(None)

    def is_paused(self):
        return self.paused

    # The store

    def load(self):
        return Lanes(tuple(self.attempts.values()), markers=tuple(self.markers), host=self.name)

    def budget(self, days):
        return Budget(tuple(cost for cost in self.costs if cost.day in days))

    def save(self, attempt):
        self.excused.update([attempt.key] * attempt.excused)
        self.world.referee.on_save(self, self.attempts.get(attempt.key), attempt)
        return self._on_disk(lambda: self.attempts.update({attempt.key: attempt}))

    def archive(self, attempt):
        return self._on_disk(lambda: self.history.append(self.attempts.pop(attempt.key)))

    def archived(self, issues):
        return tuple(attempt for attempt in self.history if attempt.issue in issues)

    def book(self, day, amount):
        booked = self._on_disk(lambda: self.costs.append(Cost(day, amount)))
        self.world.referee.on_booking(self)
        return booked

    def mark(self, marker, *, present):
        markers = with_marker(self.markers, marker, present=present)
        return self._on_disk(lambda: setattr(self, "markers", markers))

    @property
    def needs(self):
        """What a person has been told."""
        noted = (*self.markers, *(self.last_wake.needs if self.last_wake else ()))
        return [need for need in noted if need.kind == "notice" and need.is_told]

    @property
    def is_failing(self):
        return any(need.is_told for need in self.last_wake.needs)

    def close_books(self, books):
        return Success(())

    # The site

    def sight(self, attempts):
        if attempts and self._fault("deaf_site"):
            self.orphans = []
            silence = Unknown("the site", "no answer", kind="outage")
            return tuple(requests.Sighting(Lane(attempt.key), silence) for attempt in attempts)
        return tuple(requests.Sighting(self._lane(attempt.key)) for attempt in attempts)

    def _lane(self, key):
        if (run := self.runs.get(key)) is None:
            return Lane(key)
        run.seen_by[self.name] = self.lane_of(key)
        return run.seen_by[self.name]

    def lane_of(self, key):
        run = self.runs[key]
        return Lane(
            key,
            run.receipt,
            alive=run.alive,
            supervised=run.supervised,
            started_at=run.started_at,
            turn=run.turn,
            progress=run.progress,
            waiting=run.waiting,
        )

    def worktree(self, attempt):
        return Worktree(f"{attempt.issue:040x}")

    def readiness(self, issues, wanted):
        missing = ("edda",) if self.lacks_agent else ()
        return requests.Readiness("/lanes", "/state", "/checkout", missing_programs=missing)

    def expect(self, attempts):
        pass

    def prepare(self, dispatch, *, classic):
        if self._fault("fetch"):
            self.failed_starts.append(dispatch.issue)
            return Failure("git fetch failed")
        return Success(())

    def launch(self, dispatch, now):
        attempt = dispatch.attempt
        if attempt.key not in self.runs:
            self.world.referee.on_launch(self, attempt, now)
            self.runs[attempt.key] = run = Run(attempt, now)
            for kind in ENDING_AT_ONCE:
                if run.alive and self._fault(kind):
                    self.world.end_turn(self, run, kind)
            run.waiting = "quota" if run.alive and self._fault("no_room") else ""
        if self._fault("lost"):
            return Failure("the site's reply was lost")
        return Success(self.runs[attempt.key].started_at)

    def cancel(self, attempt):
        return Failure("it has started") if attempt.key in self.runs else Success(None)

    def wait(self, attempts, seconds):
        self.sleep(seconds)

    def end(self, attempt, why):
        def end():
            if run.waiting:
                unplaced = {"ran": False, "changed": False, "cause": "unplaced"}
                run.turn = Turn("not_started", 1, self.now(), **unplaced)
            run.alive, run.receipt, run.waiting = False, True, ""

        run = self.runs[attempt.key]
        return self._on_disk(end)

    def forget(self, attempt):
        return Success(None)

    # The pool

    def members(self):
        others = (machine for machine in self.world.machines if machine is not self)
        return self.world.pool and requests.Members(self.world.pool, (*map(self._look_at, others),))

    def _look_at(self, member):
        seen = {key: member.lane_of(key) for key in member.runs}
        for key, lane in seen.items():
            member.runs[key].seen_by[self.name] = lane
        return replace(member.load(), seen=tuple(seen.values()))

    def lock(self):
        self.world.pool_holder = self.world.pool_holder or self
        return self.world.pool_holder is self

    def unlock(self):
        if self.world.pool_holder is self:
            self.world.pool_holder = None

    # The notifier, the clock and the log

    def notify(self, text, issue):
        self.world.referee.on_notice(self, text, issue or 1)
        return Success(None)

    def now(self):
        return self.world.time

    def sleep(self, seconds):
        self.world.pass_time(seconds)

    def out(self, line):
        pass

    note = out

    def failed(self, failure):
        self._failures.append(failure)
