"""Recorded wakes, planned again: under other rules, or by a newer version."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

from fleetrules.difference import (
    Difference,
    Edit,
    SettingChange,
    diff,
    diff_versions,
    without_bookkeeping,
)
from fleetrules.model.actions import Action
from fleetrules.model.plans import Plan, Verdict
from fleetrules.model.trouble import Unknown
from fleetrules.rules.precedence import resolve
from fleetrules.snapshot import Recording, Snapshot

WhatIf = Callable[[Snapshot], Snapshot]
_LIMIT_BY_HOLD = {"no_free_lane": "max-lanes", "awaits_review": "max-open-pulls"}


@dataclass(frozen=True)
class ChangedWake:
    """A wake whose new plan differs for `issues`. Bookkeeping actions are left out."""

    time: datetime
    issues: tuple[int, ...]
    added: tuple[Action, ...]
    removed: tuple[Action, ...]
    edits: tuple[Edit, ...]


@dataclass(frozen=True)
class AffectedIssue:
    """An issue whose treatment differs in `wakes` wakes.

    `before` and `after` are its verdicts at `time`: the first of those wakes in which only one plan
    starts it, or else the first of all. If only the new plan starts it then, `started_later` is
    when the old plans did. `extra_spend` counts each attempt's budget once, however many wakes
    would start it. A start that only waits for a lane or a reviewer saves nothing.
    """

    issue: int
    title: str
    wakes: int
    time: datetime
    before: Verdict | None
    after: Verdict | None
    started_later: datetime | None
    extra_spend: Decimal


@dataclass(frozen=True)
class Backtest:
    """How many `wakes` were planned again, and what differs. `skipped` could not be read.

    `would_stop` are the issues with a measured turn that passed a tried budget or timeout.
    """

    wakes: int
    changed: tuple[ChangedWake, ...]
    issues: tuple[AffectedIssue, ...]
    extra_spend: Decimal
    skipped: tuple[Unknown, ...]
    would_stop: tuple[int, ...] = ()
    settings_changed: tuple[SettingChange, ...] = ()
    outranked: tuple[str, ...] = ()


def backtest(recordings: Iterable[Recording | Unknown], what_if: WhatIf | None = None) -> Backtest:
    """Plan each recording again, oldest first, with `what_if` applied to its inputs.

    Without `what_if` it checks an upgrade: this version's decisions against the recorded ones.
    Every wake is judged on its own recorded inputs; a changed one does not alter the next.
    """
    wakes, changed, skipped = 0, [], []
    histories: dict[int, _IssueHistory] = {}
    would_stop: set[int] = set()
    settings: dict[SettingChange, None] = {}
    outranked: dict[str, None] = {}
    for recording in recordings:
        if isinstance(recording, Unknown):
            skipped.append(recording)
            continue
        wakes += 1
        before, after, difference = compare(recording, what_if)
        found = without_bookkeeping(difference)
        settings |= dict.fromkeys(found.settings_changed)
        outranked |= dict.fromkeys(found.outranked)
        parts = (found.added, found.removed, found.verdicts, found.edits)
        affected = tuple(sorted({item.issue for part in parts for item in part}))
        if affected:
            time = recording.board.taken_at
            changed.append(ChangedWake(time, affected, found.added, found.removed, found.edits))
        _record_wake(histories, recording, before, after, affected, what_if)
        would_stop.update(_stopped_turns(recording, what_if) if what_if else ())
    summaries = (histories[number].summary(number) for number in sorted(histories))
    issues = tuple(filter(None, summaries))
    extra_spend = sum((issue.extra_spend for issue in issues), Decimal(0))
    more = tuple(sorted(would_stop)), tuple(settings), tuple(outranked)
    return Backtest(wakes, tuple(changed), issues, extra_spend, tuple(skipped), *more)


def _stopped_turns(seen: Snapshot, what_if: WhatIf) -> Iterator[int]:
    """The issues of the turns that this wake judged, and that a lower limit would have ended."""
    turns = [(r.attempt, r.turn) for r in seen.lanes.runs() if r.turn and not r.attempt.judged_at]
    if not turns:
        return
    policies = resolve(seen.rules), resolve(what_if(seen).rules)
    labels = {issue.number: issue.labels for issue in seen.board.issues}
    for attempt, turn in turns:
        real, tried = (each.for_labels(labels.get(attempt.issue, ())).settings for each in policies)
        too_dear = tried.lane_budget < min(real.lane_budget, turn.cost or 0)
        if too_dear or tried.lane_timeout < min(real.lane_timeout, turn.seconds):
            yield attempt.issue


def compare(recording: Recording, what_if: WhatIf | None) -> tuple[Plan, Plan, Difference]:
    """The plan before, the plan after, and their difference.

    This version makes both plans of a what-if, so that an upgrade is not blamed on the rules.
    """
    today = recording.plan()
    if what_if is None:
        return recording.planned, today, diff_versions(recording.planned, today)
    tried = what_if(recording).plan()
    return today, tried, diff(today, tried)


@dataclass
class _IssueHistory:
    """What the replayed wakes have shown of one issue so far.

    A start that never took place is planned again in every later wake. To count it once, the
    budgets are keyed by `latest`, the last attempt that did take place.
    """

    title: str = ""
    wakes: int = 0
    shown: tuple[datetime, Verdict | None, Verdict | None] | None = None
    started_later: datetime | None = None
    latest: str = ""
    budgets_before: dict[str, Decimal] = field(default_factory=dict)
    budgets_after: dict[str, Decimal] = field(default_factory=dict)

    def note_difference(
        self, time: datetime, before: Verdict | None, after: Verdict | None
    ) -> None:
        self.wakes += 1
        if self.shown is None or (_starts(before) != _starts(after) and not self._shown_gain()):
            self.shown = time, before, after

    def note_start(self, time: datetime) -> None:
        if self._shown_gain() > 0:
            self.started_later = self.started_later or time

    def summary(self, number: int) -> AffectedIssue | None:
        if self.shown is None:
            return None
        extra = sum(self.budgets_after.values(), Decimal(0)) - sum(self.budgets_before.values())
        return AffectedIssue(number, self.title, self.wakes, *self.shown, self.started_later, extra)

    def _shown_gain(self) -> int:
        """1 if the wake that is shown gains a start, and -1 if it loses one."""
        return _starts(self.shown[2]) - _starts(self.shown[1]) if self.shown else 0


def _record_wake(
    histories: dict[int, _IssueHistory],
    seen: Snapshot,
    before: Plan,
    after: Plan,
    affected: Iterable[int],
    what_if: WhatIf | None,
) -> None:
    time, titles = seen.board.taken_at, {issue.number: issue.title for issue in seen.board.issues}
    old, new = ({verdict.issue: verdict for verdict in plan.verdicts} for plan in (before, after))

    def history_of(number: int) -> _IssueHistory:
        history = histories.setdefault(number, _IssueHistory())
        history.title = titles.get(number, history.title)
        return history

    for attempt in seen.lanes.attempts:
        if attempt.tried:
            history = history_of(attempt.issue)
            history.latest = max(history.latest, attempt.key)  # one issue's keys sort by time
    for number in affected:
        history_of(number).note_difference(time, old.get(number), new.get(number))
    for dispatch in before.dispatches:
        history = history_of(dispatch.issue)
        history.note_start(time)
        history.budgets_before.setdefault(history.latest, dispatch.attempt.budget)
        if what_if and _only_waits(new.get(dispatch.issue), what_if(seen)):
            history.budgets_after.setdefault(history.latest, dispatch.attempt.budget)
    for dispatch in after.dispatches:
        history = history_of(dispatch.issue)
        history.budgets_after.setdefault(history.latest, dispatch.attempt.budget)


def _only_waits(verdict: Verdict | None, tried: Snapshot) -> bool:
    """Whether the issue will start once there is room, so that its money is spent all the same."""
    limit = _LIMIT_BY_HOLD.get(verdict.reason) if verdict else None
    return limit is not None and resolve(tried.rules).value(limit) != 0


def _starts(verdict: Verdict | None) -> bool:
    return verdict is not None and verdict.reason == "dispatch"
