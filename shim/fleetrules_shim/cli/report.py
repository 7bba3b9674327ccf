"""`report` and `lanes`: what needs a person, what was delivered at what cost, and what runs now."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import get_args

from fleetrules import Lanes, Need, Unknown
from fleetrules.formats import log_lines
from fleetrules.formats.text import counted, dollars, duration, format_cost
from fleetrules.model.markers import IssueTopic
from fleetrules.operator import report as reports
from fleetrules.operator.report import AttemptRow, PausedAgent, Report, Totals
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.notifier import repository_address
from fleetrules_shim.adapters.pool import read_members
from fleetrules_shim.adapters.state.last_wake import LastWakeFile
from fleetrules_shim.checkout import config
from fleetrules_shim.checkout.config_file import ConfigFile
from fleetrules_shim.checkout.finding import find_checkout
from fleetrules_shim.cli.common import (
    add_flags,
    listed_checkouts,
    open_machine,
    parse_since,
    print_json,
)
from fleetrules_shim.cli.terminal import PAUSED, Screen, aligned, joined, text
from fleetrules_shim.system.clock import Clock
from fleetrules_shim.system.files import UnknownError

_NAMES_IN_NOTES = {
    "refused": "refused:",
    "unpushed": "unpushed:",
    "changed": "changed:",
    "left_out": "not saved, for a secret:",
}
_MAX_ROWS = 15  # of a list of what is over; the latest are shown
_MINUTE = "%Y-%m-%d %H:%M"


def report_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--all", "--json", "--since")


def report(options: Namespace) -> int:
    now = Clock().now()
    start = parse_since(options.since, now) if options.since else None
    if options.all:
        return _report_all(options, start, now)
    found, problems, address = _read_report(open_machine(options), start, now)
    if options.json:
        print_json(found, problems=problems)
    else:
        show_report(found, problems, now, address)
    return 1 if problems else 0


def _report_all(options: Namespace, start: datetime | None, now: datetime) -> int:
    """A checkout that cannot be read has only its `problems`, and stops no other."""
    file, entries = ConfigFile(), []
    for checkout in listed_checkouts(file):
        found, address = reports.build_report(Lanes(), since=start), ""
        repo = ""
        try:
            repo = next((a.value for a in file.own_settings(checkout) if a.name == "repo"), "")
            environ = config.environment_among_all(checkout, os.environ, file)
            machine = Machine(config.open_config(find_checkout(checkout), environ), writes=False)
            if wrong := machine.wrong_repository():
                raise UnknownError(wrong.place, wrong.reason)
            repo = machine.local.settings.repo
            found, problems, address = _read_report(machine, start, now)
        except UnknownError as error:
            problems = (error.unknown,)
        entries.append((repo, checkout, found, problems, address))
    members = None if file.pool is None else read_members(file, os.environ)
    pool, pools_problems = (
        members and reports.pool_row(members, now),
        members.unknowns if members else (),
    )
    if options.json:
        rows = [
            {"repo": repo, "checkout": str(checkout), **vars(found), "problems": problems}
            for repo, checkout, found, problems, _ in entries
        ]
        print_json(checkouts=rows, pool=pool, problems=pools_problems)
    else:
        screen = Screen()
        for repo, checkout, found, problems, address in entries:
            screen.line(text(f"== {repo}", "bold cyan"), text(checkout, "dim"))
            if address:
                show_report(found, (), now, address)
            screen.problems(problems)
            screen.line()
        if pool:
            screen.heading(str(pool))
        screen.problems(pools_problems)
    return 1 if pools_problems or any(problems for *_, problems, _ in entries) else 0


def _read_report(
    machine: Machine, start: datetime | None, now: datetime
) -> tuple[Report, tuple[Unknown, ...], str]:
    """The report, what could not be read for it, and the repository's address."""
    address, seen = repository_address(machine.local), machine.lanes()
    past, unreadable = machine.store.past_attempts()
    found, rules = (
        reports.build_report(seen, past, start, address),
        machine.rulebook.read(offline=True),
    )
    found = reports.with_needs(
        found, rules, seen, now, "" if machine.local.unset else address, wakes_of(machine)
    )
    return found, (*seen.unknowns, *unreadable), address


def wakes_of(machine: Machine) -> reports.Wakes:
    file = LastWakeFile(machine.local.checkout, machine.local.state)
    return reports.Wakes(file.read(), file.unrecorded_at(), machine.rulebook.is_paused())


