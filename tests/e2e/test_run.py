"""`run`, and a pool of two checkouts, with real git and gh."""

import copy
import json
import os
import signal
import sys
from contextlib import contextmanager

import pytest

from tests.support.fleet import RULES, finish, wait_until


@contextmanager
def running(manager, *flags, stop=signal.SIGTERM):
    """Yields a list that holds how `run` ended, once the block is over."""
    process, ended = manager.start(sys.executable, "-m", "fleetrules_shim", "run", *flags), []
    try:
        yield ended
    finally:
        os.killpg(process.pid, stop)
        ended.append(finish(process))


def wakes(manager):
    log = manager.state / "manager.log"
    return log.read_text().count("=== MANAGER TICK EXIT") if log.exists() else 0


def test_a_freed_lane_is_filled_and_the_last_outlives_ctrl_c(fleet, github, manager):
    manager.environ["EDDA_MANAGER_MAX_LANES"] = "1"
    for number in (7, 8):
        github.ready(number)
    fleet.turn(hold=True)
    with running(manager, stop=signal.SIGINT) as ended:
        wait_until(lambda: wakes(manager) == 1)
        os.kill(fleet.dispatches()[0]["pid"], signal.SIGKILL)
        fleet.wait_for_dispatches(2)
    assert (ended[0].code, fleet.dispatched()) == (0, [7, 8])
    assert "by 4090/manager\n=== MANAGER TICK EXIT code=0 ===\n" in ended[0].out
    assert "lane-gh8  running" in manager.cli("lanes").out


def test_it_survives_a_failed_wake_and_takes_up_changed_rules(fleet, github, manager):
    github.ready(7)
    manager.rules.write_text(RULES.replace("5 USD a day.", "5 USD a day. `manager.max-lane = 1`"))
    manager.environ["EDDA_MANAGER_INTERVAL"] = "1"
    with running(manager) as ended:
        wait_until(lambda: wakes(manager) >= 2)
        manager.rules.write_text(RULES)
        fleet.wait_for_dispatches(1)
    assert (ended[0].code, ended[0].out.count("EXIT code=1") >= 2) == (0, True)


@pytest.fixture
def pool(fleet, github, manager):
    """Gives a second checkout, which shares the first's board under another machine's name."""

    def make(tables):
        other = copy.copy(manager)
        other.checkout, other.state = manager.home / "second", manager.home / "second-state"
        fleet.git(manager.home, "clone", "-q", "../origin", "second")
        assert other.cli("install", ".").code == 0
        for name in ("EDDA_MANAGER_MACHINE", "EDDA_LANES_DIR"):
            del manager.environ[name]
        for one, name in ((manager, "a"), (other, "b")):
            tables += f'\n[checkouts."{one.checkout}"]\nmachine = "{name}"\nmachines = "a, b"\n'
            tables += (
                f'state = "{one.state}"\nlanes-dir = "~/{name}-logs"\nlane-root = "~/{name}"\n'
            )
        (manager.home / ".config/fleetrules/config.toml").write_text(tables)
        for number in (2, 3, 4, 5):
            github.ready(number, ["lane:a" if number < 4 else "lane:b"])
        fleet.turn(hold=True)
        return other

    return make


def test_wakes_that_overlap_do_not_pass_the_pool_nor_claim_in_vain(fleet, github, manager, pool):
    other = pool("[pool]\nmax-lanes = 3\ndaily-budget = 5")
    assert [finish(wake).code for wake in (manager.start(), other.start())] == [0, 0]
    fleet.wait_for_dispatches(3)
    assert (
        sum(len(github.bodies(number)) for number in (2, 3, 4, 5)) == len(fleet.dispatched()) == 3
    )
    found = json.loads(manager.cli("report", "--all", "--json").out)
    assert sorted(len(each["attempts"]) for each in found["checkouts"]) == [1, 2]
    assert found["pool"] == {"lanes": 3, "max_lanes": 3, "charged": "0.6", "daily_budget": "5"}


@pytest.mark.parametrize(
    ("tables", "named"),
    [("[pool]\nmax-lane = 1", "config.toml:2"), ("[pool]\nmax-lanes = 9", "gh1-torn.json")],
)
def test_a_pool_that_cannot_be_read_starts_nothing(fleet, manager, pool, tables, named):
    other = pool(tables)
    (other.state / "attempts").mkdir(parents=True)
    (other.state / "attempts/gh1-torn.json").write_text("{")
    ran = manager.tick()
    assert (ran.code, named in ran.err, fleet.dispatched()) == (1, True, [])
    assert named in manager.cli("report", "--all", "--json").out


def test_a_member_that_has_no_state_yet_can_be_planned(manager, pool):
    pool("[pool]\nmax-lanes = 9")
    assert (manager.state.exists(), manager.cli("plan").code) == (False, 0)


def test_a_checkout_whose_state_the_others_cannot_find_starts_nothing(fleet, manager, pool):
    pool("[pool]\nmax-lanes = 9")
    ran = manager.tick(EDDA_MANAGER_STATE=str(manager.home / "hidden"))
    assert (ran.code, "the pool looks for" in ran.err, fleet.dispatched()) == (1, True, [])


def test_one_broken_checkout_stops_neither_the_wakes_nor_the_report(fleet, manager, pool):
    pool('[defaults]\nmax-lanes = 1\n[checkouts."/no/such/checkout"]\nrepo = "acme/gone"')
    with running(manager, "--all") as ended:
        fleet.wait_for_dispatches(2)
    assert (ended[0].code, fleet.dispatched()) == (0, [2, 4])
    ran = manager.cli("report", "--all")
    assert (ran.code, ran.out.count("== acme/app"), "/no/such/checkout" in ran.out) == (1, 2, True)


def test_a_member_whose_state_is_gone_is_not_taken_for_empty(fleet, manager, pool):
    other = pool("[pool]\nmax-lanes = 1")
    assert other.tick().code == 0
    other.state.rename(manager.home / "elsewhere")
    ran = manager.tick()
    assert (ran.code, "state folder is gone" in ran.err, len(fleet.dispatched())) == (1, True, 1)


def test_rules_names_a_bad_setting_of_the_pool(manager, pool):
    pool("[pool]\ndaily_budget = 5")
    ran = manager.cli("rules")
    assert (ran.code, "config.toml:2" in ran.out) == (1, True)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")
def test_it_outlives_a_full_disk_under_its_output(manager):
    manager.environ["EDDA_MANAGER_INTERVAL"] = "1"
    process = manager.start("sh", "-c", f"exec {sys.executable} -m fleetrules_shim run >/dev/full")
    wait_until(lambda: wakes(manager) >= 2 or process.poll() is not None)
    process.terminate()
    assert (finish(process).code, wakes(manager) >= 2) == (0, True)
