"""Our claims and their label: made, resumed and released (R1, R13)."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from fleetrules import Dispatch, Release
from fleetrules.model.trouble import Failed
from tests.library.situations import DEAD, INTENDED, RUNNING, struck
from tests.support.build import (
    NOW,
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
    script_row,
    started,
    turn,
)

CLASSIC = {"board": {"classic": True}}
RETRY = rules("retry-dead-lanes = true")


def kinds(plan):
    return [action.type for action in plan.actions]


def released(plan):
    return [action.issue for action in plan.actions if isinstance(action, Release)]


def unposted(number, minutes_ago):
    return attempt(number, "ended", minutes_ago, started_at=None, ending="unposted")


@pytest.mark.parametrize(("reaps", "starts"), [(38, [7, 1]), (39, [7])])
def test_a_new_claim_takes_a_comment_and_a_leftover_one_does_not(reaps, starts):
    rows = [script_row(number) for number in range(100, 100 + reaps)]
    dead = (*rows, *map(ended, rows), *(issue(row.issue) for row in rows))
    plan = scene(*dead, ready(1), ready(2), ready(7, claim(INTENDED)), INTENDED).plan()
    assert (started(plan), plan.verdict(2).reason) == (starts, "next_wake")


@pytest.mark.parametrize(("times", "order"), [(1, [1, 2]), (2, [2, 1]), (3, [2, 1])])
def test_an_issue_that_twice_took_no_claim_goes_to_the_back(times, order):
    history = (unposted(1, 5 * (n + 1)) for n in range(times))
    assert started(scene(ready(1), ready(2), *history).plan()) == order


def test_a_new_claim_is_later_than_the_last_even_if_the_clock_was_set_back():
    plan = scene(ready(7), unposted(7, -5)).plan()
    assert recorded(plan, 7).claimed_at == NOW + timedelta(minutes=5, seconds=1)


def test_a_leftover_claim_starts_under_the_limits_that_hold_now():
    lower = rules("lane-budget = 0.1", "lane-timeout = 60")
    plan = scene(ready(7, claim(INTENDED)), INTENDED, rules=lower).plan()
    [dispatch] = [action for action in plan.actions if isinstance(action, Dispatch)]
    assert (dispatch.attempt.budget, dispatch.attempt.timeout) == (Decimal("0.1"), 60)


@pytest.mark.parametrize("stage", ["intended", "claimed", "releasing"])
def test_a_claim_on_an_issue_that_was_not_read_waits_and_the_others_go_on(stage):
    releasing, void = attempt(7, "releasing", started_at=None), attempt(8, "intended")
    plan = scene(attempt(6, stage), claimed(releasing), releasing, issue(8), void).plan()
    assert ({action.issue for action in plan.actions}, released(plan)) == ({7, 8}, [7])


@pytest.mark.parametrize(
    ("pending", "comments", "ending"),
    [
        (INTENDED, [struck(INTENDED)], "withdrawn"),
        (attempt(7, "claimed", 10), [], None),
        (attempt(7, "claimed", 11), [], "withdrawn"),
    ],
)
def test_a_claim_that_was_struck_or_stays_unseen_is_given_up(pending, comments, ending):
    plan = scene(ready(7, *comments), pending).plan()
    assert (recorded(plan, 7).ending if plan.actions else None, started(plan)) == (ending, [])


def test_a_good_turn_that_changed_nothing_is_reaped_and_keeps_its_claim():
    plan = scene(claimed(RUNNING), RUNNING, ended(RUNNING, turn(changed=False))).plan()
    assert (released(plan), recorded(plan, 7).ending) == ([], "died")


def test_a_failed_turn_is_released_once():
    over = past_failure(7, 5, turn=turn(None, 1, changed=False), failed=Failed("crashed"))
    assert scene(ready(7, struck(over)), over).plan().actions == ()


@pytest.mark.parametrize(
    ("seen", "frees"),
    [
        (scene(claimed(DEAD), DEAD, rules=RETRY), True),
        (scene(claimed(DEAD), DEAD, rules=RETRY, **CLASSIC), False),
        (scene(claimed(DEAD), DEAD, rules=RETRY.with_setting("max-lane", 1)), False),
        (scene(claimed(DEAD), replace(DEAD, timeout=9000), alive(DEAD), rules=RETRY), False),
        (scene(claimed(DEAD, state="closed"), DEAD, rules=RETRY), False),
        (scene(issue(7, struck(DEAD)), DEAD, rules=RETRY), False),
        (scene(claimed(RUNNING), RUNNING, ended(RUNNING), pull(90, "gh7"), rules=RETRY), False),
    ],
)
def test_retry_dead_lanes_frees_only_a_dead_lanes_standing_claim(seen, frees):
    stages = [a.attempt.stage for a in seen.plan().actions if a.type == "record"]
    assert ("releasing" in stages, released(seen.plan())) == (frees, [7] * frees)


def test_classic_mode_edits_no_claim():
    plan = scene(
        claimed(RUNNING), RUNNING, ended(RUNNING, turn(None, 1, changed=False)), **CLASSIC
    ).plan()
    assert (set(kinds(plan)), recorded(plan, 7).ending) == ({"record", "post"}, "released")
    late = unposted(7, 5)
    assert scene(claimed(late), late, **CLASSIC).plan().actions == ()


@pytest.mark.parametrize(
    ("seen", "actions"),
    [
        (scene(ready(7, claim(RUNNING)), RUNNING, alive(RUNNING)), ["label"]),
        (
            scene(ready(7, claim(RUNNING), state="closed"), RUNNING, alive(RUNNING)),
            ["end_lane", "record"],
        ),
        (scene(ready(7, struck(RUNNING)), RUNNING, alive(RUNNING)), []),
        (scene(ready(7, claim(script_row(7))), script_row(7)), []),
    ],
)
def test_a_missing_label_is_put_back_only_under_our_own_live_claim(seen, actions):
    assert kinds(seen.plan()) == actions


def test_the_log_names_only_the_claims_and_deliveries_that_hold_an_issue():
    assert scene(ready(7, struck(RUNNING)), RUNNING, alive(RUNNING)).plan().notes == ()
    assert scene(ready(7, state="closed"), pull(90, "gh7")).plan().notes == ()


SPENT = [past_failure(7, age, claim_id=id) for age, id in ((300, 7000), (200, 7000), (100, 7002))]
GAVE_UP = "blocked: no attempts left on 4090"


@pytest.mark.parametrize(
    ("comments", "says"),
    [
        ([struck(SPENT[1]), struck(SPENT[2]), GAVE_UP], False),
        ([GAVE_UP, struck(SPENT[2])], True),
        ([struck(SPENT[1]), struck(SPENT[2]), "blocked: needs a key"], True),
    ],
)
def test_giving_up_is_said_once_after_the_last_attempt(comments, says):
    plan = scene(ready(7, *comments), *SPENT).plan()
    assert [post.subject for post in posts(plan)] == [GAVE_UP] * says


def test_nothing_is_given_up_while_a_setting_cannot_be_read():
    assert posts(scene(ready(7), *SPENT, rules=rules("max-attempt = 9")).plan(), "give_up") == []


def test_a_brief_names_no_commit_when_the_earlier_attempt_left_none():
    plan = scene(ready(7), past_failure(7, 60)).plan()
    assert "stopped at the state of this worktree" in plan.actions[-1].brief
