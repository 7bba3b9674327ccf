"""Races, kills and outages, with real processes."""

import itertools
import os
import signal
import sys
import threading
import time
from email.utils import formatdate

import psutil
import pytest

from tests.support.fleet import Manager, finish, wait_until
from tests.support.github import BOARD


def test_two_machines_that_claim_together_start_one_lane(fleet, github, manager):
    github.ready(7)
    other, together = Manager(fleet, "docs"), threading.Barrier(2)

    def meet(request, answer):
        if request.path.endswith("/7/comments"):
            together.wait(60)
        return answer()

    fleet.server.intercept = meet
    assert [finish(wake).code for wake in [manager.start(), other.start()]] == [0, 0]
    assert (fleet.dispatched(), len(github.bodies(7)), len(github.live_claims(7))) == ([7], 2, 1)
    assert "fleet:claimed" in github.items[7].labels


def test_a_second_wake_on_one_machine_says_so_and_ends(fleet, github, manager):
    seen = []

    def overlap(request, answer):
        fleet.server.intercept = fleet.server.plainly
        seen.append(manager.tick())
        return answer()

    fleet.server.intercept = overlap
    assert manager.tick().code == 0
    assert (seen[0].code, seen[0].out, "another wake is running" in seen[0].err) == (0, "", True)


@pytest.mark.parametrize("fault", ["kill", "lost reply"])
@pytest.mark.parametrize("nth", [2, 3, 4, 5], ids=["claim", "read", "label", "status"])
def test_the_next_wake_finishes_the_job(fleet, github, manager, nth, fault):
    github.ready(7)
    fleet.turn(hold=True)
    count = itertools.count(1)

    def strike(request, answer):
        reply = answer()
        if next(count) != nth:
            return reply
        if fault == "kill":
            os.killpg(wake.pid, signal.SIGKILL)
        return 502, "Bad Gateway"

    fleet.server.intercept = strike
    wake = manager.start()
    finish(wake)
    assert manager.tick().code == 0
    assert (fleet.dispatched(), len(github.bodies(7)), github.items[7].labels[-1]) == (
        [7],
        1,
        "fleet:claimed",
    )
    assert sum(body.startswith("in-progress") for body in github.bodies(BOARD)) == 1


def test_a_lane_is_reaped_only_when_its_last_process_is_gone(fleet, github, manager):
    github.ready(7)
    fleet.turn(hold=True)
    manager.tick()
    agent = psutil.Process(fleet.dispatches()[0]["pid"])
    for process, blocked in ((agent.parent(), 0), (agent, 1)):
        process.kill()
        wait_until(lambda p=process: not p.is_running() or p.status() == psutil.STATUS_ZOMBIE)
        assert f"blocked {blocked}" in manager.tick().out
    assert (manager.receipts / "lane-gh7.done").read_text() == "stopped\n"
    assert "`$0.20` charged" in github.bodies(BOARD)[0]


