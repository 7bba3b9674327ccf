"""No issue is paid for without end, whatever excused its turns."""

from dataclasses import replace

import pytest

from fleetrules import Archive, Mark, Record
from fleetrules.operator import commands
from tests.library.situations import paid_refusal, refused
from tests.support.build import (
    attempt,
    claim,
    issue,
    posts,
    pull,
    ready,
    rules,
    said,
    scene,
    started,
    turn,
)

TWO = rules("max-attempts = 1")
GIVEN_UP = "blocked: no attempts left on 4090"


def needs(plan):
    return [(a.marker.text, a.marker.remedy) for a in plan.actions if isinstance(a, Mark)]


def delivered(minutes_ago, **fields):
    done = {"turn": turn(), "booked": True, "ending": "delivered", "pull_request": 90}
    return attempt(7, "ended", minutes_ago, **done | fields)


@pytest.mark.parametrize(
    ("history", "starts"),
    [
        ([paid_refusal(7, 100)], [7]),
        ([paid_refusal(7, 1439), paid_refusal(7, 100)], []),
        ([paid_refusal(7, 1441), paid_refusal(7, 100)], [7]),
        ([refused(7, 300), refused(7, 200), paid_refusal(7, 100)], [7]),  # those were free
        ([paid_refusal(7, 200, turn=None), paid_refusal(7, 100)], []),  # lost, so its budget
        ([paid_refusal(7, 200, cleared=True), paid_refusal(7, 100)], [7]),
        ([paid_refusal(7, day * 1500) for day in range(1, 10)], [7]),
        ([paid_refusal(7, day * 1500) for day in range(1, 11)], []),
    ],
)
def test_the_most_charged_turns_are_twice_max_attempts_a_day_and_ten_times_in_all(history, starts):
    assert started(scene(ready(7), *history, rules=TWO).plan()) == starts


def test_it_is_said_once_and_only_a_release_frees_the_issue():
    history = (paid_refusal(7, 5000), paid_refusal(7, 4000))
    seen = scene(ready(7, said(GIVEN_UP, 3990)), *history, rules=TWO)
    plan = seen.plan()
    assert (plan.verdict(7).reason, plan.status.blocked, posts(plan)) == ("paid_too_often", 1, [])
    released = commands.release_issues(seen.rules, seen.board, seen.lanes, [7])[7].unwrap()
    cleared = tuple(action.attempt for action in released if isinstance(action, Record))
    assert started(replace(seen, lanes=replace(seen.lanes, attempts=cleared)).plan()) == [7]


@pytest.mark.parametrize("asks_again", [True, False])
def test_reworks_count_but_an_issue_that_is_done_is_not_blocked(asks_again):
    first, second = delivered(200), delivered(100, rework=True, reworked_pull=90)
    second = replace(second, turn=turn(pushed=True))
    labels = ["fleet:ready", "fleet:rework"] if asks_again else ["fleet:ready"]
    things = (issue(7, claim(second), labels=labels), pull(90, "fleet/gh7"), first, second)
    plan = scene(*things, rules=TWO).plan()
    assert (started(plan), len(posts(plan, "give_up"))) == ([], asks_again)
    assert needs(plan) == [("#7 is blocked", "fleetrules release 7")] * asks_again


def test_merged_attempts_are_kept_for_as_long_as_they_hold_a_rework():
    history = [delivered(age, ending="merged", settled=True) for age in (5000, 4000)]
    asked = issue(7, said(GIVEN_UP, 3990), labels=["fleet:rework"])
    plan = scene(asked, pull(90, "fleet/gh7", state="merged"), *history, rules=TWO).plan()
    assert plan.verdict(7).reason == "paid_too_often"
    assert not any(isinstance(action, Archive) for action in plan.actions)
