"""The four inputs together, and ways to try an idea on them. Each way returns a new snapshot."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from fleetrules import planner
from fleetrules.formats import protocol
from fleetrules.model import board as board_values
from fleetrules.model.board import Board, Issue
from fleetrules.model.budget import Budget
from fleetrules.model.lanes import Lanes
from fleetrules.model.plans import Plan
from fleetrules.model.rules import Rules


@dataclass(frozen=True)
class Snapshot:
    """All that a plan depends on."""

    rules: Rules
    board: Board
    lanes: Lanes = field(default_factory=Lanes)
    budget: Budget = field(default_factory=Budget)

    def plan(self) -> Plan:
        return planner.plan(self.rules, self.board, self.lanes, self.budget)

    def with_setting(self, name: str, value: object) -> Self:
        """A bad name or value shows in the plan's `failures`, as it would in a wake."""
        return replace(self, rules=self.rules.with_setting(name, value))

    def with_label(self, issue: int, label: str) -> Self:
        return self._changing(issue, lambda old: board_values.with_label(old, label, present=True))

    def without_label(self, issue: int, label: str) -> Self:
        return self._changing(issue, lambda old: board_values.with_label(old, label, present=False))

    def with_claim_released(self, issue: int) -> Self:
        """Every claim on the issue struck through, and our attempts on it cleared."""
        attempts = (
            replace(a, cleared=True) if a.issue == issue else a for a in self.lanes.attempts
        )
        lanes = replace(self.lanes, attempts=tuple(attempts))
        return replace(self._changing(issue, _without_claims), lanes=lanes)

    def as_machine(self, name: str) -> Self:
        """The same board and rules, seen by an idle machine that has spent nothing today."""
        return replace(self.with_setting("machine", name), lanes=Lanes(), budget=Budget())

    def _changing(self, number: int, change: Callable[[Issue], Issue]) -> Self:
        if all(issue.number != number for issue in self.board.issues):
            raise LookupError(f"#{number} is not in this snapshot; name it when you gather")
        issues = (change(i) if i.number == number else i for i in self.board.issues)
        return replace(self, board=replace(self.board, issues=tuple(issues)))


def _without_claims(issue: Issue) -> Issue:
    lines = (line for comment in issue.comments for line in protocol.read_comment(comment))
    claims = (line for line in lines if line.kind == "claim")
    for comment_id, body in protocol.releases(claims, "a trial"):
        issue = board_values.with_comment_body(issue, comment_id, body)
    return issue