def show_report(
    report: Report, problems: Iterable[Unknown], now: datetime, address: str = ""
) -> None:
    """Each attempt shows once: with its issue's need, with its pull request, or by itself."""
    screen, rows = Screen(), _Unshown(report.attempts)
    _show_last_wake(screen, report, now)
    _show_needs(screen, report, rows)
    if report.paused or report.quota:
        screen.heading("Agents:")
    for paused in report.paused:
        words = ": ".join(filter(None, (_pause_in_words(paused, now), paused.reason)))
        screen.line(text(words, "yellow"), indent=2)
    for reading in report.quota:
        screen.line(text(str(reading)), indent=2)
    _show_pull_requests(screen, report, rows, address)
    _show_attempts(screen, "Under way:", [row for row in rows.rest if row.ending is None])
    _show_attempts(screen, "Other attempts:", [row for row in rows.rest if row.ending])
    _show_totals(screen, report)
    screen.problems(problems)


class _Unshown:
    def __init__(self, rows: Iterable[AttemptRow]) -> None:
        self.rest = list(rows)

    def take_latest(self, issue: int) -> list[AttemptRow]:
        ended = [row for row in self.rest if row.issue == issue and row.ending][-1:]
        return self._take([row for row in ended if not row.pull_request])

    def take_turns_of(self, issue: int, pull: int | None) -> list[AttemptRow]:
        own = (row for row in self.rest if (row.issue, row.pull_request) == (issue, pull))
        return self._take([row for row in own if pull or row.ending in ("delivered", "merged")])

    def _take(self, rows: list[AttemptRow]) -> list[AttemptRow]:
        self.rest = [row for row in self.rest if all(row is not taken for taken in rows)]
        return rows


def _show_last_wake(screen: Screen, report: Report, now: datetime) -> None:
    if (last := report.last_wake) is None:
        screen.heading("No wake has run yet.")
    else:
        when = f"{_age(last.at, now)} ({last.at:{_MINUTE}} UTC)"
        result = text("left no result." if last.failures is None else "was clean.", "bold")
        result = text("failed.", "bold red") if last.failures else result
        screen.line(text(f"The last wake, {when},", "bold"), result)
        below = {need.key for need in report.needs}
        for failure in [each for each in last.failures or () if Need.of(each).key not in below][:3]:
            screen.clipped(text(log_lines.failed(failure).removeprefix("FAILED ")), indent=2)
    if report.fleet_paused and all(need.topic != "paused" for need in report.needs):
        screen.line(text(PAUSED, "yellow"))


def _show_needs(screen: Screen, report: Report, rows: _Unshown) -> None:
    if report.needs:
        screen.line(text("Needs a person:", "bold yellow"))
    elif report.last_wake and report.last_wake.failures == ():
        has_reviews = report.to_review or report.awaiting_review
        screen.heading("Nothing is blocked." if has_reviews else "Nothing needs a person.")
    for need in report.needs:
        turns = rows.take_latest(need.issue) if need.title else []
        if need.title:
            costs = [text(format_cost(row.cost)) for row in turns]
            parts = (text(need.text, "yellow"), *costs, text(need.title))
            screen.clipped(joined(" · ", parts), indent=2)
        else:
            screen.line(text(need.text, "yellow"), indent=2)
        if need.reason:
            screen.line(text(need.reason), indent=4)
        _show_notes(screen, turns, with_denied=False)
        if need.url and need.topic in get_args(IssueTopic):
            screen.command("see:", need.url, indent=4)
        screen.remedy("to unblock:", need.remedy, indent=4)


def _pause_in_words(paused: PausedAgent, now: datetime) -> str:
    name = f"{paused.agent}:{paused.model}" if paused.model else paused.agent
    if paused.on_trial:
        return f"{name} is paused while one lane tries it"
    if paused.until <= now:
        return f"{name} was paused; the next lane tries it"
    return f"{name} is paused until {paused.until:%Y-%m-%d %H:%M} UTC"


def _show_pull_requests(screen: Screen, report: Report, rows: _Unshown, address: str) -> None:
    costs = {found.issue: _cost(found.totals) for found in report.by_issue}

    def show_issue(issue: int, title: str, *words: str) -> None:
        parts = [text(f"#{issue}", "cyan"), *(text(word) for word in words if word)]
        cost = [text(costs[issue])] if issue in costs else []
        screen.clipped(joined(" · ", (*parts, *cost, text(title))), indent=2)

    if report.to_review:
        screen.heading("To review:")
    for own in report.to_review:
        show_issue(own.issue, own.title, own.standing)
        screen.command(f"#{own.pull}", f"{address}/pull/{own.pull}", indent=4)
        if own.denied:
            _show_denied(screen, own.denied)
        _show_notes(screen, rows.take_turns_of(own.issue, own.pull), with_denied=False)
    if report.awaiting_review:
        waiting = counted(report.awaiting_review, "ready issue")
        screen.line(
            text(f"max-open-pulls holds {waiting} until a pull request is merged.", "yellow")
        )
    open_pulls = {own.pull for own in report.to_review}
    done = [each for each in report.deliveries if each.pull_request not in open_pulls]
    turns = [rows.take_turns_of(each.issue, each.pull_request) for each in done]
    if done:
        screen.heading("Delivered:")
        screen.left_out(done, _MAX_ROWS)
    for delivery, its_turns in list(zip(done, turns, strict=True))[-_MAX_ROWS:]:
        word = "merged" if delivery.merged else "delivered"
        what = f"{word} as #{delivery.pull_request}" if delivery.pull_request else word
        reworks = counted(delivery.reworks, "rework") if delivery.reworks else ""
        show_issue(delivery.issue, delivery.title, what, reworks)
        _show_notes(screen, its_turns)


