"""Which lanes are reaped, ended quietly or left alone (R3, R17), and when they are forgotten."""

from dataclasses import replace

import pytest

from fleetrules import GitHubError, Rules, Unknown
from tests.library.situations import DEAD, RUNNING, struck
from tests.support.build import (
    ago,
    alive,
    attempt,
    claim,
    claimed,
    ended,
    issue,
    past_failure,
    posts,
    pull,
    ready,
    recorded,
    rules,
    scene,
    started,
    turn,
)

DELIVERED = replace(DEAD, ending="delivered", pull_request=90, reaped_at=ago(50))
LANE = (claimed(RUNNING), RUNNING, ended(RUNNING))


def kinds(plan):
    return [action.type for action in plan.actions]


def reaped(plan):
    return [post.issue for post in posts(plan, "reap")]


def test_a_lane_whose_issue_was_not_read_waits_and_the_others_are_reaped():
    unread = attempt(6)
    plan = scene(unread, ended(unread), *LANE).plan()
    assert {action.issue for action in plan.actions if action.type != "mark"} == {7}
    assert reaped(plan) == [7]


def test_a_settled_delivery_is_not_reaped_when_its_issue_is_reopened():
    settled = replace(DELIVERED, settled=True)
    [action] = scene(claimed(settled), settled).plan().actions
    assert action.marker.text == "#7 is blocked"


@pytest.mark.parametrize(
    "trouble",
    [
        {},
        {"board": {"error": GitHubError("outage", "HTTP 502")}},
        {"board": {"github_time": ago(600)}},
        {"unknowns": (Unknown("lane-gh7.done", "torn", 7),)},
        {"rules": Rules(None)},
    ],
    ids=["none", "no board", "wrong clock", "torn receipt", "no rules"],
)
def test_an_agent_without_its_supervisor_is_ended_by_the_first_wake(trouble):
    lane = attempt(7, minutes_ago=1)
    orphan = replace(alive(lane), supervised=False)
    for seen, ends in ((orphan, 1), (alive(lane), 0)):
        assert kinds(scene(claimed(lane), lane, seen, **trouble).plan()).count("end_lane") == ends


def test_a_lane_of_which_something_is_unknown_is_not_reaped():
    assert reaped(scene(*LANE, unknowns=(Unknown("lane-gh7", "torn", 7),)).plan()) == []


def test_unreadable_rules_delay_no_reap_when_there_is_no_pull_request():
    assert reaped(scene(*LANE, rules=Rules("")).plan()) == [7]


@pytest.mark.parametrize(("classic", "issues"), [(False, [7]), (True, [])])
def test_our_own_receipt_leads_to_a_reap_except_in_classic_mode(classic, issues):
    lane = ended(RUNNING, own_receipt=True)
    assert reaped(scene(*LANE[:2], lane, board={"classic": classic}).plan()) == issues


def test_a_delivery_is_recorded_once():
    seen = scene(claimed(DELIVERED), DELIVERED, ended(DELIVERED), pull(90, "gh7"))
    assert seen.plan().actions == ()


def test_a_merge_keeps_the_time_of_the_delivery():
    seen = scene(claimed(DELIVERED), DELIVERED, pull(90, "gh7", state="merged"))
    after = recorded(seen.plan(), 7)
    assert (after.ending, after.reaped_at) == ("merged", ago(50))


def test_a_delivery_that_is_closed_unmerged_is_reaped_though_its_receipt_and_worktree_are_gone():
    [post] = posts(scene(claimed(DELIVERED), DELIVERED).plan())
    assert post.body.startswith(f"blocked: lane died at {DELIVERED.head}\n")


def test_a_reap_that_a_killed_wake_posted_is_only_recorded():
    [post] = posts(scene(*LANE).plan())
    plan = scene(claimed(RUNNING, post.body), *LANE[1:]).plan()
    assert (posts(plan), recorded(plan, 7).ending) == ([], "died")


