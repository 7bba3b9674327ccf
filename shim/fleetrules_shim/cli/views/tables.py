"""Settings, lanes and the doctor's findings."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from fleetrules import Unknown
from fleetrules.formats.text import duration, measured
from fleetrules.operator.doctor import Finding
from fleetrules.operator.report import AttemptRow
from fleetrules.rules.precedence import Policy
from fleetrules.rules.settings import TABLE, show
from fleetrules_shim.cli.views.screen import Screen, aligned, text

_LEVEL_STYLES = {"ok": "green", "warn": "yellow", "fail": "red"}
_COMMANDS = ("fleetrules ", "gh ", "git ", "kubectl ", "chmod ")  # any other remedy is a sentence


def show_settings(policy: Policy) -> None:
    screen = Screen()
    for name in TABLE:
        given = name in policy.sources
        setting = text(f"{name} = {show(policy.value(name))}", "bold" if given else "")
        screen.line(setting, *([] if given else [text("(default)", "dim")]))
        if given:
            screen.command("from", policy.source(name), indent=4)
        for loser in (a for a in policy.overridden if a.name == name):
            screen.command(f"overrides {text(loser.value, limit=40)} from", loser.place, indent=4)
    for labelled in policy.by_label:
        written = labelled.assignment
        screen.line(text(f"{written.name} = {show(labelled.value)}", "bold"))
        screen.command("from", written.place, indent=4)
        for loser in (a for a in policy.overridden if a.name == written.name):
            screen.command(f"overrides {text(loser.value, limit=40)} from", loser.place, indent=4)
    screen.problems(policy.unknowns)
    screen.problems(policy.warnings, "warning:", "yellow")


def show_lanes(rows: Sequence[AttemptRow], now: datetime, problems: Iterable[Unknown]) -> None:
    screen = Screen()
    if rows:
        cells = [
            (
                row.lane,
                row.result,
                duration((now - row.started_at).total_seconds()),
                row.agent,
                measured(row.spent),
                row.title,
            )
            for row in rows
        ]
        head, *lines = aligned(("Lane", "State", ">Age", "Agent", ">Spent", "Title"), cells)
        screen.clipped(head)
        for row, line in zip(rows, lines, strict=True):
            screen.clipped(line)
            if row.reason:
                screen.line(text(row.reason), indent=2)
            elif row.activity:
                screen.clipped(text(_activity(row, now), "dim"), indent=2)
    else:
        screen.line(text("No lane runs on this machine."))
    screen.problems(problems)


def show_findings(findings: Sequence[Finding]) -> None:
    screen = Screen()
    for finding in sorted(findings, key=lambda finding: list(_LEVEL_STYLES).index(finding.level)):
        level = text(finding.level, _LEVEL_STYLES[finding.level])
        level.align("left", 4)
        screen.labelled(level, text(f"{finding.topic}:", "bold"), text(finding.message))
        if finding.remedy and finding.remedy.startswith(_COMMANDS):
            screen.command("remedy:", finding.remedy, indent=5)
        elif finding.remedy:
            screen.labelled("remedy:", text(finding.remedy, "cyan"), indent=5)
    failing = sum(finding.level == "fail" for finding in findings)
    screen.line()
    screen.heading(
        f"{failing} problem(s) would fail a wake." if failing else "Nothing here would fail a wake."
    )


def _activity(row: AttemptRow, now: datetime) -> str:
    if row.active_at is None:
        return row.activity
    silence = (now - row.active_at).total_seconds()
    return f"{'just now' if silence < 60 else f'{duration(silence)} ago'}: {row.activity}"
