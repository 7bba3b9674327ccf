"""What a day is charged, and how each cost gets into its file exactly once (R7, R14)."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from fleetrules import Book, Budget, Cost, Unknown
from fleetrules.wake import act
from tests.library.situations import DEAD, RUNNING
from tests.support.build import (
    NOW,
    attempt,
    claimed,
    ended,
    past_failure,
    ready,
    scene,
    turn,
)

WON = attempt(7, "claimed")


def booked(plan):
    return [
        (action.issue, str(action.amount)) for action in plan.actions if isinstance(action, Book)
    ]


def blocked_at(amount):
    return f"BLOCKED-BY-RULE daily budget ${amount} >= $5 (R7/R14) — dispatch skipped this wake"


@pytest.mark.parametrize(
    ("waiting", "spent", "notes"),
    [
        ([], "5", [blocked_at("5.00")]),
        ([], "4.90", []),
        ([7], "4.90", [blocked_at("5.10")]),
        ([7], "4.80", []),
        ([7, 8], "4.80", [blocked_at("5.00")]),
    ],
)
def test_the_log_says_when_the_budget_is_spent_or_turns_an_issue_away(waiting, spent, notes):
    assert list(scene(*map(ready, waiting), spent=[spent]).plan().notes) == notes


def test_the_last_check_logs_what_the_lane_would_have_brought_the_day_to():
    seen = scene(WON, spent=["4.90"])
    ruling = act.check_money(seen, WON)
    assert ruling.note == blocked_at("5.10")


def test_yesterdays_costs_are_not_todays():
    yesterday = Budget((Cost(NOW.date() - timedelta(days=1), Decimal(5)),))
    status = replace(scene(), budget=yesterday).plan().status
    assert (status.cost_today, status.charged_today) == (0, 0)


def test_an_emptied_cost_file_gives_no_money_back():
    status = scene(past_failure(7, 30, turn=turn("3"), booked=True)).plan().status
    assert (status.cost_today, status.charged_today) == (0, 3)


def test_a_lane_whose_agent_never_ran_is_charged_nothing():
    assert (
        scene(past_failure(7, 30, turn=turn(None, 1, ran=False))).plan().status.charged_today == 0
    )


def test_an_unmeasured_turn_is_logged_as_such_and_charged_its_budget():
    plan = scene(claimed(RUNNING), RUNNING, ended(RUNNING, turn(None))).plan()
    assert (plan.notes[0], booked(plan)) == ("lane-gh7 finished its turn (cost n/a)", [])
    assert (plan.status.cost_today, str(plan.status.charged_today)) == (0, "0.2")


def test_a_result_that_comes_after_the_reap_is_booked():
    reaped = replace(DEAD, turn=None, judged_at=None)
    assert booked(scene(claimed(reaped), reaped, ended(reaped, turn())).plan()) == [(7, "0.05")]


def test_interrupted_bookings_of_one_amount_go_first_and_keep_their_counts():
    unbooked = [past_failure(n, 30, turn=turn(), booking=b) for n, b in ((1, None), (2, 2), (3, 1))]
    plan = scene(*unbooked).plan()
    counts = {a.issue: a.attempt.booking for a in plan.actions if a.type == "record"}
    assert (counts, [number for number, _ in booked(plan)]) == ({3: 1, 2: 2, 1: 3}, [3, 2, 1])


def test_a_torn_cost_file_of_another_day_delays_only_its_own_booking():
    seen = scene(past_failure(1, 1500, turn=turn()), past_failure(2, 30, turn=turn()))
    torn = Budget(unknowns=(Unknown("cost-2026-09-04.txt:1", "torn", 1),))
    assert booked(replace(seen, budget=torn).plan()) == [(2, "0.05")]
