"""`report` and `lanes`: what needs a person, what was delivered at what cost, and what runs now."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from datetime import datetime

from fleetrules import Unknown
from fleetrules.formats.text import dollars, duration, format_cost
from fleetrules.operator import report as reports
from fleetrules.operator.report import AttemptRow, PausedAgent, QuotaRow, Report, Totals
from fleetrules_shim.adapters.notifier import repository_address
from fleetrules_shim.cli.common import add_flags, open_machine, parse_since, print_json
from fleetrules_shim.cli.terminal import Screen, aligned, text


def report_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--json", "--since")


def report(options: Namespace) -> int:
    machine = open_machine(options)
    now, address = machine.clock.now(), repository_address(machine.local)
    start = parse_since(options.since, now) if options.since else None
    seen = machine.lanes()
    past, unreadable = machine.store.past_attempts()
    problems = (*seen.unknowns, *unreadable)
    found = reports.build_report(seen, past, start, address)
    found = reports.with_needs(found, machine.rulebook.read(offline=True), seen, now, address)
    if options.json:
        print_json(found, problems=problems)
    else:
        show_report(found, problems, now)
    return 1 if problems else 0


def show_report(report: Report, problems: Iterable[Unknown], now: datetime) -> None:
    screen, totals = Screen(), report.totals
    _show_needs(screen, report, now)
    show_quota(screen, report.quota)
    _show_deliveries(screen, report)
    if report.attempts:
        _show_cost_by_agent(screen, report)
    if report.by_issue:
        _show_cost_by_issue(screen, report)
    if report.attempts:
        _show_attempts(screen, report.attempts)
    screen.line()
    screen.line(
        text(f"{totals.attempts} attempt(s), {totals.delivered} delivered:", "bold"),
        text(f"{dollars(totals.cost)} measured, {dollars(totals.charged)} charged"),
        text(f"({totals.unmeasured} unmeasured)."),
    )
    screen.problems(problems)


def _show_needs(screen: Screen, report: Report, now: datetime) -> None:
    if report.needs:
        screen.line(text("Needs a person, as of the last wake:", "bold yellow"))
    else:
        screen.heading("Nothing needs a person, as of the last wake.")
    for need in report.needs:
        title = [text("·", "dim"), text(need.title)] if need.title else []
        screen.clipped(text(need.text, "yellow"), *title, indent=2)
        if need.reason:
            screen.line(text(need.reason), indent=4)
        if need.url:
            screen.command("see:", need.url, indent=4)
        screen.command("to unblock:", need.remedy, indent=4)
    if report.paused:
        screen.section("Waits for its provider:")
    for paused in report.paused:
        screen.line(text(_pause_in_words(paused, now), "yellow"), indent=2)
        if paused.reason:
            screen.line(text(paused.reason), indent=4)


def _pause_in_words(paused: PausedAgent, now: datetime) -> str:
    name = f"{paused.agent}:{paused.model}" if paused.model else paused.agent
    if paused.on_trial:
        return f"{name} is paused while one lane tries it"
    if paused.until <= now:
        return f"{name} was paused; the next lane tries it"
    return f"{name} is paused until {paused.until:%Y-%m-%d %H:%M} UTC"


def show_quota(screen: Screen, rows: Sequence[QuotaRow]) -> None:
    if rows:
        screen.section("Subscriptions:")
    for row in rows:
        screen.line(text(str(row)), indent=2)


def _show_deliveries(screen: Screen, report: Report) -> None:
    screen.section("Delivered:" if report.deliveries else "Nothing was delivered.")
    for delivery in report.deliveries:
        screen.clipped(text(f"#{delivery.issue}", "cyan"), text(delivery.title), indent=2)
        label = "merged" if delivery.merged else "delivered"
        if delivery.reworks:
            label += f" after {delivery.reworks} rework(s)"
        screen.command(f"{label}:", delivery.url or f"#{delivery.pull_request}", indent=4)


def _show_cost_by_agent(screen: Screen, report: Report) -> None:
    screen.section("Cost by agent:")
    headers = ("Agent", ">Attempts", ">Delivered", ">Tokens", ">Out", ">Cost", ">Charged")
    rows = []
    for found in report.by_agent:
        totals, used = found.totals, found.totals.tokens
        counts = (str(totals.attempts), str(totals.delivered))
        tokens = (f"{used.total:,}", f"{used.output:,}") if used else ("n/a", "n/a")
        money = (_cost(totals), dollars(totals.charged))
        rows.append((found.agent or "unknown", *counts, *tokens, *money))
    screen.table(headers, rows)


def _show_cost_by_issue(screen: Screen, report: Report) -> None:
    screen.section("Cost of each delivered issue, over all its attempts:")
    rows = [
        (f"#{found.issue}", str(found.totals.attempts), _cost(found.totals), found.title)
        for found in report.by_issue
    ]
    for line in aligned(("Issue", ">Attempts", ">Cost", "Title"), rows):
        screen.clipped(line, indent=2)


def _cost(totals: Totals) -> str:
    """The measured cost, with `n/a` for any unmeasured attempts: they are not zero (R15)."""
    if totals.unmeasured == totals.attempts:
        return format_cost(None)
    cost = dollars(totals.cost)
    return f"{cost} + {format_cost(None)}" if totals.unmeasured else cost


def _show_attempts(screen: Screen, rows: Sequence[AttemptRow]) -> None:
    screen.section("Attempts:")
    cells = []
    for row in rows:
        started = f"{row.started_at:%Y-%m-%d %H:%M}"
        took = duration((row.ended_at - row.started_at).total_seconds()) if row.ended_at else ""
        result = f"{row.result} #{row.pull_request}" if row.pull_request else row.result
        cells.append((f"#{row.issue}", started, took, row.agent, format_cost(row.cost), result))
    head, *lines = aligned(("Issue", "Started (UTC)", ">Took", "Agent", ">Cost", "Result"), cells)
    screen.line(head, indent=2)
    for row, line in zip(rows, lines, strict=True):
        screen.line(line, indent=2)
        details = text(row.reason), text(row.caveat, "yellow"), text(_model_and_tokens(row), "dim")
        for detail in filter(None, details):
            screen.line(detail, indent=4)
        if row.refused:
            screen.labelled("refused:", text("; ".join(row.refused), "yellow", 1300), indent=4)


def _model_and_tokens(row: AttemptRow) -> str:
    parts = [row.model]
    if used := row.tokens:
        parts.append(f"{used.total:,} tokens, {used.output:,} out")
    if row.cost is None and row.spent is not None:
        parts.append(f"seen to spend {dollars(row.spent)}")
    return " · ".join(filter(None, parts))


def lanes_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--json")


def lanes(options: Namespace) -> int:
    machine = open_machine(options)
    seen = machine.lanes()
    rows = reports.current_lanes(seen)
    if options.json:
        print_json(lanes=rows, problems=seen.unknowns)
    else:
        show_lanes(rows, machine.clock.now(), seen.unknowns)
    return 1 if seen.unknowns else 0


def show_lanes(rows: Sequence[AttemptRow], now: datetime, problems: Iterable[Unknown]) -> None:
    screen = Screen()
    cells = []
    for row in rows:
        age = duration((now - row.started_at).total_seconds())
        cells.append((row.lane, row.result, age, row.agent, format_cost(row.spent), row.title))
    head, *lines = aligned(("Lane", "State", ">Age", "Agent", ">Spent", "Title"), cells)
    if rows:
        screen.clipped(head)
    else:
        screen.line(text("No lane runs on this machine."))
    for row, line in zip(rows, lines, strict=True):
        screen.clipped(line)
        if row.reason:
            screen.line(text(row.reason), indent=2)
        elif row.activity:
            screen.clipped(text(_latest_activity(row, now), "dim"), indent=2)
    screen.problems(problems)


def _latest_activity(row: AttemptRow, now: datetime) -> str:
    if row.active_at is None:
        return row.activity
    silence = (now - row.active_at).total_seconds()
    return f"{'just now' if silence < 60 else f'{duration(silence)} ago'}: {row.activity}"
