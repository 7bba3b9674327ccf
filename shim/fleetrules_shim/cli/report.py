"""`report` and `lanes`: what needs a person, what was delivered at what cost, and what runs now."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

from fleetrules import Lanes, Need, Unknown
from fleetrules.facts import repair
from fleetrules.formats import log_lines
from fleetrules.formats.text import counted, dollars, duration, format_cost
from fleetrules.model.attempt import agent_and_model
from fleetrules.operator import report as reports
from fleetrules.operator.agenda import Group, Item, agenda, is_of_an_issue
from fleetrules.operator.report import AttemptRow, NeedRow, PausedAgent, Report, Totals
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.notifier import repository_address
from fleetrules_shim.adapters.pool import read_members
from fleetrules_shim.adapters.state.last_wake import LastWakeFile
from fleetrules_shim.checkout import config
from fleetrules_shim.checkout.config_file import ConfigFile
from fleetrules_shim.checkout.finding import find_checkout
from fleetrules_shim.cli.common import listed_checkouts, open_machine, parse_since, print_json
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.cli.terminal import PAUSED, Screen, aligned, joined, text
from fleetrules_shim.system.clock import Clock
from fleetrules_shim.system.files import UnknownError

_HEADINGS: dict[Group, tuple[str, str]] = {
    "person": ("Needs a person:", "bold yellow"),
    "ready": ("Ready to merge:", "bold green"),
    "unchecked": ("Not checked yet:", "bold"),
    "repairing": ("Being repaired:", "bold"),
    "running": ("Under way:", "bold"),
    "delivered": ("Delivered:", "bold"),
    "ended": ("Ended without a pull request:", "bold"),
}
_MAX_OVER = 15  # of the issues that are over, the latest are shown
_MINUTE = "%Y-%m-%d %H:%M"


def report_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--all", "--json", "--since")


class Reading(NamedTuple):
    """One checkout's report, its issues by what to do next, and what could not be read for it."""

    report: Report
    groups: dict[Group, list[Item]]
    problems: tuple[Unknown, ...] = ()
    address: str = ""


def report(options: Namespace) -> int:
    now = Clock().now()
    start = parse_since(options.since, now) if options.since else None
    if options.all:
        return _report_all(options, start, now)
    found = _read_report(open_machine(options), start, now)
    if options.json:
        print_json(found.report, problems=found.problems)
    else:
        show_report(found, now)
        Screen().problems(found.problems)
    return 1 if found.problems else 0


def _report_all(options: Namespace, start: datetime | None, now: datetime) -> int:
    file = ConfigFile()
    entries = [(path, *_read_listed(path, file, start, now)) for path in listed_checkouts(file)]
    members = None if file.pool is None else read_members(file, os.environ)
    pool, problems = (reports.pool_row(members, now), members.unknowns) if members else (None, ())
    if options.json:
        rows = [
            {"repo": repo, "checkout": str(path), **vars(found.report), "problems": found.problems}
            for path, repo, found in entries
        ]
        print_json(checkouts=rows, pool=pool, problems=problems)
    else:
        screen = Screen()
        for path, repo, found in entries:
            screen.line(text(f"== {repo}", "bold cyan"), text(path, "dim"))
            if found.address:
                show_report(found, now)
            screen.problems(found.problems)
            screen.line()
        if pool:
            screen.heading(str(pool))
        screen.problems(problems)
    return 1 if problems or any(found.problems for *_, found in entries) else 0


def _read_listed(
    checkout: Path, file: ConfigFile, start: datetime | None, now: datetime
) -> tuple[str, Reading]:
    """A checkout's repository and report. One that cannot be read has only its problem."""
    repo = ""
    try:
        repo = next((a.value for a in file.own_settings(checkout) if a.name == "repo"), "")
        environ = config.environment_among_all(checkout, os.environ, file)
        machine = Machine(config.open_config(find_checkout(checkout), environ), writes=False)
        if wrong := machine.wrong_repository():
            raise UnknownError(wrong.place, wrong.reason)
        repo = machine.local.settings.repo
        return repo, _read_report(machine, start, now)
    except UnknownError as error:
        return repo, Reading(reports.build_report(Lanes(), since=start), {}, (error.unknown,))


def _read_report(machine: Machine, start: datetime | None, now: datetime) -> Reading:
    address, seen = repository_address(machine.local), machine.lanes()
    past, unreadable = machine.store.past_attempts()
    rules, of_needs = machine.rulebook.read(offline=True), "" if machine.local.unset else address
    found = reports.build_report(seen, past, start, address)
    found = reports.with_needs(found, rules, seen, now, of_needs, wakes_of(machine), past)
    return Reading(found, agenda(found, seen, past), (*seen.unknowns, *unreadable), address)


def wakes_of(machine: Machine) -> reports.Wakes:
    file = LastWakeFile(machine.local.checkout, machine.local.state)
    return reports.Wakes(file.read(), file.unrecorded_at(), machine.rulebook.is_paused())


def show_report(reading: Reading, now: datetime) -> None:
    screen, (report, groups, _, address) = Screen(), reading
    _show_last_wake(screen, report, now)
    general = [need for need in report.needs if not is_of_an_issue(need)]
    if general:
        groups = {"person": [], **groups}
    elif "person" not in groups and report.last_wake and report.last_wake.failures == ():
        has_reviews = report.to_review or report.awaiting_review
        screen.heading("Nothing is blocked." if has_reviews else "Nothing needs a person.")
    for group, items in groups.items():
        screen.line()
        screen.line(text(*_HEADINGS[group]))
        for need in general if group == "person" else ():
            _show_general_need(screen, need)
        most = _MAX_OVER if group in ("delivered", "ended") else len(items)
        screen.left_out(items, most)
        for item in items[-most:]:
            _show_item(screen, item, address)
    _show_limits(screen, report, now)
    _show_totals(screen, report)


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
            screen.line(text(log_lines.failed(failure).removeprefix("FAILED ")), indent=2)
    if report.fleet_paused and all(need.topic != "paused" for need in report.needs):
        screen.line(text(PAUSED, "yellow"))


