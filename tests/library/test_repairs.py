"""When the manager asks for a turn itself, when it stops, and who is told."""

from dataclasses import replace

import pytest

from fleetrules import Mark, Need, Repair, Review, SuiteResult, Worktree
from fleetrules.facts import review
from fleetrules.model.attempt import STOPPED
from fleetrules.snapshot import state_of
from fleetrules.wake import act
from tests.library.situations import (
    DELIVERED,
    RED,
    REPAIRING,
    RUNNING,
    asks_for_rework,
    repaired,
    struck,
)
from tests.support.build import (
    STRANGER,
    ago,
    attempt,
    claim,
    claimed,
    ended,
    issue,
    past_failure,
    posts,
    pull,
    ready,
    rules,
    scene,
    turn,
)

GREEN = replace(RED, checks="passing", conflicts=False)
ASKED = Review(ago(10), RED.head, "colleague", "MEMBER")
SPENT = (DELIVERED, repaired(40), repaired(30))
IDLE = repaired(30, ending="died", pull_request=None, turn=turn(minutes_ago=29, changed=False))
TESTING = REPAIRING.with_setting("test-command", ["suite"])


def plan_for(our_pull, *history, rules=REPAIRING, **fields):
    history = history or (DELIVERED,)
    return scene(claimed(history[-1]), *history, our_pull, rules=rules, **fields).plan()


def causes(plan):
    return [cause for start in plan.dispatches for cause in start.attempt.repair.causes]


def needs(plan):
    marks = (a for a in plan.actions if isinstance(a, Mark) and a.present)
    return [mark.marker for mark in marks if isinstance(mark.marker, Need)]


def is_cleared(plan):
    return any(isinstance(action, Mark) and not action.present for action in plan.actions)


def after_the_turn(result, *comments, rules=REPAIRING, of=RUNNING, **lane):
    return scene(claimed(of, *comments), of, ended(of, result, **lane), rules=rules).plan()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"checks": "failing"}, ["checks"]),
        ({"checks": "failing", "base_checks": "pending"}, ["checks"]),
        ({"checks": "failing", "base_checks": "failing"}, []),
        ({"checks": "pending", "conflicts": None}, []),
        ({"checks": None, "conflicts": True}, ["conflicts"]),
        ({"change_requests": (ASKED,)}, ["review"]),
        ({"change_requests": (replace(ASKED, commit="older"),)}, []),
        ({"change_requests": (replace(ASKED, **STRANGER),)}, []),
        ({"checks": "failing", "labels": ("needs-operator:legal",)}, []),
        ({"checks": "failing", "state": "merged"}, []),
    ],
)
def test_what_github_says_decides_the_causes(changes, expected):
    assert causes(plan_for(replace(GREEN, **changes))) == expected


def test_without_the_setting_nothing_starts_and_nobody_is_told():
    plan = plan_for(RED, rules=rules())
    assert (plan.dispatches, needs(plan), plan.verdict(7).reason) == ((), [], "delivered")


@pytest.mark.parametrize(
    ("result", "is_repaired"),
    [
        (turn(committed=True), True),
        (turn(), True),
        (turn(exit_code=3, cause="budget", committed=True), True),
        (turn(exit_code=3, cause="budget"), False),
        (turn(changed=False), False),
        (turn(cause="denied", committed=True), False),
        (turn(exit_code=1, cause="limit", committed=True), False),
    ],
)
def test_only_work_that_a_turn_could_finish_is_unfinished(result, is_repaired):
    plan = after_the_turn(result)
    assert causes(plan) == ["unfinished"] * is_repaired
    assert not is_repaired or (posts(plan, "reap"), needs(plan), plan.status.blocked) == ([], [], 0)


def test_a_lost_lanes_commits_are_finished():
    assert causes(after_the_turn(None, worktree=Worktree("a", ("a Work",)))) == ["unfinished"]
    assert causes(after_the_turn(None)) == []


