"""Settings, lanes, the report and the doctor's findings."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from rich.text import Text

from fleetrules import Unknown
from fleetrules.checkup import Finding
from fleetrules.formats.text import dollars, duration, measured
from fleetrules.reports import AttemptRow, Report
from fleetrules.settings.precedence import Policy
from fleetrules.settings.table import TABLE, show
from fleetrules_shim.cli.views.screen import Screen, console, text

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
    for labelled in policy.by_label:
        written = labelled.assignment
        screen.line(text(f"{written.name} = {show(labelled.value)}", "bold"))
        screen.command("from", written.place, indent=4)
        for loser in (a for a in policy.overridden if a.name == written.name):
            screen.command(f"overrides {text(loser.value, limit=40)} from", loser.place, indent=4)
    _show_problems(screen, policy.unknowns)
    _show_problems(screen, policy.warnings, "warning:", "yellow")


def show_lanes(rows: Sequence[AttemptRow], now: datetime, problems: Iterable[Unknown]) -> None:
    screen = Screen()
    if rows:
        cells = [
            (
                row.lane,
                row.outcome,
                duration((now - row.started_at).total_seconds()),
                row.agent,
                measured(row.spent),
                row.title,
            )
            for row in rows
        ]
        head, *lines = _aligned(("Lane", "State", ">Age", "Agent", ">Spent", "Title"), cells)
        screen.line(_fitted(head))
        for row, line in zip(rows, lines, strict=True):
            screen.line(_fitted(line))
            if row.reason:
                screen.line(text(row.reason), indent=2)
            elif row.activity:
                screen.line(_fitted(text(_activity(row, now), "dim"), indent=2), indent=2)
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
        head, *lines = _aligned(headers, cells)
        screen.line(head)
        for row, line in zip(report.attempts, lines, strict=True):
            screen.line(line)
            for detail in filter(None, (text(_usage(row), "dim"), text(row.reason))):
                screen.line(detail, indent=2)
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


def _activity(row: AttemptRow, now: datetime) -> str:
    if row.active_at is None:
        return row.activity
    silence = (now - row.active_at).total_seconds()
    return f"{'just now' if silence < 60 else f'{duration(silence)} ago'}: {row.activity}"


def _usage(row: AttemptRow) -> str:
    parts = [row.agent, row.model]
    if used := row.tokens:
        parts.append(f"{used.total:,} tokens, {used.output:,} out")
    if row.cost is None and row.spent is not None:
        parts.append(f"seen to spend {dollars(row.spent)}")
    return " · ".join(filter(None, parts))


def _aligned(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> list[Text]:
    """A table as one line for each row, so that details can stand between them."""
    table = [[text(header.lstrip(">"), "bold") for header in headers]]
    table += [list(map(text, row)) for row in rows]
    for header, column in zip(headers, zip(*table, strict=True), strict=True):
        width = max(cell.cell_len for cell in column)
        for cell in column:
            cell.align("right" if header.startswith(">") else "left", width)
    lines = [Text("  ").join(row) for row in table]
    for line in lines:
        line.rstrip()
    return lines


def _fitted(line: Text, indent: int = 0) -> Text:
    line.truncate(console().width - indent, overflow="ellipsis")
    return line


def _show_problems(
    screen: Screen, problems: Iterable[Unknown], word: str = "error:", style: str = "red"
) -> None:
    for problem in problems:
        screen.line()
        screen.command(word, problem.place)
        screen.line(text(problem.reason, style), indent=4)
