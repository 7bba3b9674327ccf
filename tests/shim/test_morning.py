"""The morning's report as people read it, and what a wake that fails leaves for it."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from rich.cells import cell_len
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from fleetrules import Failed, Unknown
from fleetrules.formats import log_lines
from fleetrules.model.attempt import STOPPED
from fleetrules.wake import result
from fleetrules_shim.adapters.state.last_wake import LastWakeFile
from fleetrules_shim.checkout import config, config_file, keys
from tests.library.situations import DELIVERED, struck
from tests.support import night
from tests.support.build import (
    NOW,
    STRANGER,
    ago,
    attempt,
    claimed,
    ended,
    issue,
    past_failure,
    ready,
)


class TextFile(SingleFileSnapshotExtension):
    _write_mode = WriteMode.TEXT
    file_extension = _file_extension = "txt"


def test_an_ordinary_morning_is_short_and_shows_each_delivery_once():
    shown = night.shown(*night.ordinary(), rules=night.WITH_REPAIRS)
    assert len(shown.splitlines()) <= 50
    assert max(map(cell_len, shown.splitlines())) <= 80
    assert "Since 2026-09-05 00:00 UTC: 11 attempts, 5 delivered" in shown
    assert [shown.count(name) for name in ("#90", "#91", "#92", "#93", "#94", "#41")] == [1] * 6


def test_no_path_is_broken_in_a_narrow_terminal():
    path = "/srv/Application Support/OneDrive - Acme Pty Ltd/a-checkout/docs/fleet/rules.md"
    failure = log_lines.unknown(Unknown(path, f"is also in C:\\{'long' * 12}\\rules.md"))
    shown = night.shown(*night.ordinary(), failures=[failure], columns=30)
    whole = (path, failure.detail.split()[-1], "/lanes/lane-gh39", f"{night.ADDRESS}/pull/91")
    assert [each for each in whole if each not in shown] == []


def test_a_night_with_each_kind_of_need(snapshot):
    stopped = attempt(3, title="Stopped", reason=STOPPED)
    turned_down = replace(DELIVERED, title="Turned down")
    failed = past_failure(8, 30, taken_labels=("fleet:ready",), title="Edited")
    things = (
        *night.lane(1, "A question", "0.17", last_words="Should dates be UTC or local?"),
        *night.lane(2, "Too dear", "2.04", exit_code=3, cause="budget", error="passed $2"),
        *(stopped, ended(stopped), claimed(stopped)),
        *night.lane(4, "Refused", "0.30", cause="denied", denied=("Bash(npm test)",)),
        *night.lane(5, "No login", None, exit_code=1, cause="login", error="Invalid API key"),
        *(turned_down, claimed(turned_down)),
        *(failed, issue(8, struck(failed), author_edited_at=ago(10), **STRANGER)),
        ready(9, comment_count=2500),
    )
    typo = log_lines.unknown(Unknown("docs/fleet/rules.md:7", "there is no setting max-lane"))
    failures = (typo, Failed("dispatch for #5 exited non-zero", "exit 1"))
    shown = night.shown(*things, failures=failures, wake_minutes_ago=180, paused=True)
    assert shown == snapshot(extension_class=TextFile)


@pytest.fixture
def rung(cli, checkout, home):
    """Installs the checkout with a `notify-command`, and gives the first line of each call."""
    cli("install", ".", "--repo", "acme/app", "--board", "5")
    ring = json.dumps(["sh", "-c", f'read -r line; echo "$line" >>"{home}/rung"'], indent=2)
    with config_file.config_path().open("a") as file:
        print(f"notify-command = {ring}", file=file)
    (home / "rung").touch()
    return lambda: (home / "rung").read_text().splitlines()


def needs(cli):
    return " ".join(need["text"] for need in json.loads(cli("report", "--json")[1])["needs"])


def test_before_any_wake_the_report_says_so(cli, checkout):
    assert cli("report")[1] == "No wake has run yet.\n\nSo far: no attempts.\n"


def test_a_keys_file_that_stops_each_wake_is_a_need_until_it_is_mended(cli, rung):
    (path := keys.keys_path()).write_text("A=b\n")
    path.chmod(0o644)
    assert [cli("tick", "--env-file", path)[0] for _ in range(2)] == [1, 1]
    assert ("keys.env" in needs(cli), len(rung())) == (True, 1)
    assert "Nothing needs" not in cli("report")[1]
    path.chmod(0o600)
    cli("tick", "--env-file", path)
    assert ("keys.env" in needs(cli), "gh cannot be run" in needs(cli)) == (False, True)


@pytest.mark.parametrize("mistake", ["max-lanes = [", 'board-issue = "soon"'])
def test_a_config_that_cannot_be_used_still_rings_once(cli, rung, mistake):
    with config_file.config_path().open("a") as file:
        print(mistake, file=file)
    assert [cli("tick")[0] for _ in range(3)] == [1, 1, 1]
    [line] = rung()
    assert "config.toml" in line
    config_file.config_path().write_text(config_file.config_path().read_text().replace(mistake, ""))
    assert "config.toml" in needs(cli), "as of the last wake"


def test_a_state_that_cannot_be_written_rings_once_and_shows(cli, checkout, rung):
    state = config.open_config(checkout, os.environ).state
    (state / ".last-wake.json.partial").mkdir(parents=True)  # as root, permissions stop nothing
    for _ in range(2):
        cli("tick")
    assert (needs(cli), len(rung())) == ("could not write the state", 1)
    (state / ".last-wake.json.partial").rmdir()
    cli("tick")
    assert "could not write" not in needs(cli)


def test_a_dry_run_and_a_paused_wake_leave_no_result(cli, checkout, rung):
    cli("tick", "--dry-run")
    (checkout / "FLEET_PAUSE").touch()
    cli("tick")
    assert cli("report")[1].startswith("No wake has run yet.\nThe fleet is paused")


def test_a_last_wake_of_format_1_opens_whole(checkout, tmp_path):
    shutil.copy(Path(__file__).with_name("stored") / "last-wake.json", tmp_path)
    last = LastWakeFile(checkout, tmp_path).read()
    typo = log_lines.unknown(Unknown("rules.md:9", "there is no setting max-lane"))
    assert (last.at, [need.reason for need in last.needs]) == (NOW, [last.failures[0].detail])
    assert result.conclude(last, [typo], None, NOW)[1] == []  # it is not told again
    assert [own.standing for own in last.to_review] == [
        "checks failing, conflicts, changes requested"
    ]


def test_the_version(cli, capsys):
    with pytest.raises(SystemExit) as stop:
        cli("--version")
    assert (stop.value.code, capsys.readouterr().out[:13]) == (0, "fleetrules 0.")


@pytest.mark.parametrize("columns", [24, 33, 40])
def test_no_amount_is_split_or_cut_in_a_narrow_terminal(columns):
    def amounts(width):
        return re.findall(r"\$[\d.]*", night.shown(*night.ordinary(), columns=width))

    assert amounts(columns) == amounts(200)
