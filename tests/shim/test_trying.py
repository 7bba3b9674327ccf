"""`replay --since`, `--rules` and `--set`, where there is neither gh nor a token."""

import json
import os
import re
import shlex
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from rich.cells import cell_len

from fleetrules import Unknown, to_json
from fleetrules_shim import gather, recorded_wakes
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.state import recordings
from fleetrules_shim.checkout import config
from tests.support.build import NOW, ready, rules, scene
from tests.support.recorded import recorded

ALL = ("replay", "--since", "2026-09-01")
BOARD = scene(ready(7), ready(8, labels=["design"]))
HOLD_DESIGN = rules("hold-labels = design").text
PAGE = (Path(__file__).parents[2] / "docs/trying.md").read_text("utf-8")


@pytest.fixture
def wakes(checkout):
    """An idle wake, and five minutes later one that starts #7 and #8."""
    state = config.open_config(checkout, os.environ).state
    state.mkdir(parents=True)
    for wake in (recorded(scene(), -5), recorded(BOARD)):
        recordings.save(state, wake, str)
    return state / "wakes"


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """A saved board and proposed rules, outside any checkout."""
    monkeypatch.chdir(tmp_path)
    Path("wake.json").write_text(to_json(BOARD), "utf-8")
    Path("new.md").write_text(HOLD_DESIGN, "utf-8")
    return ("plan", "--from", "wake.json", "--rules", "new.md")


def test_a_backtest_for_programs(cli, wakes):
    found = json.loads(cli(*ALL, "--set", "max-lanes=1", "--json")[1])
    [wake], [issue] = found["changed"], found["issues"]
    assert (found["wakes"], found["extra_spend"], issue["issue"]) == (2, "0.0", 8)
    assert (wake["time"], wake["added"]) == ("2026-09-05T12:00:00Z", [])
    assert {"id": "dispatch #8", "type": "dispatch", "rule": "R1", "issue": 8} in wake["removed"]
    assert "its own recorded inputs" in found["note"]


@pytest.mark.parametrize(
    ("since", "count"), [("2026-09-05", 2), ("2026-09-05T12:00:00Z", 1), ("2026-09-06", 0)]
)
def test_since_picks_the_wakes(cli, wakes, since, count):
    code, out, _ = cli("replay", "--since", since, "--json")
    assert (code, json.loads(out)["wakes"], json.loads(out)["changed"]) == (0, count, [])


def test_an_unreadable_recording_is_named_and_skipped(cli, wakes):
    first, second = sorted(wakes.iterdir())
    first.write_bytes(first.read_bytes()[:200])
    code, out, _ = cli(*ALL)
    assert (code, f"skipped {first}" in out, "nothing changes in 1 wake" in out) == (0, True, True)
    second.write_bytes(b"")
    assert cli(*ALL)[0] == 1


def test_a_terminal_gets_a_progress_bar(cli, wakes, monkeypatch):
    assert cli(*ALL)[2] == ""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    _, out, err = cli(*ALL, "--json")
    assert ("100%" in err, json.loads(out)["wakes"]) == (True, 2)


def test_one_wake_takes_a_what_if(cli, wakes):
    assert "Today's code decides the same." in cli("replay", "last")[1]
    assert "#8: starts → waits (no_free_lane)" in cli("replay", "last", "--set", "max-lanes=1")[1]


@pytest.mark.parametrize("arguments", [["replay"], ["replay", "last", "--since", "1d"]])
def test_replay_takes_a_wake_or_a_period(cli, arguments):
    with pytest.raises(SystemExit, match="2"):
        cli(*arguments)


def test_the_view_says_what_changed_in_an_action(cli, elsewhere):
    out = cli("plan", "--from", "wake.json", "--set", "lane-timeout=5")[1]
    assert "#7 #8: timeout 1800 → 5" in out
    assert (out.count("1800"), out.splitlines()[1]) == (2, "  lane-timeout: 1800 → 5")
    assert max(map(cell_len, out.splitlines())) <= 80


def test_rules_are_tried_on_a_saved_board(cli, elsewhere):
    code, out, _ = cli(*elsewhere, "--json")
    verdict = json.loads(out)["verdicts"][1]
    assert (code, verdict["reason"], "rules.md:7" in verdict["source"]) == (0, "hold_label", True)
    said = cli(*elsewhere, "--set", "hold-labels=x")[1]
    assert "needs-operator → x\nOn this board, every decision stays." in said


