"""Many wakes planned again, told by issue and not by wake."""

import sys
from collections.abc import Iterable
from datetime import datetime
from typing import TypeVar

from rich.progress import track

from fleetrules import AffectedIssue, Backtest
from fleetrules.formats.text import format_time
from fleetrules_shim.cli.views import differences
from fleetrules_shim.cli.views.screen import Screen, console, text

CAVEAT = (
    "Every wake is judged on its own recorded inputs: a start that differs neither takes nor frees"
    " a lane or money in the wakes after it."
)
_MAX_IN_GROUP = 12
_WOULD_START, _WOULD_WAIT = "Would have started", "Would have waited"
_OTHER_WAIT = "Would have stood otherwise"
Item = TypeVar("Item")


def with_progress_bar(wakes: Iterable[Item]) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return wakes
    return track(wakes, "Planning each wake again", console=console(sys.stderr), transient=True)


def show(found: Backtest, since: datetime, flags: str) -> None:
    screen, period = Screen(), f"since {format_time(since)}"
    for unknown in found.skipped:
        screen.command("skipped", str(unknown))
    if not found.wakes:
        screen.heading(f"No wake {period} {'can be read' if found.skipped else 'is recorded'}.")
        return
    title, wakes = differences.title_for(flags), _wakes(found.wakes)
    if not found.changed:
        screen.heading(f"{title}, nothing changes in {wakes} {period}.")
    else:
        screen.heading(f"{title}, {len(found.changed):,} of {wakes} {period} would differ.")
        _show_changes(screen, found)
        screen.line()
        extra = found.extra_spend
        spent = differences.more_or_less(extra) if extra else "no more and no less"
        screen.line(text("In all:", "bold"), text(f"{spent} to spend, each start counted once."))
        first = f"fleetrules replay {format_time(found.changed[0].time)}"
        screen.command(f"The first in full{', with the same flags' * bool(flags)}:", first)
    screen.line(text(CAVEAT, "dim"))


def _show_changes(screen: Screen, found: Backtest) -> None:
    for heading in (_WOULD_START, _WOULD_WAIT, _OTHER_WAIT):
        if group := [issue for issue in found.issues if _group_of(issue) == heading]:
            screen.line()
            screen.heading(f"{heading} ({len(group)}):")
            for issue in group[:_MAX_IN_GROUP]:
                _show_issue(screen, issue)
            if len(group) > _MAX_IN_GROUP:
                more = f"and {len(group) - _MAX_IN_GROUP} more; --json lists them all"
                screen.line(text(more, "dim"), indent=2)
    added = (action for wake in found.changed for action in wake.added)
    removed = (action for wake in found.changed for action in wake.removed)
    edits = (edit for wake in found.changed for edit in wake.edits)
    if rows := list(differences.action_rows(added, removed, edits)):
        screen.line()
        screen.heading("Steps that differ:")
        differences.show_rows(screen, rows)


def _group_of(issue: AffectedIssue) -> str | None:
    """None if only its actions differ."""
    before, after = (verdict and verdict.reason for verdict in (issue.before, issue.after))
    if before != after and "dispatch" in (before, after):
        return _WOULD_START if after == "dispatch" else _WOULD_WAIT
    stands_alike = differences.standing(issue.before) == differences.standing(issue.after)
    return None if stands_alike else _OTHER_WAIT


def _show_issue(screen: Screen, issue: AffectedIssue) -> None:
    screen.line(text(f"#{issue.issue}", "cyan"), text(issue.title, limit=60), indent=2)
    move = differences.move(issue.before, issue.after)
    screen.line(text(format_time(issue.time), "dim"), text(move), indent=6)
    notes = [f"differs in {_wakes(issue.wakes)}"]
    if issue.started_later:
        notes.append(f"it started at {format_time(issue.started_later)} anyway")
    if issue.extra_spend:
        notes.append(differences.more_or_less(issue.extra_spend))
    screen.line(text("; ".join(notes), "dim"), indent=6)


def _wakes(count: int) -> str:
    return f"{count:,} wake{'s' * (count != 1)}"