def test_an_agents_question_and_the_operators_stop_wait_for_a_person():
    asked = after_the_turn(turn(committed=True), "blocked: which design?")
    stopped = after_the_turn(turn(committed=True), of=replace(RUNNING, reason=STOPPED))
    assert [(plan.dispatches, len(needs(plan))) for plan in (asked, stopped)] == [((), 1)] * 2


@pytest.mark.parametrize("setting", ["max-lanes = 0", "lane-budget = 6"])
def test_a_repair_that_waits_for_a_lane_or_money_is_neither_reaped_nor_blocked(setting):
    given = rules("max-repairs = 2", "retry-dead-lanes = true", setting)
    plan = after_the_turn(turn(committed=True), rules=given)
    assert (posts(plan), plan.status.blocked, plan.verdict(7).repair) == ([], 0, ("unfinished",))
    assert "release" not in [action.type for action in plan.actions]


def test_any_other_hold_on_a_repair_is_reaped_and_told_once():
    held = replace(claimed(RUNNING), blocked_by=("#3",))
    plan = scene(held, RUNNING, ended(RUNNING, turn(committed=True)), rules=REPAIRING).plan()
    assert (len(posts(plan, "reap")), [need.issue for need in needs(plan)]) == (1, [7])
    assert not [a.attempt for a in plan.actions if a.type == "record"][-1].reap_owed


def test_an_excused_repair_uses_none_and_its_cause_stands():
    dead = past_failure(7, 60, ending="died", turn=turn(minutes_ago=59, committed=True))
    limit = {"turn": turn(exit_code=1, cause="evicted", changed=False), "excused": True}
    tries = [past_failure(7, age, repair=Repair(("unfinished",)), **limit) for age in (40, 30)]
    plan = scene(ready(7, struck(tries[-1])), dead, *tries, rules=REPAIRING).plan()
    assert plan.verdict(7).evidence == "repair 1 of 2: its work has no pull request"


def test_a_last_repair_whose_claim_was_released_is_not_begun_again():
    crashed = past_failure(7, 300, repair=Repair(("unfinished",)))
    turned_down = replace(crashed, repair=Repair(("checks",)), reworked_pull=90)
    for last, words in ((crashed, "has no pull request"), (turned_down, "#90 turned down")):
        plan = scene(ready(7, struck(last)), last, rules=REPAIRING).plan()
        assert (plan.dispatches, words in needs(plan)[0].reason) == ((), True)


def test_a_repair_that_pushed_nothing_is_the_last_unless_nothing_is_left_to_mend():
    [need] = needs(plan_for(RED, DELIVERED, IDLE))
    assert need.reason == "after a repair that pushed nothing, its checks fail"
    green = plan_for(GREEN, DELIVERED, replace(IDLE, reap_owed=True))
    assert (needs(green), posts(green), green.verdict(7).reason) == ([], [], "delivered")


def test_only_a_person_begins_the_count_again():
    def starts(our_pull, *history):
        return bool(plan_for(our_pull, *history).dispatches)

    assert not starts(replace(RED, conflicts=True), *SPENT)
    assert starts(RED, *SPENT, repaired(20, repair=None, rework=True))
    assert starts(RED, *(replace(each, cleared=True) for each in SPENT))
    assert starts(replace(RED, change_requests=(ASKED,)), *SPENT)
    assert not starts(replace(RED, change_requests=(replace(ASKED, author="ai[bot]"),)), *SPENT)
    answered = [replace(a, repair=a.repair and Repair(("review",), ago(10))) for a in SPENT]
    assert not starts(replace(RED, change_requests=(ASKED,)), *answered)
    assert not starts(RED, *answered)  # the review was dismissed


def test_a_need_stands_while_github_decides_anew_and_goes_once_it_is_mended():
    told = tuple(needs(plan_for(RED, *SPENT)))
    assert not is_cleared(plan_for(replace(RED, checks="pending"), *SPENT, markers=told))
    assert is_cleared(plan_for(replace(GREEN, conflicts=None), *SPENT, markers=told))