def test_why_takes_a_label_and_says_that_the_fleet_is_paused(cli, elsewhere):
    paused = replace(BOARD, rules=replace(BOARD.rules, paused=True))
    Path("wake.json").write_text(to_json(paused), "utf-8")
    assert cli("why", 7, "--from", "wake.json")[1].startswith("#7 would start, but for FLEET_PAUSE")
    said = cli("why", 7, *elsewhere[1:], "--label", "design")[1]
    assert re.match(
        r"With --rules.*design\n#7 waits: it has the hold label.*FLEET_PAUSE", said, re.S
    )
    assert "FLEET_PAUSE" in cli(*elsewhere)[1]


def test_the_brief_beside_the_rules_counts(cli, elsewhere):
    Path("brief.md").write_text("Do #{issue} with care.", "utf-8")
    actions = json.loads(cli(*elsewhere, "--json")[1])["actions"]
    assert "Do #7 with care." in actions[-1]["brief"]


def test_good_rules_mend_a_board_that_was_saved_with_bad_ones(cli, elsewhere):
    torn = replace(BOARD.rules, text=None, unknowns=(Unknown(f"{BOARD.rules.path}:3", "torn"),))
    Path("wake.json").write_text(to_json(replace(BOARD, rules=torn)), "utf-8")
    assert (cli("plan", "--from", "wake.json")[0], cli(*elsewhere)[0]) == (1, 0)


@pytest.mark.parametrize("verb", [("plan",), ("replay", "last"), ALL])
@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("new.md", None, "new.md: No such file"),
        ("new.md", "# Notes", "new.md: has no operator section"),
        ("new.md", rules("max-lanes = many").text, "new.md:7 (R90): max-lanes must be"),
        ("brief.md", "Do {isue}.", "brief.md:1: "),
    ],
    ids=range(4),
)
def test_bad_rules_are_refused_with_their_place(cli, elsewhere, verb, name, content, complaint):
    if content:
        Path(name).write_text(content, "utf-8")
    else:
        Path(name).unlink()
    code, out, err = cli(*verb, "--rules", "new.md")
    assert (code, out, err.count("\n"), complaint in err) == (1, "", 1, True)


def test_a_bad_setting_is_refused_even_with_no_wake_to_try_it_on(cli, checkout):
    assert cli(*ALL, "--set", "max-lanes=x")[2].startswith("fleetrules: --set: max-lanes must be")
    assert cli(*ALL)[:2] == (0, "No wake since 2026-09-01T00:00:00Z is recorded.\n")


def test_a_tool_can_go_through_the_recordings_twice(wakes):
    past = recorded_wakes(".", since=NOW - timedelta(minutes=1)).unwrap()
    assert list(past) == list(past) == [recorded(BOARD)]


@pytest.mark.parametrize("read", [gather, recorded_wakes])
def test_unwrapping_a_failure_says_what_and_where(tmp_path, read):
    with pytest.raises(Exception, match=re.escape(f"{tmp_path.name}: not inside a git checkout")):
        read(tmp_path).unwrap()


COMMANDS = re.findall(r"^(?: *- run: )?fleetrules ((?:plan|replay) .*?)(?: +#.*)?$", PAGE, re.M)
SAMPLES = re.findall(r"```text\n\$ fleetrules (.*?)\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def as_on_the_page(wakes, monkeypatch):
    Path("docs/fleet").mkdir(parents=True)
    Path("docs/fleet/board.json").write_text(to_json(BOARD), "utf-8")
    for name in ("docs/fleet/rules.md", "proposed.md"):
        Path(name).write_text(HOLD_DESIGN, "utf-8")
    monkeypatch.setattr(Machine, "snapshot", lambda *_: BOARD)


def test_every_command_of_the_page_runs(cli, as_on_the_page):
    assert len(COMMANDS) >= 2
    for command in COMMANDS:
        assert cli(*shlex.split(command))[0] == 0, command


def test_the_page_shows_what_is_printed(cli, as_on_the_page):
    assert len(SAMPLES) == PAGE.count("$ fleetrules") > 0
    for command, printed in SAMPLES:
        assert cli(*shlex.split(command))[1].endswith(printed.removeprefix("…\n"))