def test_an_issue_is_not_claimed_again_by_the_wake_that_reaps_it():
    plan = scene(ready(7, struck(RUNNING)), *LANE[1:], rules=rules("retry-after = 0")).plan()
    assert (reaped(plan), started(plan), plan.verdict(7).reason) == ([7], [], "next_wake")
    assert "claim stands" not in posts(plan)[0].body


@pytest.mark.parametrize(
    ("things", "actions"),
    [
        ([DEAD, issue(7, state="closed")], ["record"]),
        ([replace(DEAD, timeout=9000), issue(7, state="closed"), alive(DEAD)], []),
        ([attempt(7, "ended", 60, started_at=None)], []),
        ([attempt(7, "intended", 90)], []),
        ([attempt(7, "ended", 61, started_at=None, settled=True)], ["archive"]),
        ([past_failure(7, 4000, settled=True, ended_at=ago(2880))], []),
        ([past_failure(7, 4000, settled=True, ended_at=None)], ["archive"]),
        ([past_failure(7, 4000, settled=True, turn=turn(), booked=True)], ["archive"]),
    ],
)
def test_an_attempt_is_let_go_only_when_nothing_can_depend_on_it(things, actions):
    assert kinds(scene(*things).plan()) == actions


def test_an_attempt_is_not_archived_before_its_cost_is_booked():
    seen = scene(past_failure(7, 4000, settled=True, turn=turn()))
    seen = replace(seen, budget=replace(seen.budget, unknowns=(Unknown("cost", "torn", 7),)))
    assert "archive" not in kinds(seen.plan())


def test_nothing_is_archived_by_a_wrong_clock():
    seen = scene(past_failure(7, 4000, settled=True), board={"github_time": ago(4000)})
    assert "archive" not in kinds(seen.plan())


@pytest.mark.parametrize(
    ("closed", "settings"),
    [
        (issue(7, claim(RUNNING)), ()),  # the fleet's guard takes `fleet:ready` off
        (claimed(RUNNING, state="closed"), ("stop-on-close = false",)),
        (claimed(RUNNING, state="closed"), ("stop-on-close = flase",)),
    ],
)
def test_what_does_not_end_a_running_lane(closed, settings):
    plan = scene(closed, RUNNING, alive(RUNNING), rules=rules(*settings)).plan()
    assert "end_lane" not in [action.type for action in plan.actions]


def test_anothers_later_delivery_is_not_our_dead_lanes():
    theirs = ready(7, struck(DEAD), "taking: docs/manager")
    assert scene(theirs, DEAD, pull(90, "fleet/gh7")).plan().actions == ()


@pytest.mark.parametrize("stage", ["running", "releasing"])
def test_a_lane_that_is_ended_under_a_wrong_clock_ends_at_githubs_time(stage):
    lost = replace(RUNNING, stage=stage)
    seen = scene(claimed(lost), lost, ended(lost), board={"github_time": ago(0)})
    next_year = replace(seen, board=replace(seen.board, taken_at=ago(-525_600)))
    assert recorded(next_year.plan(), 7).ended_at == ago(0)


def test_a_lane_whose_issue_takes_no_more_comments_is_reaped_without_one():
    plan = scene(claimed(RUNNING, comment_count=2500), RUNNING, ended(RUNNING)).plan()
    assert (posts(plan, "reap"), recorded(plan, 7).ending, plan.status.blocked) == ([], "died", 1)


@pytest.mark.parametrize(
    ("minutes", "counts"), [(3 * 1440, "0 · blocked 1"), (10, "1 · blocked 0")]
)
def test_an_issue_reopened_after_its_attempt_was_archived_waits_for_a_person(minutes, counts):
    plan = scene(claimed(attempt(7, minutes_ago=minutes))).plan()
    assert (plan.status.line.startswith(f"in-progress {counts}"), started(plan)) == (True, [])
    assert plan.verdicts[0].remedy == "fleetrules release 7"
