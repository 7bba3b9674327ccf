"""What changes between two plans."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from fleetrules.model.actions import Action, Archive, Dispatch, Mark, Post, Record
from fleetrules.model.plans import Plan, Verdict

# `diff` ignores an action's place in its plan, and its nested values except for a lane's terms.
_NOT_COMPARED = ("id", "rule", "needs", "attempt", "marker", "oversight")
_TERMS_OF_A_LANE = ("budget", "timeout", "agent", "model", "site", "branch")

# The fields that `diff_versions` compares. The others are wording, or one version's way of working.
_DECISIVE = (*_TERMS_OF_A_LANE, "command", "setup", "confinement", "amount", "day")


@dataclass(frozen=True)
class Change:
    """One issue's verdict in each plan; None where that plan has none."""

    issue: int
    before: Verdict | None
    after: Verdict | None


@dataclass(frozen=True)
class Edit:
    """Both plans have the action with the id `action`, and its `field` differs. Values are text."""

    action: str
    issue: int
    field: str
    before: str
    after: str


@dataclass(frozen=True)
class Difference:
    """What differs between two plans. False if they do the same, however verdicts are worded."""

    added: tuple[Action, ...]
    removed: tuple[Action, ...]
    verdicts: tuple[Change, ...]
    extra_spend: Decimal
    edits: tuple[Edit, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.verdicts or self.extra_spend or self.edits)


def diff(before: Plan, after: Plan) -> Difference:
    """The actions that come, go or change, and the issues whose reason or place changes."""
    was, now = ({action.id: action for action in plan.actions} for plan in (before, after))
    old, new = ({verdict.issue: verdict for verdict in plan.verdicts} for plan in (before, after))
    return Difference(
        added=tuple(action for action in after.actions if action.id not in was),
        removed=tuple(action for action in before.actions if action.id not in now),
        verdicts=tuple(
            Change(issue, old.get(issue), new.get(issue))
            for issue in sorted(old.keys() | new.keys())
            if _decision(old.get(issue)) != _decision(new.get(issue))
        ),
        extra_spend=after.max_spend - before.max_spend,
        edits=tuple(edit for id in now if id in was for edit in _edits(was[id], now[id])),
    )


def without_bookkeeping(difference: Difference) -> Difference:
    """Drop the actions that only update the state folder, except those that begin or end a halt."""

    def kept(actions: tuple[Action, ...]) -> tuple[Action, ...]:
        return tuple(
            action
            for action in actions
            if not isinstance(action, Record | Archive | Mark)
            or (isinstance(action, Mark) and action.marker.kind == "stop")
        )

    return replace(difference, added=kept(difference.added), removed=kept(difference.removed))


def diff_versions(recorded: Plan, today: Plan) -> Difference:
    """Compare the plans of two versions of fleetrules, ignoring bookkeeping and wording."""
    found = without_bookkeeping(diff(recorded, today))
    added, removed = list(found.added), list(found.removed)
    for action in found.added:
        if old := next((old for old in removed if _is_reworded(old, action)), None):
            added.remove(action)
            removed.remove(old)
    # A field that the earlier version did not have reads as empty.
    edits = (edit for edit in found.edits if edit.field in _DECISIVE and edit.before)
    return replace(found, added=tuple(added), removed=tuple(removed), edits=tuple(edits))


def _is_reworded(old: Action, new: Action) -> bool:
    """Whether two actions post the same comment under different subjects, and so different ids.

    Alarms and patches never match, because only the subject tells one from another.
    """
    return (
        isinstance(old, Post)
        and isinstance(new, Post)
        and (old.issue, old.topic) == (new.issue, new.topic)
        and old.topic not in ("alarm", "resolve", "patch")
    )


def _decision(verdict: Verdict | None) -> tuple[str, int | None] | None:
    return (verdict.reason, verdict.position) if verdict else None


def _edits(before: Action, after: Action) -> Iterator[Edit]:
    old = _compared_fields(before)
    for name, value in _compared_fields(after).items():
        if old.get(name) != value:
            yield Edit(after.id, after.issue, name, _as_text(old.get(name)), _as_text(value))


def _compared_fields(action: Action) -> dict[str, object]:
    values = {name: value for name, value in vars(action).items() if name not in _NOT_COMPARED}
    if not isinstance(action, Dispatch):
        return values
    terms = {name: getattr(action.attempt, name) for name in _TERMS_OF_A_LANE}
    return terms | values | {k: v for k, v in vars(action.oversight).items() if k not in terms}


def _as_text(value: object) -> str:
    if isinstance(value, tuple):
        return shlex.join(map(str, value))
    return "" if value is None else str(value)
