"""What changes between two plans."""

from dataclasses import dataclass
from decimal import Decimal

from fleetrules.model.actions import Action
from fleetrules.model.plans import Plan, Verdict


@dataclass(frozen=True)
class Change:
    """One issue's verdict in each plan; None where that plan has none."""

    issue: int
    before: Verdict | None
    after: Verdict | None


@dataclass(frozen=True)
class Difference:
    """It is false when both plans decide the same. Wording alone is no difference."""

    added: tuple[Action, ...]
    removed: tuple[Action, ...]
    verdicts: tuple[Change, ...]
    extra_spend: Decimal

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.verdicts or self.extra_spend)


def diff(before: Plan, after: Plan) -> Difference:
    """The actions that come and go, and the issues whose reason or place in the queue changes."""
    old_ids, new_ids = ({action.id for action in plan.actions} for plan in (before, after))
    old, new = ({verdict.issue: verdict for verdict in plan.verdicts} for plan in (before, after))
    return Difference(
        added=tuple(action for action in after.actions if action.id not in old_ids),
        removed=tuple(action for action in before.actions if action.id not in new_ids),
        verdicts=tuple(
            Change(issue, old.get(issue), new.get(issue))
            for issue in sorted(old.keys() | new.keys())
            if _decision(old.get(issue)) != _decision(new.get(issue))
        ),
        extra_spend=after.max_spend - before.max_spend,
    )


def _decision(verdict: Verdict | None) -> tuple[str, int | None] | None:
    return (verdict.reason, verdict.position) if verdict else None
