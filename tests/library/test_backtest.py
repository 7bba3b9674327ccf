"""The backtest as a function, and the differences that it is made of."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from fleetrules import Edit, Post, Unknown, backtest, diff
from fleetrules_shim.adapters.state import recordings
from tests.library.situations import SITUATIONS
from tests.support.build import (
    NOW,
    alive,
    attempt,
    claimed,
    ended,
    failed_at_once,
    past_failure,
    ready,
    rules,
    scene,
    turn,
)
from tests.support.recorded import recorded

ONE_LANE = rules("max-lanes = 1")


def setting(name, value):
    return lambda snapshot: snapshot.with_setting(name, value)


def released(name):
    """A situation as the first release planned and recorded it."""
    return recordings.read(Path(__file__).with_name("released") / f"{name}.json.gz")


def queue(wakes):
    """#7 runs in the only lane, and #8 waits."""
    running = attempt(7)
    seen = scene(running, alive(running), claimed(running), ready(8), rules=ONE_LANE)
    return [recorded(seen, minutes) for minutes in range(wakes)]


def test_a_start_that_every_wake_would_make_is_counted_once():
    found = backtest(queue(5), setting("max-lanes", 2))
    [issue] = found.issues
    assert (found.wakes, len(found.changed), found.extra_spend) == (5, 5, Decimal("0.2"))
    assert (issue.issue, issue.title, issue.wakes, issue.time) == (8, "Work 8", 5, NOW)
    assert (issue.before.reason, issue.after.reason) == ("no_free_lane", "dispatch")
    assert [a.type for a in found.changed[0].added] == ["claim", "confirm", "label", "dispatch"]


def test_a_start_that_only_comes_sooner_spends_nothing_more():
    past = [*queue(3), recorded(scene(ready(8), rules=ONE_LANE), 9)]
    [issue] = backtest(past, setting("max-lanes", 2)).issues
    assert (issue.wakes, issue.extra_spend) == (3, 0)
    assert issue.started_later == NOW + timedelta(minutes=9)


def test_each_attempt_that_took_place_counts_by_itself():
    first = recorded(scene(ready(7)), -300)
    retry = recorded(scene(ready(7), past_failure(7, 299)))
    found = backtest([first, retry], setting("lane-budget", "0.5"))
    assert (found.extra_spend, found.issues[0].wakes) == (Decimal("0.6"), 2)
    assert backtest([first, retry], setting("max-lanes", 0)).extra_spend == Decimal("-0.4")


def test_a_lost_start_is_shown_before_an_earlier_change_of_reason():
    past = [*queue(2), recorded(scene(ready(8), rules=ONE_LANE), 9)]
    [issue] = backtest(past, setting("only-labels", ["canary"])).issues
    assert (issue.wakes, issue.before.reason, issue.after.reason) == (3, "dispatch", "not_canary")
    assert (issue.started_later, issue.extra_spend) == (None, Decimal("-0.2"))


def test_a_what_if_is_not_blamed_for_an_upgrade():
    wake = recorded(scene(ready(7)))
    wake = replace(wake, planned=scene().plan())
    assert backtest([wake], setting("max-lanes", 9)).changed == ()
    assert [change.issues for change in backtest([wake]).changed] == [(7,)]


def test_what_cannot_be_read_is_skipped():
    found = backtest([Unknown("a", "torn"), *queue(2)])
    assert (found.wakes, found.changed, found.skipped) == (2, (), (Unknown("a", "torn"),))


@pytest.mark.parametrize("name", ["one_ready_issue", "lane_died", "turn_cost_nothing"])
def test_new_fields_markers_and_wording_are_no_upgrade_finding(name):
    wake = released(name)
    assert diff(wake.planned, wake.plan())
    assert (
        backtest([replace(wake, rules=wake.rules.with_setting("confinement", "none"))]).changed
        == ()
    )


def test_an_upgrade_check_finds_the_new_default_guard():
    [[edit]] = (change.edits for change in backtest([released("one_ready_issue")]).changed)
    assert (edit.field, edit.before, edit.after) == ("confinement", "none", "guard")


def test_an_upgrade_check_finds_a_decision():
    old = released("breaker_resets_when_a_lane_starts")
    attempts = tuple(
        replace(a, turn=a.turn and failed_at_once(cause="crash")) for a in old.lanes.attempts
    )
    [wake] = backtest([replace(old, lanes=replace(old.lanes, attempts=attempts))]).changed
    assert ([action.type for action in wake.removed], wake.added) == (["mark", "post"], ())


def test_an_upgrade_check_finds_other_terms():
    seen = scene(ready(7))
    wake = replace(recorded(seen), planned=seen.with_setting("lane-timeout", 5).plan())
    assert [edit.field for edit in backtest([wake]).changed[0].edits] == ["timeout", "command"]


@pytest.mark.parametrize(
    ("name", "differs"), [("lane_died", False), ("board_issue_nearly_full", True)]
)
def test_another_subject_is_a_rewording_unless_it_names_an_alarm(name, differs):
    wake = recorded(SITUATIONS[name]())
    actions = tuple(
        replace(a, id=f"{a.id}!", subject=f"{a.subject}!") if isinstance(a, Post) else a
        for a in wake.planned.actions
    )
    wake = replace(wake, planned=replace(wake.planned, actions=actions))
    assert diff(wake.planned, wake.plan()).added
    assert bool(backtest([wake]).changed) == differs


@pytest.mark.parametrize(
    ("name", "value", "fields"),
    [
        ("lane-timeout", 5, {"timeout", "command", "brief"}),
        ("lane-budget", "0.3", {"budget", "command", "brief", "body"}),
        ("model", "small", {"model", "command"}),
        ("setup-command", ["make"], {"setup"}),
        ("max-attempts", 9, set()),
    ],
)
def test_a_difference_sees_what_changes_within_an_action(name, value, fields):
    now = scene(ready(7))
    difference = diff(now.plan(), now.with_setting(name, value).plan())
    assert ({edit.field for edit in difference.edits}, bool(difference)) == (fields, bool(fields))


def test_an_edit_has_both_values():
    now = scene(ready(7))
    edits = diff(now.plan(), now.with_setting("lane-timeout", 5).plan()).edits
    assert Edit("dispatch #7", 7, "timeout", "1800", "5") in edits


@pytest.mark.parametrize(
    ("name", "value", "extra"),
    [("max-lanes", 1, "0"), ("max-open-pulls", 1, "0"), ("max-lanes", 0, "-0.4")],
)
def test_a_start_that_only_waits_for_room_saves_nothing(name, value, extra):
    found = backtest([recorded(scene(ready(7), ready(8)), 0)], setting(name, value))
    assert (len(found.changed), found.extra_spend) == (1, Decimal(extra))


@pytest.mark.parametrize(
    ("name", "value", "stopped"),
    [
        ("lane-budget", "0.1", (7, 9)),
        ("lane-budget[L]", "0.01", (8,)),
        ("lane-timeout", 700, (8,)),
        ("max-lanes", 1, ()),
    ],
)
def test_a_lower_limit_names_the_turns_that_it_would_have_stopped(name, value, stopped):
    turns = {7: turn("0.15"), 8: turn("0.05", seconds=900), 9: turn("0.25"), 10: turn(None)}
    lanes = [(a, ended(a, turns[a.issue])) for a in map(attempt, turns)]
    seen = scene(*sum(lanes, ()), ready(8, labels=["L"]))
    assert backtest([recorded(seen, 0)], setting(name, value)).would_stop == stopped
