"""The verbs that people type."""

import json

import pytest

from tests.support.github import BOARD


@pytest.fixture
def busy(github):
    github.ready(7, title="修正 [bold]解析器[/bold] \x1b[31m" + "很長" * 40)
    github.ready(8)
    github.comment(8, "taking: docs/worker-1")
    github.issue(9)


def test_the_views_work_while_paused_and_leave_no_trace(fleet, manager, busy):
    (manager.checkout / "FLEET_PAUSE").touch()
    before = manager.files()
    for view in (
        ["plan"],
        ["why", 7],
        ["snapshot"],
        ["rules"],
        ["lanes"],
        ["report"],
        ["doctor"],
        ["schedule"],
    ):
        assert manager.cli(*view).code == 0
        assert json.loads(manager.cli(*view, "--json").out)["format_version"] in (1, 2)
    assert (manager.files(), any(request.writes for request in fleet.server.requests)) == (
        before,
        False,
    )


def test_why(manager, busy):
    assert "#8 waits: claimed by docs/worker-1" in manager.cli("why", 8).out
    assert "gh issue edit 9 --repo acme/app --add-label fleet:ready" in manager.cli("why", 9).out
    assert manager.cli("why", 404) == (
        1,
        "",
        "fleetrules: there is no issue #404 in the repository\n",
    )


def test_a_wake_is_recorded_replayed_and_reported(fleet, manager, busy):
    log = manager.home / "logs/manager.log"
    assert manager.cli("tick", "--log", log).code == 0
    assert log.read_text("utf-8").endswith("by 4090/manager\n=== MANAGER TICK EXIT code=0 ===\n")
    manager.finish_lane(7)
    fleet.server.requests.clear()
    replayed = json.loads(manager.cli("replay", "last", "--json").out)
    assert (replayed["same"], replayed["verdicts"][0]["reason"]) == (True, "dispatch")
    assert "Today's code decides the same." in manager.cli("replay", "2999-01-01T00:00").out
    assert "no wake is recorded by" in manager.cli("replay", "2001-01-01T00:00Z").err
    assert "1 to start" in manager.cli("plan", "--from", replayed["recording"]).out
    assert "$0.05 spent" in manager.cli("report", "--since", "1h").out
    assert "no attempts" in manager.cli("report", "--since", "2999-01-01").out
    assert fleet.server.requests == []


def test_stop_then_release(fleet, github, manager, busy):
    fleet.turn(hold=True)
    manager.tick()
    assert "lane-gh7  running" in manager.cli("lanes").out
    assert "fleetrules stop 7" in manager.cli("release", 7).err
    assert [manager.cli(verb, 7).code for verb in ("stop", "stop", "release")] == [0, 0, 0]
    assert ((manager.receipts / "lane-gh7.done").read_text(), github.live_claims(7)) == (
        "stopped\n",
        [],
    )
    assert json.loads(manager.cli("why", 7, "--json").out)["reason"] == "dispatch"


def test_resolve_lifts_the_stop_after_a_free_turn(fleet, github, manager, busy):
    fleet.turn(cost=0)
    github.ready(10)
    assert "needs-operator 1" in manager.tick(EDDA_MANAGER_MAX_LANES="1").out
    assert 'fleetrules resolve "relogin pi on 4090"' in manager.cli("why", 10).out
    assert manager.cli("resolve").code == 0
    assert github.bodies(BOARD)[-1].startswith("resolved: relogin pi on 4090\n")
    assert "starts at the next wake" in manager.cli("why", 10).out


def test_the_doctor_on_the_first_day(github, manager):
    github.ready(7)
    github.comment(7, "taking: 4090/manager at 2026-09-05T00:00:00Z")
    github.ready(8)
    manager.inherit_lane(8, ended=False)
    manager.rules.write_text(manager.rules.read_text().replace("5 USD", "6 USD"))
    ran = manager.cli("doctor", EDDA_MANAGER_DAILY_BUDGET="9", COLUMNS="200")
    remedies = [line.partition("remedy: ")[2] for line in ran.out.splitlines() if "remedy" in line]
    remedies = [each for each in remedies if not each.startswith("install gh")]  # if it is old
    assert (ran.code, remedies[2:]) == (
        0,
        [
            "unset EDDA_MANAGER_DAILY_BUDGET",
            "fleetrules release 7",
            "fleetrules stop 8",
            "protect main by one of the recipes in docs/safety.md",
            "git diff origin/HEAD -- docs/fleet/rules.md",
        ],
    )
    assert (manager.cli("release", 7).code, github.live_claims(7)) == (0, [])
    del github.items[BOARD]
    assert manager.cli("doctor").code == 1


def test_why_speaks_of_pull_requests_in_plain_words(github, manager):
    github.ready(2)
    github.ready(3, blocked_by=[2])
    github.pull(92, "fleet/gh2", closes=[2])
    assert "to unblock: merge #92, which closes #2\n" in manager.cli("why", 3).out
    assert manager.cli("why", 92).err == "fleetrules: #92 is a pull request; try `why 2`\n"
    github.items[92].state, github.items[2].state = "MERGED", "CLOSED"
    assert manager.cli("why", 2).out.startswith("#2 done: merged as #92\n")
