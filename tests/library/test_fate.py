"""What becomes of a turn: one answer for the release, the reap, the breaker and the report."""

from dataclasses import replace
from datetime import timedelta

import pytest

from fleetrules import GitHubError, Rules, Stop
from fleetrules.operator import report
from tests.library.situations import RELOGIN, RUNNING
from tests.support.build import (
    NOW,
    ago,
    attempt,
    board_issue,
    claimed,
    ended,
    failed_at_once,
    posts,
    pull,
    recorded,
    rules,
    said,
    scene,
    turn,
)

OTHER = attempt(8, minutes_ago=19)
GAVE_UP = "blocked: which database?"


def two_lanes_end(result, *comments, opened=False):
    things = []
    for lane in (RUNNING, OTHER):
        things += [claimed(lane, *comments), lane, ended(lane, result)]
        things += [pull(90 + lane.issue, lane.branch)] if opened else []
    return scene(*things)


@pytest.mark.parametrize(
    ("seen", "ending", "at_once", "blamed", "reported"),
    [
        (two_lanes_end(failed_at_once(seconds=3)), "released", True, True, "crashed"),
        (two_lanes_end(failed_at_once(seconds=4)), "released", False, True, "crashed"),
        (two_lanes_end(failed_at_once(changed=True)), "died", False, False, "crashed"),
        (two_lanes_end(failed_at_once(), opened=True), "delivered", False, False, "delivered"),
        (two_lanes_end(failed_at_once(), GAVE_UP), "died", False, False, "crashed"),
        (two_lanes_end(failed_at_once(cause="budget")), "released", True, True, "over budget"),
        (two_lanes_end(failed_at_once(cause="timeout")), "released", False, False, "timed out"),
        (two_lanes_end(failed_at_once(cause="denied")), "died", False, False, "refused a tool"),
        (two_lanes_end(failed_at_once(cause="limit")), "released", True, False, "usage limit"),
        (
            two_lanes_end(failed_at_once(cause="limit"), opened=True),
            *("delivered", False, False, "delivered"),
        ),
        (two_lanes_end(turn(seconds=1, changed=False)), "died", False, False, "no delivery"),
    ],
)
def test_every_duty_and_the_report_agree(seen, ending, at_once, blamed, reported):
    plan = seen.plan()
    after = recorded(plan, 7)
    assert (after.ending, after.failed_at_once, after.halted) == (ending, at_once, blamed)
    assert bool(posts(plan, "alarm")) == blamed
    [row] = report.build_report(scene(after).lanes).attempts
    assert row.result == reported


def test_a_failure_behind_a_pull_request_still_fails_the_wake():
    plan = two_lanes_end(failed_at_once(), opened=True).plan()
    assert [failed.reason for failed in plan.failures] == [
        f"dispatch for #{number} exited non-zero" for number in (7, 8)
    ]


def test_a_pull_request_that_is_closed_later_leads_to_a_reap_and_blames_no_machine():
    first = two_lanes_end(failed_at_once(), opened=True).plan()
    lanes = [recorded(first, number) for number in (7, 8)]
    plan = scene(*lanes, *map(claimed, lanes)).plan()
    assert (recorded(plan, 7).ending, posts(plan, "alarm")) == ("died", [])


@pytest.mark.parametrize(
    ("branch", "fields", "ending"),
    [
        ("fleet/gh7", {}, "delivered"),
        ("fleet/gh7", {"from_fork": True}, "died"),
        ("fleet/gh7", {"author": "passer-by"}, "died"),
        ("deps/gh7", {}, "died"),
    ],
)
def test_an_app_delivers_only_from_a_lanes_branch_here(branch, fields, ending):
    opened = pull(90, branch, **{"author": "lanes[bot]", "association": "NONE"} | fields)
    plan = scene(claimed(RUNNING), RUNNING, ended(RUNNING, turn()), opened).plan()
    assert recorded(plan, 7).ending == ending


@pytest.mark.parametrize(
    ("setting", "result", "author"),
    [
        ("zero-cost-fails = false", turn("0"), "operator"),
        ("trusted-authors = helper", turn(None, 1, cause="limit"), "helper"),
    ],
)
def test_a_turn_waits_for_the_rules_that_decide_its_fate(setting, result, author):
    opened = pull(90, "fleet/gh7", author=author, association="NONE")
    seen = scene(claimed(RUNNING), RUNNING, ended(RUNNING, result), opened, rules=rules(setting))
    unread = replace(seen, rules=Rules(None)).plan()
    assert [action for action in unread.actions if action.issue == 7] == []
    assert (recorded(seen.plan(), 7).ending, posts(seen.plan(), "alarm")) == ("delivered", [])


@pytest.mark.parametrize("struck", [False, True])
@pytest.mark.parametrize(("mended_ago", "halts"), [(1, False), (3, True)])
@pytest.mark.parametrize("skew", [0, 5, -5])
def test_a_login_that_was_mended_after_the_turn_halts_nothing(struck, mended_ago, halts, skew):
    alarm, mended = said(f"needs-operator: {RELOGIN}", 15), ago(mended_ago + skew)
    thread = [alarm, replace(said(f"resolved: {RELOGIN}"), created_at=mended)]
    if struck:
        thread = [replace(alarm, body=f"~~{alarm.body}~~", updated_at=mended)]
    plan = scene(
        *(board_issue(*thread), claimed(RUNNING), RUNNING),
        ended(RUNNING, failed_at_once(minutes_ago=2, cause="login")),
        markers=(Stop(RELOGIN, agent="pi"),),
        board={"github_time": ago(skew)},
    ).plan()
    after = recorded(plan, 7)
    assert (plan.status.needs_operator, after.ending, after.excused) == (halts, "released", True)


@pytest.mark.parametrize(
    ("stamp", "believed"),
    [(ago(2), ago(2)), (NOW + timedelta(days=30), ago(10)), (NOW - timedelta(days=30), ago(10))],
)
def test_an_end_that_a_wrong_clock_stamped_is_the_start_and_the_seconds_run(stamp, believed):
    lane = ended(RUNNING, replace(turn(None, 1, cause="outage"), ended_at=stamp))
    after = recorded(scene(claimed(RUNNING), RUNNING, lane).plan(), 7)
    assert (after.ended_at, after.turn.ended_at) == (believed, believed)


@pytest.mark.parametrize("error", [None, GitHubError("outage", "HTTP 502")])
def test_a_job_that_has_ended_is_collected_by_an_action_before_anything_is_stored(error):
    job = attempt(7, site="kubernetes")
    seen = scene(claimed(job), job, ended(job, turn(), receipt=False), board={"error": error})
    first, *rest = seen.plan().actions
    assert all(action.needs for action in rest if action.id.startswith(("record", "reap")))
    assert (first.type, [action.needs for action in rest[:1]]) == (
        "end_lane",
        [] if error else [(first.id,)],
    )