def test_a_red_base_is_one_need_that_outlasts_its_next_pending_commit():
    other = replace(DELIVERED, issue=8, pull_request=91)
    red = replace(RED, base_checks="failing")
    things = claimed(DELIVERED), claimed(other), DELIVERED, other, red
    plan = scene(*things, replace(red, number=91, branch="fleet/gh8"), rules=REPAIRING).plan()
    assert [need.text for need in needs(plan)] == ["the checks of main fail"]
    later = plan_for(replace(RED, base_checks="pending"), markers=tuple(needs(plan)))
    assert (later.dispatches, is_cleared(later)) == ((), False)


def test_the_checks_of_a_commit_that_we_have_just_replaced_start_nothing():
    assert causes(plan_for(RED, DELIVERED, repaired(5, reworked_head=RED.head))) == []
    assert causes(plan_for(RED, DELIVERED, repaired(5, reworked_head="older"))) == ["checks"]


@pytest.mark.parametrize(
    ("tested", "shown", "expected"),
    [
        (SuiteResult(False, (RED.head,)), "failed", ["tests"]),
        (SuiteResult(False, ("before somebody pushed",)), None, []),
        (SuiteResult(True, (RED.head,)), "passed", []),
        (SuiteResult(True), None, []),
    ],
)
def test_the_tests_result_holds_only_for_its_commit(tested, shown, expected):
    ours = replace(DELIVERED, turn=turn(tests=tested))
    seen = scene(claimed(ours), ours, GREEN, rules=TESTING)
    assert (review.open_pulls(state_of(seen))[0].tests, causes(seen.plan())) == (shown, expected)


def test_anothers_claim_or_pull_request_holds_it():
    rival = claimed(DELIVERED, "taking: docs/manager")
    assert scene(rival, DELIVERED, RED, rules=REPAIRING).plan().verdict(7).reason == "claimed"
    theirs = pull(91, "feat/gh7-mine")
    assert not scene(claimed(DELIVERED), DELIVERED, RED, theirs, rules=REPAIRING).plan().dispatches


def test_it_is_checked_again_between_its_claim_and_its_lane():
    ours = attempt(7, "intended", 0, repair=Repair(("checks",)), reworked_pull=90)
    thread = issue(7, struck(DELIVERED), claim(ours))
    for our_pull, goes in ((RED, True), (GREEN, False)):
        seen = scene(thread, DELIVERED, ours, our_pull, rules=REPAIRING)
        assert act.arbitrate(seen, ours).go == goes


def test_a_persons_rework_is_told_of_a_conflict_with_the_pull_requests_own_base():
    conflicting = replace(GREEN, conflicts=True, base="release/2")
    [start] = scene(asks_for_rework(DELIVERED), DELIVERED, conflicting).plan().dispatches
    assert "`git merge origin/release/2`" in start.brief
    assert (start.attempt.repair, start.attempt.base) == (None, "release/2")


def test_a_projects_own_brief_is_told_the_base_and_the_tests():
    given = replace(TESTING.with_setting("base-branch", "develop"), brief="Do #{issue}.")
    [start] = scene(ready(7), rules=given).plan().dispatches
    assert "--base develop --head fleet/gh7" in start.brief
    assert "`suite`" in start.brief


def test_a_mend_that_was_never_pushed_leaves_the_tests_failing():
    failed = replace(DELIVERED, turn=turn(tests=SuiteResult(False, (RED.head,))))
    unpushed = replace(IDLE, turn=turn(tests=SuiteResult(True, ("only here",))))
    [need] = needs(plan_for(GREEN, failed, unpushed, rules=TESTING))
    assert need.failing == ("tests",)


def test_a_red_base_is_told_also_when_no_repairs_are_left():
    [need] = needs(plan_for(replace(RED, base_checks="failing"), *SPENT))
    assert need.topic == "base"
