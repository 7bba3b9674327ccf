"""A plan: its actions, a verdict for each issue, and the status."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from fleetrules.model.actions import Action, Dispatch
from fleetrules.model.trouble import Failed

Reason = Annotated[str, "`dispatch`, or the code of a hold. A release may add codes."]


@dataclass(frozen=True, slots=True)
class Verdict:
    """Why an issue starts or waits.

    `position` is its place in the queue, from 1, if only its turn keeps it waiting. `source` cites
    the setting that decided, with its value and where that came from. `by_label` likewise
    cites each setting that a label replaces for this issue.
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

    Any of `failures` fails the wake; `notes` do not.
    """

    actions: tuple[Action, ...]
    verdicts: tuple[Verdict, ...]
    status: Status
    failures: tuple[Failed, ...] = ()
    notes: tuple[str, ...] = ()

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
