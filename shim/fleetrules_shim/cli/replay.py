"""`replay`: one recorded wake planned again, or all of them since a time."""

import os
from argparse import ArgumentParser, Namespace
from collections import Counter
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from fleetrules import Action, AffectedIssue, Backtest, ChangedWake, Difference, Plan, Recording
from fleetrules.difference import change_in_words, decision_lines, extra_spend_in_words
from fleetrules.formats import log_lines
from fleetrules.formats.text import counted, format_time
from fleetrules.operator.backtest import backtest, compare
from fleetrules_shim.adapters.state import recordings
from fleetrules_shim.cli import plan
from fleetrules_shim.cli.common import open_config, parse_since, print_json
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.cli.terminal import Screen, text, with_progress_bar
from fleetrules_shim.system.clock import Clock

_CAVEAT = (
    "Every wake is judged on its own recorded inputs: a start that differs neither takes nor frees"
    " a lane or money in the wakes after it."
)
_MAX_IN_GROUP = 12
_WOULD_START, _WOULD_WAIT = "Would have started", "Would have waited"
_OTHER_WAIT = "Would have stood otherwise"


def replay_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--json")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument(
        "wake", nargs="?", metavar="WAKE", help="last, a UTC time, or a recording's file"
    )
    add_flags(which, "--since")
    add_flags(parser, "--set", "--rules")


def replay(options: Namespace) -> int:
    return _replay_one(options) if options.since is None else _replay_since(options)


def _replay_one(options: Namespace) -> int:
    change, path = plan.what_if_from_flags(options), Path(options.wake)
    if options.wake == "last" or not os.path.isfile(path):
        path = recordings.find(open_config(options).state, options.wake)
    recording = recordings.read(path)
    _, planned, difference = compare(recording, change)
    if options.json:
        extra: dict[str, object] = {"same": not difference, "outcomes": recording.outcomes}
        extra |= plan.difference_as_json(difference)
        print_json(planned, recording=str(path), **extra)
    else:
        _show_replay(path, recording, planned, difference, plan.flags_given(options))
    return 0


def _replay_since(options: Namespace) -> int:
    change, local = plan.what_if_from_flags(options), open_config(options)
    start = parse_since(options.since, Clock().now())
    recorded = recordings.since(local.state, start)
    found = backtest(with_progress_bar(recorded), change)
    if options.json:
        print_json(
            since=start,
            note=_CAVEAT,
            wakes=found.wakes,
            extra_spend=found.extra_spend,
            settings_changed=found.settings_changed,
            outranked=found.outranked,
            would_stop=found.would_stop,
            issues=found.issues,
            skipped=found.skipped,
            changed=[_changed_wake_as_json(wake) for wake in found.changed],
        )
    else:
        _show_backtest(found, start, plan.flags_given(options))
    return 1 if found.skipped and not found.wakes else 0


def _changed_wake_as_json(wake: ChangedWake) -> dict[str, object]:
    """A changed wake with its actions only named, since whole ones would repeat each brief.

    `replay TIME --json` gives the whole actions of one wake.
    """

    def outlined(actions: tuple[Action, ...]) -> list[dict[str, object]]:
        return [{"id": a.id, "type": a.type, "rule": a.rule, "issue": a.issue} for a in actions]

    return vars(wake) | {"added": outlined(wake.added), "removed": outlined(wake.removed)}


def _show_replay(
    path: Path, recording: Recording, planned: Plan, difference: Difference, flags: str
) -> None:
    screen = Screen()
    screen.heading(f"The wake of {format_time(recording.board.taken_at)}, planned again")
    screen.command("recorded in", str(path))
    screen.line()
    if flags:
        plan.show_difference(difference, _title(flags))
        plan.show_outcome(planned)
        return
    plan.show_plan(planned)
    counts = Counter(outcome.state for outcome in recording.outcomes)
    done, failed, skipped = counts["done"], counts["failed"], counts["skipped"]
    screen.line(text(f"Then: {done} steps done, {failed} failed, {skipped} skipped."))
    for outcome in recording.outcomes:
        if outcome.failed:
            screen.line(text(log_lines.failed(outcome.failed), "red"), indent=2)
    if difference:
        plan.show_difference(difference, _title(flags))
    else:
        screen.line(text("Today's code decides the same.", "green"))


def _title(flags: str) -> str:
    return f"With {flags}" if flags else "With today's code"


def _show_backtest(found: Backtest, since: datetime, flags: str) -> None:
    screen, period = Screen(), f"since {format_time(since)}"
    for unknown in found.skipped:
        screen.command("skipped", str(unknown))
    if not found.wakes:
        screen.heading(f"No wake {period} {'can be read' if found.skipped else 'is recorded'}.")
        return
    title, wakes = _title(flags), counted(found.wakes, "wake")
    has_settings = plan.show_settings(found, title)
    title = "With that" if has_settings else title
    if not found.changed:
        what = "no decision" if found.would_stop or has_settings else "nothing"
        screen.heading(f"{title}, {what} changes in {wakes} {period}.")
    else:
        screen.heading(f"{title}, {len(found.changed):,} of {wakes} {period} would differ.")
        _show_changes(screen, found)
        screen.line()
        extra = found.extra_spend
        spent = extra_spend_in_words(extra) if extra else "no more and no less"
        screen.line(text("In all:", "bold"), text(f"{spent} to spend, each start counted once."))
        first = f"fleetrules replay {format_time(found.changed[0].time)}"
        label = "The first in full, with the same flags:" if flags else "The first in full:"
        screen.command(label, first)
    if stopped := ", ".join(f"#{issue}" for issue in found.would_stop):
        warning = (
            "That limit would have stopped turns before their end, and any delivery with them:"
        )
        screen.line(text(warning, "yellow"), text(stopped))
    screen.line(text(_CAVEAT, "dim"))


def _show_changes(screen: Screen, found: Backtest) -> None:
    for heading in (_WOULD_START, _WOULD_WAIT, _OTHER_WAIT):
        if group := [issue for issue in found.issues if _heading_for(issue) == heading]:
            screen.section(f"{heading} ({len(group)}):")
            for issue in group[:_MAX_IN_GROUP]:
                _show_issue(screen, issue)
            screen.left_out(group, _MAX_IN_GROUP)
    each_wake = (Difference(w.added, w.removed, (), Decimal(0), w.edits) for w in found.changed)
    if steps := decision_lines(each_wake, str):
        screen.line()
        plan.show_lines("Steps that differ:", steps)


def _heading_for(issue: AffectedIssue) -> str | None:
    """The heading that an issue is listed under; None if only its actions differ."""
    before, after = (verdict and verdict.reason for verdict in (issue.before, issue.after))
    if before != after and "dispatch" in (before, after):
        return _WOULD_START if after == "dispatch" else _WOULD_WAIT
    old, new = (verdict and verdict.position for verdict in (issue.before, issue.after))
    return None if (before, old) == (after, new) else _OTHER_WAIT


def _show_issue(screen: Screen, issue: AffectedIssue) -> None:
    screen.line(text(f"#{issue.issue}", "cyan"), text(issue.title, limit=60), indent=2)
    change = change_in_words(issue.before, issue.after)
    screen.line(text(format_time(issue.time), "dim"), text(change), indent=6)
    notes = [f"differs in {counted(issue.wakes, 'wake')}"]
    if issue.started_later:
        notes.append(f"it started at {format_time(issue.started_later)} anyway")
    if issue.extra_spend:
        notes.append(extra_spend_in_words(issue.extra_spend))
    screen.line(text("; ".join(notes), "dim"), indent=6)
