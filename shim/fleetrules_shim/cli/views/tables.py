"""Settings, lanes, the report and the doctor's findings."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from fleetrules import Unknown
from fleetrules.checkup import Finding
from fleetrules.formats.text import dollars, duration, measured
from fleetrules.reports import AttemptRow, Report
from fleetrules.settings.precedence import Policy
from fleetrules.settings.table import TABLE, show
from fleetrules_shim.cli.views.screen import Screen, text

_LEVEL_STYLES = {"ok": "green", "warn": "yellow", "fail": "red"}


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
    _show_problems(screen, policy.unknowns)
    _show_problems(screen, policy.warnings, "warning:", "yellow")


def show_lanes(rows: Sequence[AttemptRow], now: datetime, problems: Iterable[Unknown]) -> None:
    screen = Screen()
    if rows:
        cells = (
            (
                row.lane,
                row.outcome,
                duration((now - row.started_at).total_seconds()),
                measured(row.cost),
                row.worktree,
            )
            for row in rows
        )
        screen.table(
            ("Lane", "State", ">Age", ">Cost", "Worktree"), (map(text, row) for row in cells)
        )
    else:
        screen.line(text("No lane runs on this machine."))
    _show_problems(screen, problems)


def show_report(report: Report, problems: Iterable[Unknown]) -> None:
    screen, totals = Screen(), report.totals
    cells = [
        (
            f"#{row.issue}",
            f"{row.started_at:%Y-%m-%d %H:%M}",
            duration((row.ended_at - row.started_at).total_seconds()) if row.ended_at else "",
            row.outcome,
            row.ending or "",
            f"#{row.pull_request}" if row.pull_request else "",
            measured(row.cost),
        )
        for row in report.attempts
    ]
    if cells:
        headers = ("Issue", "Started (UTC)", ">Took", "Turn", "Then", "PR", ">Cost")
        screen.table(headers, (map(text, row) for row in cells))
        screen.line()
    screen.line(
        text(f"{totals.attempts} attempt(s), {totals.delivered} delivered:", "bold"),
        text(f"{dollars(totals.cost)} measured, {dollars(totals.charged)} charged"),
        text(f"({totals.unmeasured} unmeasured)."),
    )
    _show_problems(screen, problems)


def show_findings(findings: Sequence[Finding]) -> None:
    screen = Screen()
    for finding in sorted(findings, key=lambda finding: list(_LEVEL_STYLES).index(finding.level)):
        level = text(finding.level, _LEVEL_STYLES[finding.level])
        level.align("left", 4)
        screen.line(level, text(f"{finding.topic}:", "bold"), text(finding.message))
        if finding.remedy:
            screen.command("remedy:", finding.remedy, indent=5)
    failing = sum(finding.level == "fail" for finding in findings)
    screen.line()
    screen.heading(
        f"{failing} problem(s) would fail a wake." if failing else "Nothing here would fail a wake."
    )


def _show_problems(
    screen: Screen, problems: Iterable[Unknown], word: str = "error:", style: str = "red"
) -> None:
    for problem in problems:
        screen.line()
        screen.command(word, problem.place)
        screen.line(text(problem.reason, style), indent=4)