def test_a_child_that_the_agent_leaves_behind_ends_with_the_turn(fleet, github, manager):
    github.ready(7)
    fleet.program(
        "agent", f'{sys.executable} -c "import time; time.sleep(99)" &\necho $! >child; echo ok'
    )
    manager.tick(EDDA_MANAGER_DISPATCH_COMMAND='["agent"]')
    manager.finish_lane(7)
    child = int((manager.lanes / "lane-gh7/child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_a_lane_that_somebody_relaunched_is_left_to_run(fleet, github, manager):
    github.ready(7)
    manager.tick()
    manager.finish_lane(7)
    (manager.receipts / "lane-gh7.done").unlink()
    with (manager.receipts / "lane-gh7.log").open("a") as log:
        log.write("at work again\n")
    assert ("blocked 0" in manager.tick().out, (manager.receipts / "lane-gh7.done").exists()) == (
        True,
        False,
    )


@pytest.mark.parametrize(
    ("reply", "cause", "requests"),
    [
        ((502, "<html>"), "outage", 5),
        ((200, '{"data": {"vie'), "outage", 5),
        ((200, ""), "outage", 5),
        ((200, {"errors": [{"type": "RATE_LIMITED", "message": "slow down"}]}), "rate limit", 1),
        ((403, {"message": "You have exceeded a secondary rate limit"}), "rate limit", 1),
        ((401, {"message": "Bad credentials"}), "the login was refused", 1),
    ],
    ids=["502", "cut", "empty", "graphql-limit", "secondary", "401"],
)
def test_a_failed_read_is_named_and_decides_nothing(fleet, github, manager, reply, cause, requests):
    github.ready(7)
    fleet.server.intercept = lambda request, answer: reply
    ran = manager.tick()
    assert (ran.code, ran.out.startswith("in-progress 0"), len(fleet.server.requests)) == (
        1,
        True,
        requests,
    )
    assert f"FAILED GitHub read failed ({cause})" in ran.err
    assert ("relogin" in ran.err, "classic" in ran.err) == (reply[0] == 401, False)


def test_a_dead_login_is_logged_once_and_told_to_the_board_on_recovery(fleet, github, manager):
    fleet.server.intercept = lambda request, answer: (401, {"message": "Bad credentials"})
    assert ["relogin gh on 4090" in manager.tick().err for _ in range(2)] == [True, False]
    fleet.server.intercept = fleet.server.plainly
    assert manager.tick("--no-board").code == 0
    first_lines = [body.partition("\n")[0] for body in github.bodies(BOARD)]
    assert first_lines == ["needs-operator: relogin gh on 4090", "resolved: relogin gh on 4090"]
    assert not (manager.state / "needs-operator-gh.sent").exists()


@pytest.mark.parametrize("on_write", [False, True])
@pytest.mark.parametrize("header", ["Retry-After", "X-RateLimit-Reset"])
def test_a_rate_limit_is_obeyed_across_wakes(fleet, github, manager, header, on_write):
    github.ready(7)
    github.ready(8)
    limited = 429, {}, {header: 900 if header == "Retry-After" else int(time.time()) + 900}
    fleet.server.intercept = lambda request, answer: (
        limited if request.writes == on_write else answer()
    )
    runs = [manager.tick(), manager.tick()]
    assert ([ran.code for ran in runs], len(fleet.server.requests)) == ([1, 1], 1 + on_write)
    assert "GitHub asked us to wait until" in runs[1].err


def test_a_hung_gh_or_edda_is_given_up(fleet, github, manager):
    github.ready(7)
    fleet.program("edda", "while :; do :; done")
    assert "edda did not answer within 3 s" in manager.tick(EDDA_MANAGER_GH_TIMEOUT="3").err
    fleet.program("edda", "echo not an edda workspace >&2; exit 1")
    fleet.server.intercept = lambda request, answer: (fleet.server.closing.wait(), answer())[1]
    assert "FAILED GitHub read failed (timeout)" in manager.tick(EDDA_MANAGER_GH_TIMEOUT="1").err
    assert github.bodies(7) == []


def test_a_wrong_clock_withholds_dispatch(fleet, github, manager):
    github.ready(7)
    fleet.server.intercept = lambda request, answer: (
        *answer(),
        {"Date": formatdate(time.time() + 900, usegmt=True)},
    )
    ran = manager.tick()
    assert (ran.code, "15 minutes behind GitHub's" in ran.err, github.bodies(7)) == (1, True, [])


def test_the_pause_stops_a_wake_under_way_and_its_claim_is_used_later(fleet, github, manager):
    github.ready(7)
    pause = manager.checkout / "FLEET_PAUSE"
    fleet.server.intercept = lambda request, answer: (request.writes and pause.touch(), answer())[1]
    assert (manager.tick().code, fleet.dispatched()) == (0, [])
    fleet.server.intercept = fleet.server.plainly
    pause.unlink()
    assert (manager.tick().code, fleet.dispatched(), len(github.bodies(7))) == (0, [7], 1)


def test_without_a_state_folder_nothing_is_claimed_and_it_is_said_once(fleet, github, manager):
    github.ready(7)
    manager.state.write_text("in the way")
    assert [manager.tick("--no-board").code for _ in range(2)] == [1, 1]
    [told] = github.bodies(BOARD)
    assert (str(manager.state) in told, github.bodies(7)) == (True, [])


def test_a_bad_board_number_is_logged_before_any_request(fleet, manager):
    assert (manager.tick(EDDA_BOARD_ISSUE="five").code, fleet.server.requests) == (1, [])
    assert "EDDA_BOARD_ISSUE" in (manager.state / "tick.log").read_text("utf-8")


def test_a_state_folder_serves_one_repository(fleet, manager):
    assert "wrong repository" in manager.tick(EDDA_REPO="acme/typo").err
    assert manager.tick().code == 0
    fleet.server.requests.clear()
    ran = manager.tick(EDDA_REPO="acme/other")
    writes = [request for request in fleet.server.requests if request.writes]
    assert (ran.code, "serves acme/app" in ran.err, writes) == (1, True, [])
