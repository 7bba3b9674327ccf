"""What changes between two plans."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from fleetrules.formats.text import dollars, quote, quote_some
from fleetrules.model.actions import (
    Action,
    AppendRule,
    Archive,
    Dispatch,
    EndLane,
    Mark,
    Post,
    Record,
    Release,
)
from fleetrules.model.plans import Plan, Verdict
from fleetrules.rules.settings import TABLE, show

# `diff` ignores an action's place in its plan, and its nested values except for a lane's terms.
_NOT_COMPARED = ("id", "rule", "needs", "attempt", "marker", "oversight")
_TERMS_OF_A_LANE = ("budget", "timeout", "agent", "model", "site", "branch")
_FOLLOW_THE_AGENT = ("command", "reader", "variables", "stall_timeout", "setup")
_MAX_LINES, _LONGEST_VALUE = 6, 60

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
class SettingChange:
    """A setting's effective value in each plan, as a rule would write it."""

    name: str
    before: str
    after: str


@dataclass(frozen=True)
class Difference:
    """What differs between two plans. False if they do the same, whatever their settings are.

    `outranked` tells of each setting that the new rules give in vain. As text, it is a few lines of
    Markdown.
    """

    added: tuple[Action, ...]
    removed: tuple[Action, ...]
    verdicts: tuple[Change, ...]
    extra_spend: Decimal
    edits: tuple[Edit, ...] = ()
    settings_changed: tuple[SettingChange, ...] = ()
    outranked: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = list(map(_setting_in_words, self.settings_changed[:_MAX_LINES]))
        if rest := tuple(change.name for change in self.settings_changed[_MAX_LINES:]):
            lines.append(f"These change too: {quote_some(rest, len(TABLE))}")
        lines += _at_most([quote(sentence, 200) for sentence in self.outranked])
        lines += _at_most(list(_decisions(for_people(self)))) or [
            "No decision changes on this board."
        ]
        if self.extra_spend:
            lines.append(f"These starts may spend {extra_spend_in_words(self.extra_spend)}.")
        return "\n".join(f"- {line}" for line in lines)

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
        settings_changed=tuple(_settings_changed(before, after)),
        outranked=tuple(each for each in after.outranked if each not in before.outranked),
    )


def _settings_changed(before: Plan, after: Plan) -> Iterator[SettingChange]:
    if before.settings is None or after.settings is None:
        return
    old, new = dict(before.settings), dict(after.settings)
    for name in sorted(old.keys() | new.keys()):
        default = show(TABLE[name].default if name in TABLE else None)
        if old.get(name) != new.get(name):
            yield SettingChange(name, old.get(name, default), new.get(name, default))


def _setting_in_words(change: SettingChange) -> str:
    """Both values, or what comes and goes in a list that is too long to be shown whole."""
    old, new = change.before.split(", "), change.after.split(", ")
    moves = {"gains": set(new) - set(old), "loses": set(old) - set(new)}
    told = [f"{verb} {quote_some(tuple(sorted(items)))}" for verb, items in moves.items() if items]
    if told and max(len(change.before), len(change.after)) > _LONGEST_VALUE:
        return f"{quote(change.name)} {' and '.join(told)}"
    return f"{quote(change.name)}: {quote(change.before)} → {quote(change.after)}"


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


def for_people(difference: Difference) -> Difference:
    """Without bookkeeping, and without the edits that only repeat a lane's new terms."""
    terms: dict[int, list[Edit]] = {}
    for edit in difference.edits:
        if edit.field in _TERMS_OF_A_LANE:
            terms.setdefault(edit.issue, []).append(edit)
    edits = (edit for edit in difference.edits if not _repeats(edit, terms.get(edit.issue, [])))
    return replace(without_bookkeeping(difference), edits=tuple(edits))


def _repeats(edit: Edit, terms: list[Edit]) -> bool:
    if edit in terms or not terms:
        return False
    if edit.field in _FOLLOW_THE_AGENT and any(term.field in ("agent", "model") for term in terms):
        return True
    old, new = edit.before.split(), edit.after.split()
    return len(old) == len(new) and all(
        was == now or any(was.replace(term.before, term.after) == now for term in terms)
        for was, now in zip(old, new, strict=True)
    )


def extra_spend_in_words(extra: Decimal) -> str:
    return f"up to {dollars(abs(extra))} {'more' if extra > 0 else 'less'}"


def _decisions(difference: Difference) -> Iterator[str]:
    """A line for each kind of change, with the issues that have it."""
    issues: dict[str, dict[int, None]] = {}

    def note(issue: int, words: str) -> None:
        issues.setdefault(words, {})[issue] = None

    for change in difference.verdicts:
        was, now = map(_in_words, (change.before, change.after))
        note(change.issue, "another place in the queue" if was == now else f"{was} → {now}")
    for word, actions in (("now", difference.added), ("no longer", difference.removed)):
        for action in actions:
            if isinstance(action, Post | Release | EndLane | AppendRule):
                what = f"comment: {action.topic}" if isinstance(action, Post) else action.type
                note(action.issue, f"{word} {quote(what)}")
    for edit in difference.edits:
        values = f" {quote(edit.before)} → {quote(edit.after)}"
        note(edit.issue, edit.field + (values if edit.field in _TERMS_OF_A_LANE else " changes"))
    for words, numbers in issues.items():
        # In a code span, or a comment with these lines would leave a link on each issue.
        more = f" and {len(numbers) - _MAX_LINES} more" if len(numbers) > _MAX_LINES else ""
        yield f"`{' '.join(f'#{n}' for n in list(numbers)[:_MAX_LINES])}`{more}: {words}"


def _in_words(verdict: Verdict | None) -> str:
    if verdict is None:
        return "not considered"
    return "starts" if verdict.reason == "dispatch" else f"waits ({verdict.reason})"


def _at_most(lines: list[str]) -> list[str]:
    more = len(lines) - _MAX_LINES
    return [*lines[:_MAX_LINES], f"and {more} more"] if more > 1 else lines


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
    found = replace(found, settings_changed=(), outranked=())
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
