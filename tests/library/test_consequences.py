"""From the cause of a failed turn to its claim, its attempt, its charge and its agent."""

from dataclasses import replace
from decimal import Decimal
from typing import get_args

import pytest

from fleetrules import Dispatch, Release, Stop
from fleetrules.agents.causes import CONSEQUENCES
from fleetrules.model.attempt import Progress, Tokens, TurnCause
from tests.library.situations import BY_CLAUDE, RUNNING, claude_ends, direct, refused
from tests.support.build import (
    ago,
    alive,
    attempt,
    board_issue,
    charge,
    claimed,
    ended,
    past_failure,
    posts,
    pull,
    ready,
    recorded,
    rules,
    scene,
    started,
    turn,
)


def released(plan):
    return any(isinstance(action, Release) for action in plan.actions)


def agents(plan):
    return [a.attempt.agent for a in plan.actions if isinstance(a, Dispatch)]


def alarms(plan):
    return [post.subject.removeprefix("needs-operator: ") for post in posts(plan, "alarm")]


def test_every_cause_has_a_consequence():
    assert set(CONSEQUENCES) == set(get_args(TurnCause))


@pytest.mark.parametrize(
    ("cause", "is_released", "excused", "then"),
    [
        ("login", True, True, "stopped"),
        *((cause, True, True, "paused") for cause in ("limit", "outage", "silence")),
        ("evicted", True, True, "dispatch"),
        *((cause, True, False, "dispatch") for cause in ("setup", "sandbox")),
        *((c, False, False, "dispatch") for c in ("budget", "timeout", "stall", "crash", "denied")),
    ],
)
def test_a_failed_turn_that_changed_files(cause, is_released, excused, then):
    plan = claude_ends(turn("0.05", 1, cause=cause), ready(8)).plan()
    assert (released(plan), recorded(plan, 7).excused) == (is_released, excused)
    assert (plan.verdict(8).reason, len(plan.failures)) == (then, 1)


def test_a_turn_that_delivered_before_its_limit_keeps_its_claim():
    plan = claude_ends(turn("0.05", 1, cause="limit"), pull(90, "fleet/gh7")).plan()
    assert (released(plan), recorded(plan, 7).ending) == (False, "delivered")


def test_a_denied_tool_is_no_failure_once_the_turn_has_delivered():
    plan = claude_ends(turn(cause="denied", denied=("WebFetch",)), pull(90, "fleet/gh7")).plan()
    assert (plan.failures, plan.status.blocked) == ((), 0)


def test_a_zero_cost_keeps_its_line_but_a_known_cause_decides():
    plan = claude_ends(turn("0", 1, cause="outage", error="Overloaded")).plan()
    [failed] = plan.failures
    assert (failed.reason[:4], failed.detail, alarms(plan)) == ("R15:", "Overloaded", [])


def test_a_free_turn_that_delivered_keeps_its_line_and_halts_nothing():
    plan = claude_ends(turn("0"), pull(90, "fleet/gh7"), ready(8)).plan()
    [failed] = plan.failures
    assert (failed.reason[:4], alarms(plan), started(plan)) == ("R15:", [], [8])
    assert recorded(plan, 7).ending == "delivered"


def test_a_model_that_is_gone_is_paused_and_told_of_at_once_and_a_fallback_stands_in():
    result = turn("0", 1, cause="no_model", error="Gone", tokens=Tokens(), changed=False)
    plan = claude_ends(result, ready(8), settings=["fallback-agents = codex"]).plan()
    assert (alarms(plan), recorded(plan, 7).excused) == (["claude unavailable on 4090"], True)
    assert [start.attempt.agent for start in plan.dispatches] == ["codex"]
    [need] = (action.marker for action in plan.actions if action.type == "mark")
    assert need.reason == "a model that the provider does not have: Gone"


def test_a_format_1_turn_gets_its_cause_from_its_error():
    result = turn(None, 1, error="API Error: 401 invalid x-api-key")
    plan = scene(claimed(RUNNING), RUNNING, ended(RUNNING, result)).plan()
    assert alarms(plan) == ["relogin pi on 4090"]


def test_a_commands_login_is_named_after_its_program():
    command = rules().with_setting("dispatch-command", ["tools/claude", "-p"])
    [starting] = [
        a.attempt for a in scene(ready(7), rules=command).plan().actions if a.type == "claim"
    ]
    lane = replace(RUNNING, agent=starting.agent)
    plan = scene(claimed(lane), lane, ended(lane, turn("0")), ready(8), rules=command).plan()
    assert (alarms(plan), started(plan)) == (["relogin claude on 4090"], [])


