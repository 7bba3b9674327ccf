"""When an alarm is raised and resolved, and how long a stop holds (R11)."""

from dataclasses import replace

import pytest

from fleetrules import GhRefusal, Mark, Stop, Unknown
from fleetrules.board.survey import Survey
from fleetrules.model.board import GitHubError
from tests.library.situations import BREAKER, OTHER, RELOGIN, RUNNING, status_of
from tests.support.build import (
    ago,
    board_issue,
    claimed,
    ended,
    issue,
    posts,
    ready,
    rules,
    said,
    scene,
    script_row,
    turn,
)

GH, SILENT = "relogin gh on 4090", "manager on docs silent"
OVERDUE = "lane-gh7 on 4090 is overdue, run fleetrules stop 7"
REFUSED = GhRefusal("2026-09-05T09:00:00Z")
FLEET = rules("machines = 4090, docs")


def told(plan):
    return [post.subject for post in posts(plan) if post.topic in ("alarm", "resolve")]


def marks(plan):
    return [
        (replace(a.marker, agent="", reason="") if a.marker.kind == "stop" else a.marker, a.present)
        for a in plan.actions
        if isinstance(a, Mark) and a.marker.kind != "notice"
    ]


def raised_and_resolved(text, minutes_ago=5):
    return said(f"needs-operator: {text}", minutes_ago), said(f"resolved: {text}", minutes_ago)


def test_a_dead_gh_login_is_logged_once_for_each_incident():
    plan = scene(board={"error": GitHubError("login", "HTTP 401")}, markers=(REFUSED,)).plan()
    assert (marks(plan), plan.notes, len(plan.failures)) == ([], (), 1)


def test_an_incident_that_the_board_has_heard_of_is_not_told_again():
    alarm, resolved = (p.body for p in posts(scene(board_issue(), markers=(REFUSED,)).plan()))
    plan = scene(board_issue(alarm, resolved), markers=(REFUSED,)).plan()
    assert (told(plan), marks(plan)) == ([], [(REFUSED, False)])

    later = GhRefusal("2026-09-05T11:00:00Z")
    plan = scene(board_issue(alarm, resolved), markers=(later,)).plan()
    assert told(plan) == [f"needs-operator: {GH}", f"resolved: {GH}"]


def test_the_scripts_old_login_marker_is_cleared_quietly():
    plan = scene(board_issue(), markers=(GhRefusal(""),)).plan()
    assert (told(plan), marks(plan)) == ([], [(GhRefusal(""), False)])


@pytest.mark.parametrize(("reaps", "comments"), [(38, [f"needs-operator: {GH}"]), (39, [])])
def test_an_incident_is_remembered_until_there_are_comments_left_to_tell_it(reaps, comments):
    rows = [script_row(number) for number in range(1, reaps + 1)]
    dead = (*rows, *map(ended, rows), *(issue(row.issue) for row in rows))
    plan = scene(board_issue(), *dead, markers=(REFUSED,)).plan()
    assert (told(plan), marks(plan), plan.status.needs_operator) == (comments, [], len(comments))


def test_an_open_alarm_is_not_raised_again():
    board = board_issue(said(f"needs-operator: {SILENT}", 60), status_of("docs", 30))
    plan = scene(board, rules=FLEET).plan()
    assert (told(plan), plan.status.needs_operator) == ([], 1)


@pytest.mark.parametrize(("alarm_age", "again"), [(15, False), (30, False), (31, True)])
def test_an_alarm_that_a_person_closed_returns_only_for_a_new_silence(alarm_age, again):
    board = board_issue(*raised_and_resolved(SILENT, alarm_age), status_of("docs", 30))
    assert told(scene(board, rules=FLEET).plan()) == [f"needs-operator: {SILENT}"] * again


def test_a_machines_latest_wake_counts():
    board = board_issue(status_of("docs", 1440), status_of("docs", 5))
    assert told(scene(board, rules=FLEET).plan()) == []


@pytest.mark.parametrize(("wake", "github", "silent"), [(14, 5, False), (6, -5, True)])
def test_silence_is_measured_by_githubs_clock(wake, github, silent):
    seen = scene(
        board_issue(status_of("docs", wake)), rules=FLEET, board={"github_time": ago(github)}
    )
    assert bool(told(seen.plan())) == silent


