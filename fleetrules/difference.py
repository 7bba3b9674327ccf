"""What changes between two plans."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

from fleetrules.formats.text import dollars, first_few, quote
from fleetrules.model.actions import (
    Action,
    Archive,
    Dispatch,
    Mark,
    Post,
    Record,
)
from fleetrules.model.markers import Stop
from fleetrules.model.plans import Plan, Verdict
from fleetrules.rules.settings import TABLE, show

# `diff` ignores an action's place in its plan, and its nested values except for a lane's terms.
_NOT_COMPARED = ("id", "rule", "needs", "attempt", "marker", "oversight")
_TERMS_OF_A_LANE = ("budget", "timeout", "agent", "model", "site", "branch")
_FOLLOW_THE_AGENT = ("command", "reader", "variables", "stall_timeout", "setup")
_MAX_LINES, _LONGEST_VALUE = 6, 60

# The fields that `diff_versions` compares. The others are wording, or one version's way of working.
_DECISIVE = (*_TERMS_OF_A_LANE, "command", "setup", "confinement", "amount", "day")

Span = Callable[[str], str]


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
        span = partial(quote, limit=200)
        lines = setting_lines(self.settings_changed, self.outranked, span)
        lines += first_few(decision_lines([self], span), _MAX_LINES) or [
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


def without_bookkeeping(difference: Difference) -> Difference:
    """Drop the actions that only update the state folder, except those that begin or end a halt."""

    def kept(actions: tuple[Action, ...]) -> tuple[Action, ...]:
        return tuple(
            action
            for action in actions
            if not isinstance(action, Record | Archive | Mark)
            or (isinstance(action, Mark) and isinstance(action.marker, Stop))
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
    edits = (edit for edit in found.edits if edit.field in _DECISIVE)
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


# In words. `span` sets a value apart: in a code span for Markdown, or as it is for a terminal.


def setting_lines(
    changes: Iterable[SettingChange], outranked: Iterable[str], span: Span
) -> list[str]:
    """Every setting that changes, since any may matter, and the first that are given in vain."""
    in_vain = [span(sentence) for sentence in outranked]
    return [*(_setting_in_words(each, span) for each in changes), *first_few(in_vain, _MAX_LINES)]


def _setting_in_words(change: SettingChange, span: Span) -> str:
    """Both values, or what comes and goes in a list that is too long to be shown whole."""
    old, new = set(change.before.split(", ")), set(change.after.split(", "))
    moves = {"gains": sorted(map(span, new - old)), "loses": sorted(map(span, old - new))}
    told = [f"{verb} {', '.join(first_few(items, 10))}" for verb, items in moves.items() if items]
    if told and max(len(change.before), len(change.after)) > _LONGEST_VALUE:
        return f"{span(change.name)} {' and '.join(told)}"
    return f"{span(change.name)}: {span(change.before)} → {span(change.after)}"


def decision_lines(differences: Iterable[Difference], span: Span) -> list[str]:
    """A line for each kind of change, with the issues that have it."""
    issues: dict[str, dict[str, None]] = {}
    for issue, words in (
        each for difference in differences for each in _decisions(difference, span)
    ):
        issues.setdefault(words, {})[f"#{issue}"] = None
    lines = []
    for words, names in issues.items():
        # In a code span, or a comment with these lines would leave a link on each issue.
        shown = first_few(list(names), _MAX_LINES)
        named = [span(" ".join(shown[:_MAX_LINES])), *shown[_MAX_LINES:]]
        lines.append(f"{' '.join(named)}: {words}")
    return lines


def _decisions(difference: Difference, span: Span) -> Iterator[tuple[int, str]]:
    for change in difference.verdicts:
        yield change.issue, change_in_words(change.before, change.after)
    visible = without_bookkeeping(difference)
    for word, actions in (("now", visible.added), ("no longer", visible.removed)):
        starts = {action.issue for action in actions if isinstance(action, Dispatch)}
        for action in actions:
            if isinstance(action, Post):
                yield action.issue, f"{word} {span(f'comment: {action.topic}')}"
            elif action.issue not in starts:  # the verdict shows a start, with its claim and labels
                yield action.issue, f"{word} {span(action.type)}"
    for edit in difference.edits:
        terms = [
            e for e in difference.edits if e.issue == edit.issue and e.field in _TERMS_OF_A_LANE
        ]
        if edit in terms or edit.field == "confinement":
            yield edit.issue, f"{edit.field} {span(edit.before)} → {span(edit.after)}"
        elif not _repeats(edit, terms):
            yield edit.issue, f"{edit.field} changes"


def _repeats(edit: Edit, terms: list[Edit]) -> bool:
    """Whether an edit only follows from a lane's new terms, as its command does from its budget."""
    if edit.field in _FOLLOW_THE_AGENT and any(term.field in ("agent", "model") for term in terms):
        return True
    old, new = edit.before.split(), edit.after.split()
    if not terms or len(old) != len(new):
        return False
    return all(
        was == now or any(was.replace(term.before, term.after) == now for term in terms)
        for was, now in zip(old, new, strict=True)
    )


def change_in_words(before: Verdict | None, after: Verdict | None) -> str:
    was, now = (
        "not considered" if not v else "starts" if v.reason == "dispatch" else f"waits ({v.reason})"
        for v in (before, after)
    )
    return "another place in the queue" if was == now else f"{was} → {now}"


def extra_spend_in_words(extra: Decimal) -> str:
    return f"up to {dollars(abs(extra))} {'more' if extra > 0 else 'less'}"
