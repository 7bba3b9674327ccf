"""`notify-command`, and the programs that a project names."""

import json
import sys

import pytest

from fleetrules_shim.adapters.state.recordings import read_document
from tests.support.github import BOARD

RING = """
import json, sys
with open(sys.argv[1], "a") as log:
    print(json.dumps([sys.argv[2:], sys.stdin.buffer.read().decode()]), file=log)
"""


@pytest.fixture
def rung(fleet, manager):
    """Each call's arguments and stdin."""
    log = fleet.root / "rung"
    log.touch()
    command = [sys.executable, "-c", RING, str(log), "fixed"]
    manager.environ["EDDA_MANAGER_NOTIFY_COMMAND"] = json.dumps(command)
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


def give_up(fleet, manager, words):
    fleet.github.ready(7)
    fleet.turn(hold=True)
    manager.tick()
    fleet.github.comment(7, f"blocked: {words}")
    manager.finish_lane(7)


def test_a_person_is_told_once_and_board_text_is_only_on_stdin(fleet, manager, rung):
    give_up(fleet, manager, words := "$(touch run) 需要金鑰 {issue}")
    for _ in range(3):
        manager.tick()
    [(arguments, text)] = rung()
    assert (arguments, words in text) == (["fixed"], True)
    assert text.splitlines()[1:] == [
        "comment on the issue and add the label fleet:rework, or run: fleetrules release 7",
        "https://github.localhost/acme/app/issues/7",
    ]
    assert not (manager.checkout / "run").exists()
    shown = manager.cli("report", "--since", "2999-01-01").out
    assert ("\nNeeds a person" in shown, words in shown) == (True, True)
    manager.cli("release", 7)
    assert "\nNothing needs a person" in manager.cli("report").out


def test_ghs_login_is_told_once_without_github(fleet, manager, rung):
    fleet.server.intercept = lambda request, answer: (401, {"message": "Bad credentials"})
    assert [manager.tick().code for _ in range(2)] == [1, 1]
    assert "gh auth login" in manager.cli("report").out
    fleet.server.intercept = fleet.server.plainly
    manager.tick()
    [(_, text)] = rung()
    assert text.splitlines() == [
        "acme/app: relogin gh on 4090",
        "gh auth login",
        f"https://github.localhost/acme/app/issues/{BOARD}",
    ]
    assert "\nNothing needs a person" in manager.cli("report").out


@pytest.mark.parametrize(
    "script", ["raise SystemExit('no route')", "import time; time.sleep(600)"], ids=["fail", "hang"]
)
def test_a_command_that_fails_or_hangs_is_a_warning(fleet, github, manager, script):
    github.ready(7)
    manager.inherit_lane(7, ended=True)
    command = json.dumps([sys.executable, "-c", script])
    ran = manager.tick(EDDA_MANAGER_NOTIFY_COMMAND=command, EDDA_MANAGER_GH_TIMEOUT="10")
    assert (ran.code, "warning: notify-command" in ran.out + ran.err) == (0, True), ran
    assert "blocked 1" in ran.out


def test_a_missing_notifier_is_named_and_holds_nothing_up(fleet, github, manager):
    manager.environ["EDDA_MANAGER_NOTIFY_COMMAND"] = '["ring"]'
    github.ready(7)
    ran = manager.tick()
    assert (ran.code, len(github.live_claims(7))) == (0, 1)
    for said in (ran.out + ran.err, manager.cli("doctor").out):
        assert ("ring is missing" in said, "EDDA_MANAGER_NOTIFY_COMMAND" in said) == (True, True)


@pytest.mark.parametrize("program", ["prepare", "{checkout}/bin/prepare"])
def test_a_missing_set_up_program_is_named_before_any_claim(github, manager, program):
    manager.environ["EDDA_MANAGER_SETUP_COMMAND"] = json.dumps([program])
    github.ready(7)
    ran, doctor = manager.tick(), manager.cli("doctor")
    assert (ran.code, "prepare" in ran.err, github.bodies(7)) == (1, True, [])
    assert (doctor.code, "1 problem would" in doctor.out, "setup-command" in doctor.out) == (
        1,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("name", "form", "code"),
    [("COMMAND", '["sh", "-c", ":", "{}"]', 0), ("COMMAND", "curl {}", 1), ("COMAND", "{}", 1)],
)
def test_a_webhook_is_in_no_snapshot_recording_or_comment(github, manager, name, form, code):
    manager.environ[f"EDDA_MANAGER_NOTIFY_{name}"] = form.format("https://a.invalid/MadeUp")
    assert manager.tick().code == code
    [recording] = (manager.state / "wakes").iterdir()
    shared = [manager.cli("snapshot").out, read_document(recording), *github.bodies(BOARD)]
    assert [text for text in shared if "MadeUp" in text] == []


def test_a_checkout_that_is_gone_is_told_once(manager, rung):
    gone, manager.checkout = manager.checkout, manager.checkout.rename(manager.home / "renamed")
    assert [manager.cli("tick", "--checkout", gone).code for _ in range(2)] == [1, 1]
    [(_, text)] = rung()
    assert str(gone) in text