def _show_general_need(screen: Screen, need: NeedRow) -> None:
    screen.line(text(need.text, "yellow"), indent=2)
    if need.reason:
        screen.line(text(need.reason), indent=4)
    screen.remedy("next:", need.remedy, indent=4)


def _show_item(screen: Screen, item: Item, address: str) -> None:
    screen.clipped(joined(" · ", _headline(item)), indent=2)
    for line in filter(None, _explanations(item)):
        screen.line(text(line), indent=4)
    if item.need and item.need.topic == "blocked" and not item.pull and (work := item.need.work):
        lack = "" if work.commits == 0 else ", no pull request"
        screen.labelled("work:", text(f"{work}{lack}"), indent=4)
        if work.folder and (work.commits or work.changed_files):
            screen.command("in:", work.folder, indent=4)
    _show_notes(screen, item)
    if item.pull:
        screen.command(f"#{item.pull.pull}", f"{address}/pull/{item.pull.pull}", indent=4)
    elif item.need and item.need.url:
        screen.command("see:", item.need.url, indent=4)
    if item.remedy:
        screen.remedy("next:", item.remedy, indent=4)


def _headline(item: Item) -> Iterator[Text]:
    """The issue, how it stands, its size, its cost and its title."""
    if item.need:
        yield text(item.need.text, "yellow")
    elif item.issue:
        yield text(f"#{item.issue}", "cyan")
    if turn := item.running or (item.turns[-1] if item.group == "ended" else None):
        yield text(turn.result)
    for each in item.deliveries:
        word = "merged" if each.merged else "delivered"
        yield text(f"{word} as #{each.pull_request}" if each.pull_request else word)
    if item.pull:
        yield text(item.pull.standing)
        if item.pull.files is not None:
            yield text(counted(item.pull.files, "file"))
    yield from map(text, filter(None, (_cost_of_turns(item), item.title)))


def _cost_of_turns(item: Item) -> str:
    if item.running and item.running.cost is None:
        spent = [turn.spent for turn in item.turns if turn.spent is not None]
        return f"{dollars(sum(spent, Decimal(0)))} so far" if spent else ""
    cost = _cost(reports.totals_of(item.turns)) if item.turns else ""
    return f"{cost} in {len(item.turns)} turns" if len(item.turns) > 1 else cost


def _explanations(item: Item) -> Iterator[str]:
    pull, running = item.pull, item.running
    if item.need:
        yield item.need.reason
    elif item.group == "ended":
        yield item.turns[-1].reason
    elif running:
        yield f"a repair, since {repair.in_words(running.repair)}" if running.repair else ""
        yield running.reason
    elif item.waiting:
        yield f"its {item.waiting.kind} waits: {item.waiting.reason}"
    elif pull and item.group == "unchecked" and pull.has_passed:
        yield "GitHub has yet to say whether it conflicts"
    if pull and not (item.need or running) and item.turns and item.turns[-1].outcome != "done":
        yield f"its last turn ended early: {item.turns[-1].reason or item.turns[-1].outcome}"
    if pull:
        yield pull.held
    if pull and pull.failing_checks:
        yield f"failing: {', '.join(pull.failing_checks)}"
    if pull and pull.tests == "failed":
        yield f"test-command failed; its output is in fleetrules logs {item.issue}"
    if pull and pull.partial:
        yield f"it does not close #{item.issue}, so it may be only a part of the work"


def _show_notes(screen: Screen, item: Item) -> None:
    latest = item.turns[-1:]
    for label, names in {
        "unpushed:": [name for turn in latest for name in turn.unpushed],
        "changed:": [name for turn in latest for name in turn.changed],
        "not saved, for a secret:": [name for turn in item.turns for name in turn.left_out],
        "the guard refused:": [what for turn in item.turns for what in turn.refused],
    }.items():
        if names:
            screen.labelled(label, text("; ".join(dict.fromkeys(names)), "yellow", 1300), indent=4)
    if repairs := [" and ".join(t.repair) for t in item.turns if t.repair and t.ending]:
        screen.labelled("repairs:", text("; ".join(repairs)), indent=4)
    for warning in dict.fromkeys((item.refused_tools, *(turn.caveat for turn in item.turns))):
        if warning:
            screen.line(text(warning, "yellow"), indent=4)


def _show_limits(screen: Screen, report: Report, now: datetime) -> None:
    """What keeps new work from starting, and will pass by itself or with a merge."""
    if report.paused or report.quota:
        screen.section("Agents:")
    for paused in report.paused:
        words = ": ".join(filter(None, (_pause_in_words(paused, now), paused.reason)))
        screen.line(text(words, "yellow"), indent=2)
    for reading in report.quota:
        screen.line(text(str(reading)), indent=2)
    if report.awaiting_review:
        waiting = counted(report.awaiting_review, "ready issue")
        screen.line()
        screen.line(text(f"max-open-pulls holds {waiting} until you merge or close one.", "yellow"))


def _pause_in_words(paused: PausedAgent, now: datetime) -> str:
    name = agent_and_model(paused.agent, paused.model)
    if paused.on_trial:
        return f"{name} is paused while one lane tries it"
    if paused.until <= now:
        return f"{name} was paused; the next lane tries it"
    return f"{name} is paused until {paused.until:%Y-%m-%d %H:%M} UTC"


def _show_totals(screen: Screen, report: Report) -> None:
    totals = report.totals
    since = report.since or next((row.started_at for row in report.attempts), None)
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
