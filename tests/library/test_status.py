"""What the status counts, and which comment carries it."""

from dataclasses import replace

import pytest

from fleetrules.model.trouble import Failed
from tests.library.situations import DEAD, RUNNING, status_of
from tests.support.build import (
    ago,
    alive,
    board_issue,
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
from tests.support.wakes import after, just_started

THEIRS = "taking: docs/worker-1"
SPENT = [past_failure(7, age) for age in (300, 200, 100)]


@pytest.mark.parametrize(
    ("seen", "in_progress", "blocked"),
    [
        (scene(ready(7, THEIRS)), 1, 0),
        (scene(issue(7, THEIRS)), 0, 0),
        (scene(ready(7, THEIRS, state="closed")), 0, 0),
        (scene(ready(7, THEIRS, "blocked: needs a key")), 0, 0),
        (scene(ready(7, "blocked: needs a key", THEIRS)), 1, 0),
        (scene(ready(7, THEIRS, "blocked: needs a key", THEIRS)), 1, 0),
        (scene(claimed(DEAD), DEAD), 0, 1),
        (scene(claimed(DEAD, state="closed"), DEAD), 0, 0),
        (scene(claimed(DEAD, state="closed"), DEAD, board={"github_time": ago(60)}), 0, 0),
        (scene(claimed(DEAD), DEAD, pull(90, "gh7")), 0, 0),
        (scene(ready(7), *SPENT), 0, 1),
        (scene(ready(7, THEIRS), *SPENT), 1, 0),
    ],
)
def test_the_counts(seen, in_progress, blocked):
    status = seen.plan().status
    assert (status.in_progress, status.blocked) == (in_progress, blocked)


@pytest.mark.parametrize(
    "seen",
    [
        scene(board_issue(replace(status_of("4090", 12 * 60 + 1), created_at=ago(12 * 60 - 1)))),
    ],
)
def test_yesterdays_status_is_not_edited(seen):
    [status] = after(seen).actions
    assert status.comment_id is None


def test_a_failure_of_yesterday_is_not_told_today():
    assert posts(scene(board_issue(), past_failure(7, 1500, failed=Failed("crashed"))).plan()) == []


@pytest.mark.parametrize(("count", "more"), [(8, []), (10, ["| and 2 more |", "- and 2 more"])])
def test_the_dashboard_counts_the_lanes_and_alarms_that_it_leaves_out(count, more):
    alarms = board_issue(*(f"needs-operator: trouble {n}" for n in range(count)))
    body = scene(alarms, *(past_failure(n + 1, 30) for n in range(count))).plan().status.body
    assert [line for line in body.split("\n") if " more" in line] == more


@pytest.mark.parametrize(("count", "row"), [(5, "#4 #5 |"), (6, "#4 #5 and 1 more |")])
def test_the_dashboard_names_five_waiting_issues_and_counts_the_rest(count, row):
    seen = scene(*map(ready, range(1, count + 1)), rules=rules("max-lanes = 0"))
    assert row in seen.plan().status.body


def test_of_two_statuses_of_today_the_one_with_the_later_wake_is_edited():
    [status] = after(scene(board_issue(status_of("4090", 5), status_of("4090", 10)))).actions
    assert status.comment_id == 613001


def test_the_dashboard_shows_the_budget_that_a_lane_was_started_with():
    seen = scene(claimed(RUNNING), RUNNING, alive(RUNNING), rules=rules("lane-budget = 1"))
    assert "≤ $0.20" in seen.plan().status.body


def test_the_dashboard_does_not_show_a_lane_that_failed_at_once_as_running():
    before, running = just_started()
    assert "running" not in after(before, running, ended(running, turn(None, 1))).status.body
