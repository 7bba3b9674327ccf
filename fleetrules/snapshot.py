"""A plan's four inputs as one value, with methods that return a changed copy to try an idea on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple, Self

from returns.pipeline import is_successful

from fleetrules import planner
from fleetrules.formats import protocol
from fleetrules.model.actions import Action, Outcome
from fleetrules.model.board import Board, Issue, with_comment_body, with_label
from fleetrules.model.checked import Checked
from fleetrules.model.lanes import Budget, Lanes
from fleetrules.model.plans import Plan
from fleetrules.model.rules import Rules
from fleetrules.rules import precedence
from fleetrules.rules.settings import TABLE
from fleetrules.state import State


class Setting(NamedTuple):
    """A setting's effective value, and where it was set: a file and line, a variable, `default`."""

    value: Any
    source: str


@dataclass(frozen=True)
class Snapshot(Checked):
    """All that a plan depends on."""

    rules: Rules
    board: Board
    lanes: Lanes = field(default_factory=Lanes)
    budget: Budget = field(default_factory=Budget)

    FORMAT = 2

    def plan(self) -> Plan:
        return planner.plan(self.rules, self.board, self.lanes, self.budget)

    def settings(self) -> dict[str, Setting]:
        """Every setting by its name in a rule; then those for a label, such as `agent[docs]`."""
        policy = precedence.resolve(self.rules)
        names = (*TABLE, *(setting.assignment.name for setting in policy.by_label))
        return {name: Setting(policy.value(name), policy.source(name)) for name in names}

    def with_setting(self, name: str, value: object) -> Self:
        """A copy with one setting overridden. A bad name or value raises ValueError."""
        rules = self.rules.with_setting(name, value)
        if not is_successful(parsed := precedence.parse_assignment(rules.assignments[-1])):
            raise ValueError(parsed.failure().reason)
        return replace(self, rules=rules)

    def with_rules(self, text: str, brief: str | None = None) -> Self:
        """A copy in which `rules.md` holds `text`, and `brief.md` holds `brief` or is absent.

        Settings that outrank the file stay. Whatever would fail a wake raises ValueError.
        """
        if problems := precedence.resolve(Rules(text, brief=brief)).unknowns:
            raise ValueError("; ".join(map(str, problems)))
        old = self.rules
        kept = (u for u in old.unknowns if not u.place.startswith((old.path, old.brief_path)))
        return replace(self, rules=replace(old, text=text, brief=brief, unknowns=tuple(kept)))

    def with_label(self, issue: int, label: str) -> Self:
        return self._with_issue_changed(issue, lambda old: with_label(old, label, present=True))

    def without_label(self, issue: int, label: str) -> Self:
        return self._with_issue_changed(issue, lambda old: with_label(old, label, present=False))

    def with_claim_released(self, issue: int) -> Self:
        """A copy with every claim on the issue struck through, and our attempts on it cleared."""
        attempts = (
            replace(a, cleared=True) if a.issue == issue else a for a in self.lanes.attempts
        )
        lanes = replace(self.lanes, attempts=tuple(attempts))
        return replace(self._with_issue_changed(issue, _without_claims), lanes=lanes)

    def at(self, time: datetime) -> Self:
        """The same snapshot at another time, as if nothing else had happened."""
        board = replace(self.board, taken_at=time)
        github_time = self.board.github_time and time - self.board.clock_skew
        return replace(self, board=replace(board, github_time=github_time))

    def as_machine(self, name: str) -> Self:
        """The same board and rules, seen by an idle machine that has spent nothing today."""
        rules = replace(self.with_setting("machine", name).rules, paused=False)
        return replace(self, rules=rules, lanes=Lanes(), budget=Budget())

    def _with_issue_changed(self, number: int, change: Callable[[Issue], Issue]) -> Self:
        if all(issue.number != number for issue in self.board.issues):
            raise LookupError(f"#{number} is not in this snapshot; name it when you gather")
        issues = (change(i) if i.number == number else i for i in self.board.issues)
        return replace(self, board=replace(self.board, issues=tuple(issues)))


@dataclass(frozen=True, kw_only=True)
class Recording(Snapshot):
    """A wake's snapshot with what the wake did. Whatever reads a snapshot also reads a recording.

    `outcomes` are those of the planned actions, then those of the follow-up's.
    """

    planned: Plan
    follow_up: tuple[Action, ...]
    outcomes: tuple[Outcome, ...]
    status_line: str


def state_of(snapshot: Snapshot) -> State:
    return State(snapshot.rules, snapshot.board, snapshot.lanes, snapshot.budget)


def _without_claims(issue: Issue) -> Issue:
    lines = (line for comment in issue.comments for line in protocol.read_comment(comment))
    claims = (line for line in lines if line.kind == "claim")
    for comment_id, body in protocol.struck_comments(claims, "a trial"):
        issue = with_comment_body(issue, comment_id, body)
    return issue