@pytest.mark.parametrize(
    ("wake", "edited", "silent"),
    [(15, 5, False), (16, 5, True), (5, 30, False), (30 - 1440, 30, False), (29 - 1440, 30, True)],
)
def test_githubs_stamp_stands_in_for_a_wake_a_little_slow_or_far_ahead(wake, edited, silent):
    status = replace(status_of("docs", wake), updated_at=ago(edited))
    assert bool(told(scene(board_issue(status), rules=FLEET).plan())) == silent


@pytest.mark.parametrize(
    ("text", "trouble", "resolved"),
    [
        (OVERDUE, {}, True),
        (OVERDUE, {"board": {"github_time": ago(60)}}, False),
        (OVERDUE, {"unknowns": (Unknown("dispatched.tsv:1", "torn"),)}, False),
        (OVERDUE.replace("4090", "docs"), {}, False),
        ("board issue nearly full", {}, True),
    ],
)
def test_our_alarm_is_resolved_once_its_cause_is_known_to_be_gone(text, trouble, resolved):
    plan = scene(board_issue(f"needs-operator: {text}"), **trouble).plan()
    assert told(plan) == [f"resolved: {text}"] * resolved


def free_turn(of):
    return claimed(of), of, ended(of, turn("0", changed=False))


def test_two_free_turns_make_one_stop():
    plan = scene(board_issue(), *free_turn(RUNNING), *free_turn(OTHER)).plan()
    assert marks(plan) == [(Stop(RELOGIN), True)]
    assert told(plan) == [f"needs-operator: {RELOGIN}"]


def test_a_stop_of_another_kind_does_not_stand_for_a_dead_login():
    plan = scene(*free_turn(RUNNING), markers=(Stop(BREAKER, cause="failing"),)).plan()
    assert marks(plan) == [(Stop(RELOGIN), True)]


def test_a_new_stop_needs_a_new_alarm_after_the_old_ones_were_resolved():
    board = board_issue(*raised_and_resolved(RELOGIN) * 3)
    stop, alarm = Stop(RELOGIN, (613005, 0)), [f"needs-operator: {RELOGIN}"]
    first = scene(board, *free_turn(RUNNING)).plan()
    assert (marks(first), told(first)) == ([(stop, True)], alarm)

    unposted = scene(board, ready(8), markers=(stop,)).plan()
    assert (marks(unposted), told(unposted), unposted.verdict(8).reason) == ([], alarm, "stopped")


def test_an_alarm_that_is_open_already_stands_for_a_new_stop():
    plan = scene(board_issue(f"needs-operator: {RELOGIN}"), *free_turn(RUNNING)).plan()
    assert (marks(plan), told(plan)) == ([(Stop(RELOGIN), True)], [])


def test_an_open_relogin_alarm_stops_a_machine_that_has_lost_its_state():
    plan = scene(board_issue(f"needs-operator: {RELOGIN}"), ready(7)).plan()
    assert (plan.verdict(7).reason, plan.verdict(7).rule) == ("stopped", "R11")


def test_alarms_are_raised_in_the_order_of_their_names():
    board = board_issue(status_of("mac", 40), status_of("docs", 30))
    stops = tuple(Stop(text) for text in "fedcba")
    plan = scene(board, rules=rules("machines = docs, mac"), markers=stops).plan()
    texts = [*"abcdef", SILENT, "manager on mac silent"]
    assert told(plan) == [f"needs-operator: {text}" for text in texts]


def test_the_other_machines_statuses_are_read_once_however_many_alarms_are_open(monkeypatch):
    reads, statuses = [], Survey.statuses
    monkeypatch.setattr(Survey, "statuses", lambda self: reads.append(1) or statuses(self))

    def reads_with(alarms):
        reads.clear()
        raised = (f"needs-operator: alarm {number}" for number in range(alarms))
        scene(board_issue(*raised), rules=FLEET).plan()
        return len(reads)

    assert reads_with(100) == reads_with(1) > 0