@pytest.mark.parametrize(("scope", "starts"), [("pi", [8]), ("claude", []), ("", [])])
def test_a_login_halt_holds_its_agent_and_one_of_format_1_the_machine(scope, starts):
    marker = Stop(f"relogin {scope or 'pi'} on 4090", agent=scope)
    assert started(scene(ready(8), markers=(marker,), rules=direct()).plan()) == starts


@pytest.mark.parametrize(
    ("refusals", "minutes"),
    [
        ([1], 5),
        ([1, 1, 1], 5),  # side by side
        ([9, 1], 10),
        ([30, 20, 1], 20),
        ([300, 200, 150, 100, 50, 30, 1], 60),
    ],
)
def test_a_pause_doubles_from_five_minutes_to_an_hour(refusals, minutes):
    history = [refused(100 + i, age) for i, age in enumerate(refusals)]
    evidence = scene(ready(8), *history, rules=direct()).plan().verdict(8).evidence
    assert evidence == f"claude is paused until {ago(-minutes):%Y-%m-%dT%H:%M:%SZ}: Busy"


@pytest.mark.parametrize(("resets_in", "starts"), [(1, []), (7000, []), (-1, [8]), (99_000, [8])])
def test_a_stated_reset_counts_if_it_can_be_true(resets_in, starts):
    limit = refused(7, 3000, "limit", resets_at=ago(-resets_in))
    assert started(scene(ready(8), limit, rules=direct()).plan()) == starts


@pytest.mark.parametrize(
    ("started_ago", "answered", "starts"), [(2, False, []), (2, True, [8, 9]), (30, True, [8])]
)
def test_only_an_answer_to_a_lane_that_started_later_ends_a_pause(started_ago, answered, starts):
    lane = attempt(5, minutes_ago=started_ago, agent="claude")
    seen = replace(alive(lane), progress=Progress(answered=answered))
    things = (claimed(lane), lane, seen, refused(7, 10), ready(8), ready(9))
    assert started(scene(*things, rules=direct()).plan()) == starts


def test_one_lane_tries_the_paused_agent_and_the_rest_go_to_its_fallback():
    things = (refused(7, 10), ready(8), ready(9), refused(6, 2, agent="gemini"))
    plan = scene(*things, rules=direct("fallback-agents = gemini, codex")).plan()
    assert agents(plan) == ["claude", "codex"]


def test_a_fallback_that_is_not_installed_is_named_before_any_claim():
    seen = scene(
        refused(7, 2), ready(8), rules=direct("fallback-agents = pi"), missing_agents=("pi",)
    )
    plan = seen.plan()
    assert (started(plan), plan.failures[0].reason) == ([], "cannot use `pi`")


@pytest.mark.parametrize(
    ("history", "raised"),
    [
        ([refused(7, 350), refused(7, 2)], False),
        ([refused(7, 362), refused(7, 2)], True),
        ([refused(7, 500)], False),  # nothing has tried since
        ([refused(7, 500, "limit", resets_at=ago(-60))], False),
    ],
)
def test_a_pause_without_a_stated_end_raises_an_alarm_after_six_hours(history, raised):
    assert alarms(scene(*history, rules=direct()).plan()) == ["claude unavailable on 4090"] * raised


def test_that_alarm_is_resolved_when_the_agent_answers():
    good = past_failure(8, 3, agent="claude", turn=turn(), booked=True)
    board = board_issue("needs-operator: claude unavailable on 4090")
    history = (refused(7, 500), refused(7, 70))
    assert posts(scene(board, *history, rules=direct()).plan(), "resolve") == []
    assert len(posts(scene(board, *history, good, rules=direct()).plan(), "resolve")) == 1


@pytest.mark.parametrize(
    ("result", "seen", "charged"),
    [
        (turn("0.05", cut_short=True), None, "0.2"),
        (turn("0.5", cut_short=True), None, "0.5"),
        (turn(None, 1, cause="login"), None, "0.2"),
        (turn(None, 1, cause="silence", tokens=Tokens(), cut_short=True, changed=False), None, "0"),
        (turn(None, tokens=Tokens(10, 0, 1)), None, "0.2"),
        (turn(None, tokens=Tokens()), None, "0.2"),
        (None, "0.1", "0.2"),
        (None, "48", "48"),
    ],
)
def test_the_charge(result, seen, charged):
    progress = Progress(seen and Decimal(seen))
    assert charge(BY_CLAUDE, result, progress) == Decimal(charged)


def test_a_running_overrun_closes_the_budget_before_its_turn_ends():
    seen = replace(alive(RUNNING), progress=Progress(Decimal("4.9")))
    plan = scene(claimed(RUNNING), RUNNING, seen, ready(8)).plan()
    assert (plan.verdict(8).reason, plan.status.cost_today) == ("budget", 0)
