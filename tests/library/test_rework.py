"""One label buys one turn; and the labels that a claim takes off go back when they should."""

from dataclasses import replace

import pytest

from fleetrules import Dispatch, Label
from fleetrules.operator import commands
from fleetrules.wake import act
from tests.library.situations import (
    DEAD,
    DELIVERED,
    OURS,
    REWORKING,
    RUNNING,
    asks_for_rework,
    rework_ends,
    struck,
)
from tests.support.build import (
    STRANGER,
    ago,
    alive,
    attempt,
    claim,
    ended,
    failed_at_once,
    issue,
    past_failure,
    posts,
    pull,
    recorded,
    rules,
    scene,
    script_row,
    started,
    turn,
)
from tests.support.wakes import after

MERGED = replace(OURS, state="merged")
WON = replace(REWORKING, stage="claimed", started_at=None)


def dispatch(seen):
    [found] = [action for action in seen.plan().actions if isinstance(action, Dispatch)]
    return found


def put_on(plan):
    return [a.name for a in plan.actions if isinstance(a, Label) and a.present]


def put_on_by_release(seen):
    actions = commands.release_issues(seen.rules, seen.board, seen.lanes, [7])[7].unwrap()
    return [a.name for a in actions if isinstance(a, Label) and a.present]


def test_no_turn_starts_while_its_label_is_on():
    assert dispatch(scene(asks_for_rework(DELIVERED), DELIVERED, OURS)).needs == (
        "unlabel #7 fleet:rework",
    )


def test_it_skips_back_off_and_max_attempts_but_not_the_cap_or_other_holds():
    history = [past_failure(7, age) for age in (30, 20, 3)]
    asked = issue(7, labels=["fleet:rework"])
    assert started(scene(asked, *history).plan()) == [7]
    assert scene(asked, spent=["5"]).plan().verdict(7).reason == "budget"
    assert scene(replace(asked, blocked_by=("#1",))).plan().verdict(7).reason == "blocked_by"


def test_a_dead_lane_resumes_on_its_own_branch():
    started = dispatch(scene(asks_for_rework(DEAD), DEAD))
    assert (started.attempt.branch, DEAD.head in started.brief) == ("fleet/gh7", True)


def test_a_running_lane_and_a_recent_claim_without_a_record_hold_it():
    assert scene(asks_for_rework(RUNNING), RUNNING, alive(RUNNING)).plan().actions == ()
    assert scene(asks_for_rework(RUNNING), MERGED).plan().verdict(7).reason == "claimed"


@pytest.mark.parametrize(
    "theirs", [replace(OURS, from_fork=True), replace(OURS, **STRANGER), pull(90, "feat/gh7-x")]
)
def test_only_our_own_lanes_pull_request_is_reworked(theirs):
    plan = scene(asks_for_rework(DELIVERED), DELIVERED, theirs).plan()
    assert (started(plan), plan.verdict(7).remedy) == ([], "merge or close #90")


@pytest.mark.parametrize(
    ("things", "branch"),
    [
        ([pull(90, "", closes=(7,), state="merged")], "fleet/gh7-2"),
        ([MERGED, pull(90, "", closes=(7,), state="merged")], "fleet/gh7-2"),
        ([MERGED, pull(91, "fleet/gh7-4", state="merged")], "fleet/gh7-5"),
        ([MERGED, past_failure(7, 30, generation=2, earlier_pulls=("#90",))], "fleet/gh7-2"),
    ],
)
def test_the_branch_after_a_merge(things, branch):
    assert dispatch(scene(issue(7, labels=["fleet:rework"]), *things)).attempt.branch == branch


@pytest.mark.parametrize(
    ("seen", "ending", "blocked"),
    [
        (rework_ends(turn(pushed=True)), "delivered", 0),
        (rework_ends(turn(), pull(91, "fleet/gh7-b", files=0)), "delivered", 0),
        (rework_ends(turn()), "died", 1),
        (rework_ends(turn(None, 1, changed=False)), "released", 1),
    ],
)
def test_a_rework_has_delivered_only_if_it_pushed_or_opened_a_pull_request(seen, ending, blocked):
    plan = seen.plan()
    assert (recorded(plan, 7).ending, plan.status.blocked, put_on(plan)) == (ending, blocked, [])


def test_an_earlier_merge_does_not_end_a_rework():
    afresh = replace(REWORKING, reworked_pull=None, generation=2, earlier_pulls=("#90",))
    thread = issue(7, claim(afresh), labels=["fleet:claimed"])
    plan = scene(thread, afresh, replace(alive(afresh), alive=False, receipt=True), MERGED).plan()
    assert (recorded(plan, 7).ending, len(posts(plan, "reap"))) == ("died", 1)


def test_a_reworked_pull_request_that_is_closed_is_reaped_once():
    second = replace(REWORKING, stage="ended", ending="delivered", pull_request=90)
    thread = issue(7, struck(DELIVERED), claim(second))
    assert len(posts(scene(thread, DELIVERED, second).plan(), "reap")) == 1


def test_a_wake_killed_after_taking_the_label_off_is_finished_by_the_next():
    thread = issue(7, struck(DELIVERED), claim(WON))
    assert started(scene(thread, DELIVERED, WON, OURS).plan()) == [7]


@pytest.mark.parametrize(
    "things",
    [[issue(7, claim(WON)), OURS], [issue(7, claim(WON), labels=["fleet:rework"]), MERGED]],
    ids=["label taken off", "merged"],
)
def test_what_changes_between_claim_and_start_withdraws_it(things):
    intended = replace(WON, stage="intended", taken_labels=())
    assert act.arbitrate(scene(*things, DELIVERED), intended).attempt.stage == "releasing"


