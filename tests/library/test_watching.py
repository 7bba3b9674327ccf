"""What the shim is told to read, and what it is told about an attempt."""

from dataclasses import replace
from datetime import timedelta

import pytest

from fleetrules.formats.script_files import was_relaunched
from fleetrules.model.board import GitHubError
from fleetrules.wake import observe
from tests.library.situations import DEAD, INTENDED, RUNNING
from tests.support.build import (
    NOW,
    attempt,
    ended,
    past_failure,
    pull,
    scene,
    script_row,
    turn,
)

TODAY, YESTERDAY = NOW.date(), NOW.date() - timedelta(days=1)
DELIVERED = replace(DEAD, ending="delivered", pull_request=90)
LATE = attempt(7, minutes_ago=13 * 60)


def test_an_issue_is_read_until_its_attempts_are_settled():
    assert observe.issues_of([DEAD, past_failure(8, 30, settled=True)]) == {7}


@pytest.mark.parametrize(
    ("of", "needed"),
    [
        (INTENDED, True),
        (attempt(7, "claimed"), True),
        (RUNNING, True),
        (script_row(7), True),
        (attempt(7, "judged", turn=turn()), True),
        (DEAD, False),
        (replace(DEAD, turn=None), True),
        (replace(DEAD, turn=None, settled=True), False),
        (replace(script_row(7), stage="ended", ending="died"), False),
        (DELIVERED, False),
    ],
)
def test_a_lane_is_looked_at_while_it_can_still_tell_us_something(of, needed):
    assert observe.needs_lane(of) == needed


@pytest.mark.parametrize(
    ("seen", "undone"),
    [
        (scene(DELIVERED), True),
        (scene(DELIVERED, pull(90, "gh7")), False),
        (scene(DELIVERED, board={"error": GitHubError("outage", "HTTP 502")}), False),
        (scene(replace(DELIVERED, settled=True)), False),
        (scene(replace(DELIVERED, pull_request=None)), False),
        (scene(replace(DELIVERED, ending="merged")), False),
    ],
)
def test_a_delivered_worktree_is_looked_into_only_when_its_pull_request_is_gone(seen, undone):
    assert observe.undone_deliveries(seen.board, seen.lanes.attempts) == [DELIVERED] * undone


@pytest.mark.parametrize(
    ("things", "days"),
    [
        ([LATE, ended(LATE, turn())], {YESTERDAY: 7}),
        ([replace(LATE, started_at=None), ended(LATE, turn())], {YESTERDAY: 7}),
        ([replace(LATE, turn=turn())], {YESTERDAY: 7}),
        ([replace(LATE, turn=turn(), booked=True)], {}),
        ([replace(LATE, turn=turn(None))], {}),
        ([replace(LATE, turn=turn(), started_at=None)], {}),
        ([LATE], {}),
        ([replace(RUNNING, turn=turn())], {}),
    ],
)
def test_an_earlier_days_cost_file_is_read_only_for_a_cost_still_to_be_booked(things, days):
    assert observe.cost_days(scene(*things).lanes, TODAY) == {TODAY: None} | days


@pytest.mark.parametrize(
    ("of", "given_up"),
    [
        (INTENDED.moved("releasing"), True),
        (INTENDED, False),
        (INTENDED.moved("ended"), False),
        (RUNNING.moved("releasing"), False),
    ],
)
def test_no_lane_may_start_for_a_claim_that_is_being_given_up(of, given_up):
    assert of.abandoned_unstarted == given_up


def test_an_attempt_makes_no_move_that_is_not_in_the_table():
    with pytest.raises(ValueError, match="from ended to running"):
        DEAD.moved("running")


@pytest.mark.parametrize(
    ("size", "at_our_exit", "terminal", "relaunched"),
    [(9, 1, False, True), (9, 5, True, False), (5, 5, False, False), (9, 0, False, False)],
)
def test_a_log_that_grew_without_a_receipt_was_relaunched(size, at_our_exit, terminal, relaunched):
    assert was_relaunched(size, at_our_exit, terminal=terminal) == relaunched
