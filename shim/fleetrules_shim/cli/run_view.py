"""What `run` shows: in a terminal a live view of lanes, spend and needs, else the wakes' lines."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, NamedTuple

from rich.live import Live
from rich.text import Text

from fleetrules import Board, Lanes, Rules
from fleetrules.facts import capacity
from fleetrules.formats.text import dollars, duration, format_cost, split_lines
from fleetrules.operator import report as reports
from fleetrules.state import State
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.pool import read_members
from fleetrules_shim.checkout.config_file import ConfigFile
from fleetrules_shim.cli.report import wakes_of
from fleetrules_shim.cli.terminal import console, joined, text
from fleetrules_shim.system import files
from fleetrules_shim.system.clock import Clock

_MAX_NEEDS = 5


class Glance(NamedTuple):
    """One checkout just now. It has no `machine` or `rules` while its settings are bad."""

    checkout: Path
    machine: Machine | None
    rules: Rules | None
    lanes: Lanes
    due_at: datetime


def say(line: str) -> None:
    """Print a line, or lose it: a full disk or a reader that has gone must not end the wakes."""
    with suppress(OSError):
        os.write(1, f"{line}\n".encode(errors="replace"))


class View:
    """For a pipe: each wake prints its own lines, and the exit line follows."""

    def __init__(self, *, names_checkouts: bool) -> None:
        self._names_checkouts = names_checkouts

    def show(self, checkouts: Iterable[Glance]) -> None:
        pass

    @contextmanager
    def output_of(self, checkout: Path) -> Iterator[IO[bytes] | None]:
        """Yields where a wake's output goes. None is our own two streams."""
        if self._names_checkouts:
            say(f"fleetrules: waking {checkout}")
        yield None

    def exit_line(self, line: str) -> None:
        say(line)


class _LiveView(View):
    """The wakes' news scrolls by above the view. The log has all their lines."""

    def __init__(self, live: Live, *, names_checkouts: bool) -> None:
        super().__init__(names_checkouts=names_checkouts)
        self._live = live

    def show(self, checkouts: Iterable[Glance]) -> None:
        lines = [line for glance in checkouts for line in (text(""), *lines_for(glance))]
        with suppress(OSError):
            if (file := ConfigFile()).pool is not None:
                lines.append(text(reports.pool_row(read_members(file, os.environ), Clock().now())))
        view = joined("\n", [*lines, text("Ctrl+C stops the wakes; running agents go on.", "dim")])
        view.no_wrap, view.overflow = True, "ellipsis"
        self._live.update(view, refresh=True)

    @contextmanager
    def output_of(self, checkout: Path) -> Iterator[IO[bytes] | None]:
        if (output := files.or_default(None, tempfile.TemporaryFile)) is None:  # a full disk
            yield None
            return
        with output:
            yield output
            output.seek(0)
            lines = split_lines(output.read().decode(errors="replace"))
        name = [text(checkout.name, "cyan")] if self._names_checkouts else []
        for line in (line.removeprefix("manager-tick: ") for line in lines):
            if line and not line.startswith(
                ("skip #", "in-progress ", "FLEET_PAUSE", "BLOCKED-BY")
            ):
                style = "red" if line.startswith("FAILED") else ""
                self._live.console.print(joined(" ", [*name, text(line, style)]))

    def exit_line(self, line: str) -> None:
        pass


@contextmanager
def open_view(*, names_checkouts: bool) -> Iterator[View]:
    if not sys.stdout.isatty():
        yield View(names_checkouts=names_checkouts)
        return
    with Live(console=console(), auto_refresh=False) as live:
        yield _LiveView(live, names_checkouts=names_checkouts)


def lines_for(glance: Glance) -> Iterator[Text]:
    machine, rules, lanes = glance.machine, glance.rules, glance.lanes
    if machine is None or rules is None:
        yield text(f"{glance.checkout}: its settings cannot be used", "red")
        return
    now, wakes = machine.clock.now(), wakes_of(machine)
    state = State(rules, Board(now), lanes, machine.store.budget({now.date(): None}))
    wait = (glance.due_at - now).total_seconds()
    soon = f"next wake in {duration(wait + 59)}" if wait > 0 else "waking"
    money = f"{dollars(capacity.tally(state).charged)} of {dollars(state.settings.daily_budget)}"
    words = (f"{money} today", "paused by FLEET_PAUSE" if wakes.paused else soon)
    yield joined(" · ", [text(state.settings.repo, "bold"), *map(text, words)])

    def indented(*parts: Text) -> Text:
        return text("", width=2) + joined(" · ", (part for part in parts if part))

    running = reports.current_lanes(lanes)
    for row in running:
        age = duration((now - row.started_at).total_seconds())
        words = (f"{row.result} {age}", format_cost(row.spent))
        yield indented(text(f"#{row.issue}", "cyan"), *map(text, words), text(row.title))
        if row.activity:
            yield text("", width=4) + text(row.activity, "dim")
    for unknown in lanes.unknowns[:_MAX_NEEDS]:
        yield indented(text(unknown, "red"))
    if not (running or lanes.unknowns):
        yield indented(text("no agent runs; `fleetrules plan` says what waits", "dim"))
    found = reports.with_needs(reports.build_report(Lanes()), rules, lanes, now, "", wakes)
    if found.to_review:
        yield indented(text("to review: " + " ".join(f"#{own.pull}" for own in found.to_review)))
    for need in found.needs[:_MAX_NEEDS]:
        yield indented(text(need.text, "yellow"), text(need.reason))
    if found.needs:
        yield indented(text("`fleetrules report` says what to do", "dim"))
