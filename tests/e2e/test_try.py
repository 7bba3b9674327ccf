"""`doctor --try`, with an agent that is a shell script and speaks as pi does."""

import json
import signal
import sys
from decimal import Decimal

import pytest

from tests.support.fleet import finish, wait_until

DIRECT = {"EDDA_MANAGER_RUNNER": "direct"}
# It runs the indented lines of its brief. Its gh is a function, which knows only GH_REPO.
OBEY = """gh() { [ -n "$GH_REPO" ]; }
while IFS= read -r line; do case $line in "    "*) %s eval "$line" >&2;; esac; done"""


def says(cost=0.03, stop="stop", error=""):
    usage = {"input": 9, "cost": {"total": cost}} if cost else {}
    message = {"role": "assistant", "stopReason": stop, "errorMessage": error, "usage": usage}
    return f"echo '{json.dumps({'type': 'message_end', 'message': message})}'"


@pytest.fixture
def agent(fleet):
    def put(*lines):
        start = f'[ "$1" = --version ] && exit; : >{fleet.root}/started'
        fleet.program("pi", "\n".join([start, *lines]))

    return put


def tried(manager, **environ):
    ran = manager.cli("doctor", "--try", "--json", **DIRECT | environ)
    findings = [each for each in json.loads(ran.out)["findings"] if each["topic"] == "try"]
    return ran.code, [each["message"] for each in findings if each["level"] != "ok"]


def charged(manager):
    return Decimal(
        json.loads(manager.cli("plan", "--json", **DIRECT).out)["status"]["charged_today"]
    )


def test_it_proves_each_step_is_charged_once_and_leaves_nothing_behind(fleet, manager, agent):
    agent(OBEY % "", says())
    refs = [fleet.git(each, "show-ref") for each in (manager.checkout, fleet.root / "origin")]
    assert manager.cli("doctor", **DIRECT).code == 0
    assert not (fleet.root / "started").exists()

    assert tried(manager) == (0, [])
    assert refs == [
        fleet.git(each, "show-ref") for each in (manager.checkout, fleet.root / "origin")
    ]
    assert [path.name for path in manager.lanes.rglob("*")] == [".confined"]
    assert manager.tick(**DIRECT).code == 0
    assert charged(manager) == Decimal("0.03")
    assert [path.read_text() for path in manager.state.glob("cost-*")] == ["0.03\n"]
    assert (manager.state / "dispatched.tsv").read_text() == ""
    assert "doctor --try" in manager.cli("report").out


@pytest.mark.parametrize(
    ("script", "step", "cost"),
    [
        ([says(0, "error", "401 invalid x-api-key")], "login", "0"),
        ([says()], "command", "0.03"),
        ([OBEY % 'case $line in *"git commit"*) continue;; esac;', says()], "commit", "0.03"),
        (["export GIT_ALLOW_PROTOCOL=none", OBEY % "", says()], "push", "0.03"),
        (["GH_REPO=", OBEY % "", says()], "gh", "0.03"),
    ],
)
def test_it_names_the_step_that_failed(manager, agent, script, step, cost):
    agent(*script)
    code, [failure] = tried(manager)
    assert (code, failure.partition(":")[0], charged(manager)) == (1, step, Decimal(cost))


def test_it_does_not_pass_the_days_cap(fleet, manager, agent):
    agent(says())
    code, [failure] = tried(manager, EDDA_MANAGER_DAILY_BUDGET="0.1")
    assert (code, "would pass the cap" in failure) == (1, True)
    assert not (fleet.root / "started").exists()


@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
def test_a_turn_that_is_interrupted_is_charged_its_budget(fleet, manager, agent, name):
    agent(says(stop="toolUse"), "exec /bin/sleep 100")
    doctor = manager.start(sys.executable, "-m", "fleetrules_shim", "doctor", "--try", **DIRECT)
    wait_until(lambda: (log := manager.state / "try.log").exists() and log.read_bytes())
    assert (manager.tick(**DIRECT).code, charged(manager)) == (0, Decimal("0.2"))
    doctor.send_signal(getattr(signal, name))
    assert (finish(doctor).code, charged(manager)) == (1, Decimal("0.2"))
    assert [path.name for path in manager.lanes.rglob("*")] == [".confined"]
