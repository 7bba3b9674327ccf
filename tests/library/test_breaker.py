"""Failing at once: when the machine is blamed, and when it tries again."""

from dataclasses import replace
from datetime import timedelta

import pytest

from fleetrules import Mark, Record, Stop
from fleetrules.model.attempt import Progress
from tests.library.situations import BREAKER, RELOGIN, at_once
from tests.support.build import (
    NOW,
    ago,
    alive,
    attempt,
    board_issue,
    claimed,
    failed_at_once,
    past_failure,
    posts,
    ready,
    scene,
    script_row,
    started,
    turn,
)

OPEN = board_issue(f"needs-operator: {BREAKER}")
TWO_DAYS = 2 * 1440


def failed(number, minutes_ago, **fields):
    fields = {"turn": failed_at_once(minutes_ago=minutes_ago - 1)} | fields
    return past_failure(number, minutes_ago, failed_at_once=True, **fields)


def excused(plan):
    return [a.issue for a in plan.actions if isinstance(a, Record) and a.attempt.excused]


def trial(seconds_ago, changed=True):
    lane = attempt(5, started_at=NOW - timedelta(seconds=seconds_ago))
    return claimed(lane), lane, replace(alive(lane), progress=Progress(changed=changed))


@pytest.mark.parametrize(
    ("history", "blameless"),
    [
        ([failed(7, 30), failed(7, 20)], []),
        ([failed(7, 40), failed(7, 30), failed(8, 20)], [7, 8]),
        ([failed(8, 40), past_failure(1, 30), failed(7, 20)], []),
        ([failed(7, 40), script_row(9, 30), failed(8, 20), script_row(10, 10)], [7, 8]),
        ([failed(7, TWO_DAYS - 1), failed(8, 20)], [7, 8]),
        ([failed(7, TWO_DAYS), failed(8, 20)], []),
        ([failed(7, 30), failed(8, 20, turn=turn("0", 1), booked=True)], []),
        ([failed(7, 20), failed(8, 20), past_failure(1, 20)], []),
        ([failed(7, 30), failed(8, 20), past_failure(1, 40, ended_at=ago(5))], [7, 8]),
        (
            [failed(7, 30), failed(8, 50, started_at=None, ended_at=ago(9)), past_failure(1, 40)],
            [7, 8],
        ),
        ([failed(7, 30), failed(8, 20, started_at=None, ended_at=None)], [7, 8]),
    ],
)
def test_two_different_issues_in_a_row_blame_the_machine(history, blameless):
    plan = scene(board_issue(), *history).plan()
    alarms = [post.subject for post in posts(plan, "alarm")]
    assert (excused(plan), alarms) == (blameless, [f"needs-operator: {BREAKER}"] * bool(blameless))


def test_a_failed_trial_uses_no_attempt_even_when_the_row_is_long_past():
    assert excused(scene(OPEN, failed(7, 20)).plan()) == [7]


@pytest.mark.parametrize(("last_start", "starts"), [(60, []), (61, [1])])
def test_the_trial_comes_an_hour_after_the_last_failure(last_start, starts):
    plan = scene(OPEN, at_once(7, 200), at_once(8, last_start), ready(1), ready(2)).plan()
    assert (started(plan), plan.verdict(2).reason) == (starts, "stopped")


def test_an_alarm_without_a_remembered_failure_allows_one_trial_now():
    assert started(scene(OPEN, ready(1), ready(2)).plan()) == [1]


@pytest.mark.parametrize(("age", "recovered"), [(0, False), (3000, False), (1, True), (-60, True)])
def test_a_trial_speaks_for_the_machine_only_once_it_has_changed_something(age, recovered):
    plan = scene(
        OPEN, at_once(7, 200), at_once(8, 190), *trial(age, recovered), ready(1), ready(2)
    ).plan()
    assert (started(plan), bool(posts(plan, "resolve"))) == ([1, 2] * recovered, recovered)


def test_a_good_start_lifts_no_other_stop():
    plan = scene(board_issue(), *trial(60), markers=(Stop(RELOGIN),)).plan()
    assert not any(isinstance(action, Mark) and not action.present for action in plan.actions)


def test_one_failure_at_once_does_not_cost_an_issue_its_place():
    assert started(scene(ready(1), ready(2), failed(1, 30)).plan()) == [1, 2]


@pytest.mark.parametrize(
    "other", [script_row(9, 0), attempt(9, "intended"), failed(9, 100, ended_at=None)]
)
def test_only_a_lane_of_ours_that_may_still_fail_delays_the_trial(other):
    assert started(scene(OPEN, at_once(7, 200), at_once(8, 190), other, ready(1)).plan()) == [1]


def test_a_lane_that_failed_this_very_second_counts():
    assert excused(scene(failed(7, 20), failed(8, 0)).plan()) == [7, 8]


def slowly(number, minutes_ago, cause="crash", **fields):
    result = turn(None, 1, minutes_ago - 1, **{"cause": cause, "changed": False} | fields)
    return past_failure(number, minutes_ago, turn=result, excused=cause in ("unplaced", "evicted"))


@pytest.mark.parametrize(
    ("history", "blameless"),
    [
        ([slowly(7, 30), slowly(8, 20)], [7, 8]),
        ([slowly(7, 30, "setup"), slowly(8, 20, "unplaced")], [7, 8]),
        ([slowly(7, 30), slowly(9, 25, "evicted"), slowly(8, 20)], [7, 8]),
        ([slowly(7, 30), slowly(8, 20, changed=True)], []),
        ([slowly(7, 30), slowly(8, 20, "timeout")], []),
    ],
)
def test_crashes_that_change_nothing_blame_the_machine_however_long_they_took(history, blameless):
    plan = scene(board_issue(), *history).plan()
    assert (excused(plan), len(posts(plan, "alarm"))) == (blameless, int(bool(blameless)))


def test_a_resolved_alarm_is_not_raised_again_for_the_same_failures():
    history = [replace(slowly(n, 30, "unplaced"), halted=True) for n in (7, 8)]
    plan = scene(board_issue(f"needs-operator: {BREAKER}", f"resolved: {BREAKER}"), *history).plan()
    assert posts(plan, "alarm") == []