def _show_attempts(screen: Screen, heading: str, rows: Sequence[AttemptRow]) -> None:
    if rows:
        screen.heading(heading)
        screen.left_out(rows, _MAX_ROWS)
    for row in rows[-_MAX_ROWS:]:
        cost = format_cost(row.cost) if row.ending or row.cost else ""
        if row.cost is None and row.spent is not None:
            cost = f"{dollars(row.spent)} so far"
        words = (row.result, cost, row.reason or row.title)
        parts = (text(f"#{row.issue}", "cyan"), *map(text, filter(None, words)))
        screen.clipped(joined(" · ", parts), indent=2)
        _show_notes(screen, [row], with_denied=False)


def _show_notes(screen: Screen, rows: Sequence[AttemptRow], *, with_denied: bool = True) -> None:
    for field, label in _NAMES_IN_NOTES.items():
        if names := dict.fromkeys(name for row in rows for name in getattr(row, field)):
            screen.labelled(label, text("; ".join(names), "yellow", 1300), indent=4)
    if repairs := [" and ".join(row.repair) for row in rows if row.repair]:
        screen.labelled("repairs:", text("; ".join(repairs)), indent=4)
    if with_denied and rows and rows[-1].denied:
        _show_denied(screen, rows[-1].denied)
    for caveat in dict.fromkeys(row.caveat for row in rows if row.caveat):
        screen.line(text(caveat, "yellow"), indent=4)


def _show_denied(screen: Screen, tools: Sequence[str]) -> None:
    screen.line(text(f"its agent was refused {', '.join(tools)}", "yellow"), indent=4)


def _show_totals(screen: Screen, report: Report) -> None:
    totals, since = (
        report.totals,
        report.since or next((r.started_at for r in report.attempts), None),
    )
    period = f"Since {since:{_MINUTE}} UTC" if since else "So far"
    screen.line()
    if not totals.attempts:
        screen.heading(f"{period}: no attempts.")
        return
    money = f"{dollars(totals.cost)} spent."
    if totals.unmeasured or totals.charged != totals.cost:
        money = f"{dollars(totals.cost)} measured, {dollars(totals.charged)} charged."
    counts = f"{counted(totals.attempts, 'attempt')}, {totals.delivered} delivered,"
    screen.line(text(f"{period}: {counts} {money}", "bold"))
    for found in report.by_agent:
        models = dict.fromkeys(
            r.model for r in report.attempts if r.agent == found.agent and r.model
        )
        words = [found.agent or "an unknown agent", counted(found.totals.attempts, "attempt")]
        words.append(_cost(found.totals))
        if used := found.totals.tokens:
            words.append(f"{used.total:,} tokens")
        screen.line(text(" · ".join((*words, *models)), "dim"), indent=2)


def _cost(totals: Totals) -> str:
    """The measured cost, with `n/a` for any unmeasured attempts: they are not zero (R15)."""
    if totals.unmeasured == totals.attempts:
        return format_cost(None)
    cost = dollars(totals.cost)
    return f"{cost} + {format_cost(None)}" if totals.unmeasured else cost


def _age(time: datetime, now: datetime) -> str:
    seconds = (now - time).total_seconds()
    return "just now" if seconds < 60 else f"{duration(seconds)} ago"


def lanes_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--json")


def lanes(options: Namespace) -> int:
    machine = open_machine(options)
    seen = machine.lanes()
    rows = reports.current_lanes(seen)
    if options.json:
        print_json(lanes=rows, problems=seen.unknowns, paused=machine.rulebook.is_paused())
    else:
        show_lanes(rows, machine.clock.now(), seen.unknowns)
        if machine.rulebook.is_paused():
            Screen().line(text(PAUSED, "yellow"))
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
    return f"{_age(row.active_at, now)}: {row.activity}" if row.active_at else row.activity