def test_a_withdrawn_rework_gets_its_label_back_while_its_claim_keeps_other_machines_off():
    plan = scene(issue(7, claim(WON)), DELIVERED, WON, OURS, spent=["5"]).plan()
    writes = [action.type for action in plan.actions if action.type in ("label", "release")]
    assert (put_on(plan), writes) == (["fleet:rework"], ["label", "release"])
    assert recorded(plan, 7).taken_labels == ()


@pytest.mark.parametrize(
    ("claimed_ago", "is_rework", "back"),
    [(10, True, []), (10, False, ["fleet:rework"]), (35, True, ["fleet:rework"])],
    ids=["used since", "a plain attempt since", "a rival that lost to us"],
)
def test_a_label_that_another_machine_has_used_goes_back_no_second_time(
    claimed_ago, is_rework, back
):
    ours = replace(WON, stage="ended", ending="released", claimed_at=ago(36), ended_at=ago(30))
    theirs = replace(
        WON, identity="docs/manager", token="b", claimed_at=ago(claimed_ago), rework=is_rework
    )
    thread = issue(7, struck(ours), replace(struck(theirs), created_at=theirs.claimed_at))
    plan = scene(thread, replace(ours, excused=True), spent=["5"]).plan()
    assert (put_on(plan), recorded(plan, 7).taken_labels) == (back, ())


@pytest.mark.parametrize(("edited_ago", "back"), [(90, ["fleet:ready"]), (5, [])])
def test_no_label_goes_back_on_a_body_that_a_stranger_edited_meanwhile(edited_ago, back):
    over = past_failure(7, 30, taken_labels=("fleet:ready",))
    thread = issue(7, struck(over), author_edited_at=ago(edited_ago), **STRANGER)
    plan = scene(thread, over).plan()
    assert (put_on(plan), recorded(plan, 7).taken_labels) == (back, ())


def test_no_new_claim_is_made_until_the_ready_label_is_surely_back():
    over = past_failure(7, 60, taken_labels=("fleet:ready",))
    actions = scene(issue(7, struck(over)), over).plan().actions
    label, given_back, intended, new_claim = actions[:4]
    assert (label.name, new_claim.type) == ("fleet:ready", "claim")
    assert (given_back.needs, intended.needs) == ((label.id,), (given_back.id,))


def test_the_ready_label_stays_off_while_our_claim_stands():
    dead = replace(DEAD, taken_labels=("fleet:ready",))
    assert put_on(scene(issue(7, claim(dead)), dead).plan()) == []


def test_a_ready_label_that_a_person_took_off_before_the_start_is_not_put_back():
    intended = attempt(7, "intended")
    seen = scene(issue(7, claim(intended)), rules=rules("claim-removes-ready = true"))
    lost = act.arbitrate(seen, intended).attempt
    assert (lost.stage, lost.taken_labels) == ("releasing", ())


def test_a_rework_that_fails_at_once_leaves_no_label_behind():
    before = scene(asks_for_rework(DELIVERED), DELIVERED, OURS)
    lane = replace(dispatch(before).attempt, stage="running", started_at=ago(0))
    final = after(before, DELIVERED, lane, ended(lane, failed_at_once()))
    assert "unlabel #7" in [action.id for action in final.actions]


def test_a_rework_takes_over_the_ready_label_that_its_earlier_claim_took():
    dead = replace(DEAD, taken_labels=("fleet:ready",))
    assert dispatch(scene(asks_for_rework(dead), dead)).attempt.taken_labels == ("fleet:ready",)


@pytest.mark.parametrize(
    ("archived", "removes", "owed"),
    [
        (attempt(7, minutes_ago=10_000), "true", ["fleet:ready"]),
        (attempt(7, minutes_ago=10_000), "false", []),
        (attempt(7, minutes_ago=10_000, rework=True), "true", []),
    ],
    ids=["it took the label", "claims take none", "a rework need not have been ready"],
)
def test_the_ready_label_is_still_owed_once_its_attempt_is_archived(archived, removes, owed):
    chosen = rules(f"claim-removes-ready = {removes}")
    reworked = dispatch(scene(asks_for_rework(archived), rules=chosen)).attempt
    assert list(reworked.taken_labels) == owed
    assert put_on_by_release(scene(issue(7, claim(archived)), rules=chosen)) == owed


def test_a_release_does_not_approve_what_a_stranger_wrote_since_an_archived_claim():
    edited = issue(7, claim(attempt(7, minutes_ago=10_000)), author_edited_at=ago(9), **STRANGER)
    assert put_on_by_release(scene(edited, rules=rules("claim-removes-ready = true"))) == []


@pytest.mark.parametrize(
    ("edited_ago", "approved_ago", "back"),
    [(32, 90, []), (32, None, []), (20, 10, ["fleet:ready"])],
    ids=["our clock is fast", "and the label left no trace", "a person approved it again"],
)
def test_a_label_goes_back_by_githubs_times(edited_ago, approved_ago, back):
    over = past_failure(7, 30, taken_labels=("fleet:ready",))
    times = {"author_edited_at": ago(edited_ago), "approved_at": approved_ago and ago(approved_ago)}
    thread = issue(7, replace(struck(over), created_at=ago(34)), **times, **STRANGER)
    assert put_on(scene(thread, over, board={"github_time": ago(4)}).plan())[:1] == back


def test_an_issue_that_was_closed_under_its_lane_and_reopened_a_week_later_can_be_reworked():
    for archived, starts in ((attempt(7, minutes_ago=10_000), [7]), (script_row(7, 10_000), [])):
        assert started(scene(issue(7, claim(archived), labels=["fleet:rework"])).plan()) == starts
