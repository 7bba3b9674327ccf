"""A plan: its actions, a verdict for each issue, and the status."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated

from fleetrules.model.actions import Action, Dispatch, Post
from fleetrules.model.attempt import RepairCause, agent_and_model
from fleetrules.model.trouble import Failed

Reason = Annotated[str, "`dispatch`, or the code of a hold. A release may add codes."]
_UNUSABLE = "cannot use an input"


@dataclass(frozen=True, slots=True)
class Terms:
    """What a lane gets: USD, seconds, and an empty `model` for the agent's own choice."""

    agent: str
    model: str
    budget: Decimal
    timeout: int


@dataclass(frozen=True, slots=True)
class Verdict:
    """Why an issue starts or waits.

    `position` is its place in the queue, from 1, if only its turn keeps it waiting. `source` cites
    the setting that decided, with its value and where that came from. `by_label` likewise
    cites each setting that a label replaces for this issue.

    `terms` are what it would start on, or runs on. Where only time holds it, `not_before` is the
    earliest time at which that reason can be gone. `repair` has the causes, if its next turn would
    be a repair.
    """

    issue: int
    title: str
    rule: str
    reason: str  # a `Reason`
    evidence: str
    remedy: str | None = None
    source: str | None = None
    position: int | None = None
    by_label: tuple[str, ...] = ()
    terms: Terms | None = None
    not_before: datetime | None = None
    repair: tuple[RepairCause, ...] = ()


@dataclass(frozen=True)
class Status:
    """The counts, the money, the status line and the whole status comment."""

    in_progress: int
    blocked: int
    needs_operator: int
    cost_today: Decimal
    charged_today: Decimal
    daily_budget: Decimal
    line: str
    body: str


@dataclass(frozen=True)
class Plan:
    """Ordered actions, a verdict for each issue, the status, and the lines for the log.

    Any of `failures` fails the wake; `notes` do not. With `paused`, FLEET_PAUSE keeps any wake from
    carrying it out. For `diff`, `settings` names each that is not at its default, with its value
    (None is unknown), and `outranked` tells of each that the rules give in vain.
    """

    actions: tuple[Action, ...]
    verdicts: tuple[Verdict, ...]
    status: Status
    failures: tuple[Failed, ...] = ()
    notes: tuple[str, ...] = ()
    paused: bool = False
    settings: tuple[tuple[str, str], ...] | None = None
    outranked: tuple[str, ...] = ()

    FORMAT = 2

    def summary(self) -> str:
        """The decisions alone, as text to pin in a test. Its wording is a released format.

        It has a line for each issue in order of number, then for each comment and each failure.
        """
        starts = {dispatch.issue: _start_in_words(dispatch) for dispatch in self.dispatches}
        issues = (
            f"#{v.issue} {starts.get(v.issue) or f'waits: {v.reason}'}"
            for v in sorted(self.verdicts, key=lambda verdict: verdict.issue)
        )
        posts = sorted((a.issue, a.topic) for a in self.actions if isinstance(a, Post))
        comments = (f"comment on #{issue}: {topic}" for issue, topic in posts)
        # The place of an unknown is a path, with its line.
        reasons = sorted(_UNUSABLE if each.key else each.reason for each in self.failures)
        return "".join(
            f"{line}\n" for line in (*issues, *comments, *(f"fails: {r}" for r in reasons))
        )

    def verdict(self, issue: int) -> Verdict | None:
        """The verdict on one issue, or None if the board snapshot does not hold it."""
        return next((verdict for verdict in self.verdicts if verdict.issue == issue), None)

    @property
    def dispatches(self) -> tuple[Dispatch, ...]:
        """The lanes that this plan starts, in order."""
        return tuple(action for action in self.actions if isinstance(action, Dispatch))

    @property
    def max_spend(self) -> Decimal:
        """The sum of the budgets of the lanes that this plan starts."""
        return sum((dispatch.attempt.budget for dispatch in self.dispatches), Decimal(0))


def _start_in_words(start: Dispatch) -> str:
    attempt, agent = start.attempt, agent_and_model(start.attempt.agent, start.oversight.model)
    budget = max(f"{attempt.budget:.2f}", f"{attempt.budget.normalize():f}", key=len)
    return f"starts: {agent}, ${budget}, {timeout_in_words(attempt.timeout)}"


def timeout_in_words(seconds: int) -> str:
    return f"{seconds} s" if seconds % 60 else f"{seconds // 60} min"
