"""`run` as a loop round real wakes of a paused checkout, and its live view."""

import gc
import os
import signal
import sys
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from fleetrules import Lane, Lanes, Need, Progress, Rules
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.checkout import config
from fleetrules_shim.cli import run, run_view
from fleetrules_shim.cli.main import main
from fleetrules_shim.system.clock import Clock
from tests.support.build import RULES, attempt


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "scripts/fleet").mkdir(parents=True)
    (tmp_path / "FLEET_PAUSE").touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_real_wake_runs_and_ctrl_c_ends_the_loop(checkout, monkeypatch, capfd):
    monkeypatch.setattr(Clock, "sleep", lambda *_: signal.raise_signal(signal.SIGINT))
    assert main(["run"]) == 0
    paused, exit_line, stopped = capfd.readouterr().out.splitlines()
    assert ("FLEET_PAUSE present" in paused, "stopped" in stopped) == (True, True)
    assert exit_line == "=== MANAGER TICK EXIT code=0 ==="


def test_its_memory_stays_flat_over_a_thousand_wakes(checkout, monkeypatch):
    """Only the wake's own process is left out, which takes its memory with it."""
    sizes, count, now = [], 0, Clock().now()

    def wake(*_):
        nonlocal count
        count += 1
        if count in (200, 1000):
            gc.collect()
            sizes.append(sys.getallocatedblocks())  # bytes jump when a table of Python's is rebuilt
        if count == 1000:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Clock, "now", lambda _: now + timedelta(minutes=5 * count))
    monkeypatch.setattr(run.processes, "start_apart", wake)
    monkeypatch.setattr(run, "_wait", lambda *_: 0)
    monkeypatch.setattr(run_view.View, "exit_line", lambda *_: None)
    assert main(["run"]) == 0
    assert sizes[1] - sizes[0] < 700  # fewer than one for each wake


def test_the_live_view_shows_lanes_spend_and_needs_as_plain_text(checkout):
    machine = Machine(config.open_config(checkout, os.environ), writes=False)
    now = machine.clock.now()
    ours = replace(attempt(7, title="[red]Parse\x1b[2J"), started_at=now, claimed_at=now)
    lane = Lane(ours.key, alive=True, progress=Progress(Decimal("0.42"), activity="> Bash: make"))
    need = Need("blocked", "3", "#3 is blocked", issue=3, reason="its agent said: UTC?")
    rules = Rules(RULES.format(operator="", manager=""))
    glance = run_view.Glance(checkout, machine, rules, Lanes((ours,), (lane,), (need,)), now)
    assert [line.plain for line in run_view.lines_for(glance)] == [
        "fagemx/edda · $0.42 of $5.00 today · paused by FLEET_PAUSE",
        "  #7 · running 0 min · $0.42 · [red]Parse [2J",
        "    > Bash: make",
        "  #3 is blocked · its agent said: UTC?",
        "  `fleetrules report` says what to do",
    ]
