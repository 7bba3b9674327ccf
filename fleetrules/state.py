"""The four inputs of a plan, as they will stand once the actions decided so far have run.

A state changes only by applying an action. Each duty therefore sees what earlier duties decided:
the slot that a reap has freed, the label that was just put on, the cost that was just booked.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import wraps
from typing import Any, TypeVar

from fleetrules.board.survey import Survey
from fleetrules.formats.protocol import Line
from fleetrules.model import actions
from fleetrules.model.actions import Action, Outcome
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board, Comment, with_comment_body, with_label
from fleetrules.model.lanes import Budget, Cost, Lane, Lanes, Run
from fleetrules.model.markers import Marker, Resume, identity, with_marker
from fleetrules.model.rules import Rules
from fleetrules.model.trouble import Unknown
from fleetrules.rules import rule_lines
from fleetrules.rules.precedence import Policy, resolve
from fleetrules.rules.settings import Settings

_MAX_COMMENTS_PER_WAKE = 40  # twelve such wakes stay within GitHub's limit of 500 an hour
MAX_CLOCK_SKEW = timedelta(minutes=10)
Value = TypeVar("Value")
Marked = TypeVar("Marked", bound=Marker)


def derived(compute: Callable[["State"], Value]) -> Callable[["State"], Value]:
    """Cache a function of a state until the next action is applied to that state."""

    @wraps(compute)
    def remembered(state: "State") -> Value:
        if compute not in state._derived:
            state._derived[compute] = compute(state)
        known: Value = state._derived[compute]
        return known

    return remembered


class State:
    def __init__(self, rules: Rules, board: Board, lanes: Lanes, budget: Budget) -> None:
        self._rules, self._policy = rules, resolve(rules)
        self._board, self._survey = board, Survey(board, self._policy.settings)
        self._lanes, self._budget = lanes, budget
        self._seen = {lane.attempt: lane for lane in lanes.seen}
        self._markers = lanes.markers
        self._attempts: dict[int, list[Attempt]] = {}
        for attempt in sorted(lanes.attempts, key=lambda a: (a.issue, a.claimed_at)):
            self._attempts.setdefault(attempt.issue, []).append(attempt)
        self._starting: set[str] = set()
        self._ended: set[int] = set()
        self._comments = 0
        self._derived: dict[object, Any] = {}

    @property
    def rules(self) -> Rules:
        return self._rules

    @property
    def policy(self) -> Policy:
        return self._policy

    @property
    def settings(self) -> Settings:
        return self._policy.settings

    @property
    def survey(self) -> Survey:
        return self._survey

    @property
    def budget(self) -> Budget:
        return self._budget

    @property
    @derived
    def board(self) -> Board:
        return replace(self._board, issues=tuple(self._survey.issues.values()))

    @property
    @derived
    def lanes(self) -> Lanes:
        seen, markers = tuple(self._seen.values()), tuple(sorted(self._markers, key=identity))
        return replace(self._lanes, attempts=tuple(self.attempts()), seen=seen, markers=markers)

    @property
    def now(self) -> datetime:
        return self._board.taken_at

    @property
    def clock_is_sound(self) -> bool:
        return clock_is_sound(self._board)

    @property
    @derived
    def unknowns(self) -> list[Unknown]:
        found = {*self._policy.unknowns, *self._lanes.unknowns, *self._budget.unknowns}
        if not self.clock_is_sound:
            found.add(_wrong_clock(self._board))
        return sorted(found, key=lambda u: (u.place, u.reason, u.issue or 0))

    @property
    @derived
    def open_alarms(self) -> Collection[str]:
        return self._survey.open_alarms().keys()

    @property
    @derived
    def starting(self) -> list[Attempt]:
        """The attempts that this wake starts."""
        return [attempt for attempt in self.attempts() if attempt.key in self._starting]

    @property
    def comments_left(self) -> int:
        return _MAX_COMMENTS_PER_WAKE - 1 - self._comments  # one is kept for the status

    def settings_for(self, issue: int) -> Settings:
        """The settings that an issue's labels give it."""
        return self._policy.for_labels(self._survey.issues[issue].labels).settings

    def has_just_ended(self, issue: int) -> bool:
        """Whether this wake ends an attempt on the issue that held its claim."""
        return issue in self._ended

    def attempts(self) -> list[Attempt]:
        return [attempt for history in self._attempts.values() for attempt in history]

    def attempts_on(self, issue: int) -> Sequence[Attempt]:
        """Our attempts on the issue, oldest first."""
        return self._attempts.get(issue, ())

    def run(self, attempt: Attempt) -> Run:
        return Run.of(attempt, self._seen.get(attempt.key))

    @derived
    def runs(self) -> list[Run]:
        return list(map(self.run, self.attempts()))

    def runs_in_pool(self) -> list[Run]:
        """Ours, and those of the pool's other checkouts that tell of an agent."""
        theirs = self._lanes.pool.turns if self._lanes.pool else ()
        return [*self.runs(), *(Run.of(attempt, ours=False) for attempt in theirs)]

    def resumed_in_pool(self, subject: str) -> list[datetime]:
        """When `resolve` ended a pause of this agent or model that another checkout had caused."""
        markers = (*self.marked(Resume), *(self._lanes.pool.resumed if self._lanes.pool else ()))
        return [marker.at for marker in markers if marker.text == subject]

    def lane(self, attempt: Attempt) -> Lane:
        """What was seen of an attempt's lane; an empty `Lane` if nothing was."""
        return self._seen.get(attempt.key) or Lane(attempt.key)

    def marked(self, kind: type[Marked]) -> list[Marked]:
        return sorted((each for each in self._markers if isinstance(each, kind)), key=identity)

    def live_claims(self, issue: int) -> list[Line]:
        return self._survey.lines(issue, "claim")

    def unrecorded_claims(self, issue: int) -> list[Line]:
        """Live claims under our name whose attempts are archived, lost or never ours."""
        recorded = [claim for a in self.attempts_on(issue) for claim in self.survey.claims_of(a)]
        return [c for c in self._survey.claims_under_our_name(issue) if c not in recorded]

    def live_claims_of(self, attempt: Attempt) -> list[Line]:
        return [line for line in self._survey.claims_of(attempt) if line.kind == "claim"]

    def unknown_for(self, issue: int | None) -> Unknown | None:
        """The first unknown about this issue's lane; with None, one that withholds all dispatch."""
        return next((unknown for unknown in self.unknowns if unknown.issue == issue), None)

    def apply(self, action: Action, outcome: Outcome | None = None) -> None:
        """Change the state as the action does. Without an outcome, assume that it succeeded."""
        self._derived.clear()
        result = outcome.state if outcome else "done"
        self._comments += isinstance(action, actions.Claim | actions.Post) and result != "skipped"
        # A label whose reply was lost may be on; a release must then take it off.
        adds_label = isinstance(action, actions.Label) and action.present
        if result == "done" or (adds_label and result == "failed"):
            self._change_board(action, outcome.comment_id if outcome else None)
            self._change_machine(action)

    def _change_board(self, action: Action, comment_id: int | None) -> None:
        if (issue := self._survey.issue_to_write_on(action.issue)) is None:
            if isinstance(action, actions.Label):
                self._label_pull(action)
            return
        match action:
            case actions.Claim() | actions.Post():
                known = [comment.id for comment in issue.comments]
                if (id := comment_id or max(known, default=0) + 1) not in known:
                    now = self._board.github_time or self._board.taken_at
                    new = Comment(id, action.body, self._board.viewer, "OWNER", now)
                    self._survey.update(replace(issue, comments=(*issue.comments, new)))
            case actions.Release():
                self._survey.update(with_comment_body(issue, action.comment_id, action.body))
            case actions.Label():
                self._survey.update(with_label(issue, action.name, present=action.present))

    def _label_pull(self, label: actions.Label) -> None:
        pulls = tuple(
            with_label(pull, label.name, present=label.present)
            if pull.name == f"#{label.issue}"
            else pull
            for pull in self._board.pull_requests
        )
        self._board = replace(self._board, pull_requests=pulls)
        self._survey.update_pulls(pulls)

    def _change_machine(self, action: Action) -> None:
        match action:
            case actions.Record(attempt=attempt):
                self._store_attempt(attempt)
            case actions.Dispatch(attempt=attempt):
                self._starting.add(attempt.key)
            case actions.EndLane(attempt=attempt):
                # Not `alive`: a lane holds its slot until its processes are seen to be gone.
                self._seen[attempt.key] = replace(self.lane(attempt), receipt=True)
            case actions.Archive(attempt=attempt):
                self._attempts[attempt.issue] = self._other_attempts(attempt)
            case actions.Book():
                costs = (*self._budget.costs, Cost(action.day, action.amount))
                self._budget = replace(self._budget, costs=costs)
            case actions.Mark():
                self._markers = with_marker(self._markers, action.marker, present=action.present)
            case actions.AppendRule():
                self._append_rule(action.line)

    def _store_attempt(self, attempt: Attempt) -> None:
        before = next((a for a in self.attempts_on(attempt.issue) if a.key == attempt.key), None)
        history = [*self._other_attempts(attempt), attempt]
        self._attempts[attempt.issue] = sorted(history, key=lambda a: a.claimed_at)
        if attempt.pending:  # only a start stores an attempt that has yet to run
            self._starting.add(attempt.key)
        ends = before and (before.stage, before.ending) != (attempt.stage, attempt.ending)
        if ends and attempt.stage == "ended" and attempt.ending != "unposted":
            self._ended.add(attempt.issue)

    def _other_attempts(self, attempt: Attempt) -> list[Attempt]:
        return [other for other in self.attempts_on(attempt.issue) if other.key != attempt.key]

    def _append_rule(self, line: str) -> None:
        rules, file = self._rules, self._policy.file
        if rules.text is None or file is None or line in file.manager_lines:
            return  # the line is there: a plan applies its new rules before its first duty
        appended = rule_lines.append_rule(rules.text, line, rules.path)
        self._rules = replace(rules, text=appended.map(lambda done: done.text).value_or(rules.text))
        self._policy = resolve(self._rules)


def true_time(state: State) -> datetime:
    """The time to store: our clock's, or GitHub's while ours is known to be wrong.

    A stored time outlasts a wrong clock, and back-off and archiving are counted from it.
    """
    if state.clock_is_sound:
        return state.now
    return state.now - state.board.clock_skew


def clock_is_sound(board: Board) -> bool:
    return abs(board.clock_skew) <= MAX_CLOCK_SKEW


def _wrong_clock(board: Board) -> Unknown:
    minutes = round(abs(board.clock_skew) / timedelta(minutes=1))
    side = "ahead of" if board.clock_skew > timedelta() else "behind"
    reason = f"it is {minutes} minutes {side} GitHub's; set it"
    return Unknown("this machine's clock", reason, kind="fault")
