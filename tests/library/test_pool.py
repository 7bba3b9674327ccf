"""One cap over several checkouts, and `[defaults]` among the settings."""

from dataclasses import replace
from decimal import Decimal

import pytest

from fleetrules import Assignment, Charge, Pool, Progress, Quota
from fleetrules.facts import pool
from fleetrules.operator import commands
from fleetrules.rules import precedence
from fleetrules.snapshot import state_of
from fleetrules.wake import act
from tests.support.build import (
    NOW,
    ago,
    alive,
    attempt,
    ended,
    past_failure,
    ready,
    rules,
    scene,
    started,
    turn,
)

RUNNING = attempt(7, agent="pi")
LIMIT = turn(None, 1, cause="limit", error="usage limit", resets_at=ago(-120))


def with_others(caps, *theirs, ours=(), **more):
    found = pool.with_members(caps, [scene(*theirs).lanes], NOW)
    return scene(ready(7), ready(8), ready(9), *ours, pool=found, **more)


def spent(cost, minutes_ago):
    return attempt(7, "ended", minutes_ago, turn=turn(cost, minutes_ago=minutes_ago - 1))


@pytest.mark.parametrize(
    ("theirs", "starts"),
    [
        ((), [7, 8]),
        ((RUNNING, alive(RUNNING)), [7]),
        ((RUNNING, ended(RUNNING, turn())), [7, 8]),  # its own wake has yet to see that
        ((attempt(7, "claimed", 1),), [7]),  # its wake was killed, and its supervisor may start
        ((attempt(7, "claimed", 5),), [7, 8]),
        ((attempt(7, site="cluster", timeout=1800),), [7]),  # a Job counts until it is judged
    ],
)
def test_the_pools_lanes(theirs, starts):
    plan = with_others(Pool(max_lanes=2), *theirs).plan()
    assert (started(plan), plan.verdict(9).reason) == (starts, "pool_full")


@pytest.mark.parametrize(
    ("theirs", "ours", "starts"),
    [
        ([spent("0.2", 23 * 60)], [], [7]),  # yesterday, but within 24 hours
        ([spent("0.2", 25 * 60)], [], [7, 8]),
        ([spent("0.2", 60)], [replace(spent("0.2", 23 * 60), issue=5)], []),
        ([RUNNING, replace(alive(RUNNING), progress=Progress(Decimal("0.31")))], [], []),
    ],
)
def test_the_pools_budget_is_for_the_last_24_hours(theirs, ours, starts):
    plan = with_others(Pool(daily_budget=Decimal("0.5")), *theirs, ours=ours).plan()
    assert (started(plan), plan.verdict(9).reason) == (starts, "pool_budget")
    assert not any("BLOCKED-BY-RULE" in note for note in plan.notes)


def test_the_pool_is_checked_again_just_before_a_start():
    seen = with_others(Pool(max_lanes=1), RUNNING, alive(RUNNING))
    ruling = act.check_money(seen, attempt(8, "claimed", 0))
    assert (ruling.go, ruling.attempt.stage, "pool" in ruling.note) == (False, "releasing", True)


def test_a_limit_elsewhere_pauses_the_agent_until_one_lane_anywhere_gets_through():
    refused = (RUNNING, ended(RUNNING, LIMIT))
    assert with_others(Pool(), *refused).plan().verdict(7).reason == "paused"
    through = attempt(6, minutes_ago=1, agent="pi")
    answered = replace(alive(through), progress=Progress(answered=True))
    assert started(with_others(Pool(), *refused, through, answered).plan()) == [7, 8, 9]
    other_agent = replace(RUNNING, agent="codex")
    assert "codex" not in with_others(Pool(), other_agent, ended(RUNNING, LIMIT)).plan().status.body


def test_one_lane_in_the_whole_pool_tries_after_a_pause():
    over = past_failure(7, 30, agent="pi", turn=replace(LIMIT, ended_at=ago(29), resets_at=ago(2)))
    assert started(with_others(Pool(), over).plan()) == [7]
    trial = attempt(6, minutes_ago=1, agent="pi")
    assert started(with_others(Pool(), over, trial, alive(trial)).plan()) == []


@pytest.mark.parametrize(
    "result", [LIMIT, turn(quota=(Quota("weekly", 90, ago(-600), ago(3)),))], ids=["limit", "quota"]
)
def test_resolve_ends_another_checkouts_pause_for_the_whole_pool(result):
    theirs, reserve = (RUNNING, ended(RUNNING, result)), rules("quota-reserve = 20")
    seen = with_others(Pool(), *theirs, rules=reserve)
    assert started(seen.plan()) == []
    [mark] = commands.resolve_alarms(seen.rules, seen.board, seen.lanes, "pi").unwrap()
    (state := state_of(seen)).apply(mark)
    assert started(replace(seen, lanes=state.lanes).plan()) == [7, 8, 9]
    third = pool.with_members(Pool(), [scene(*theirs).lanes, state.lanes], NOW)
    assert started(scene(ready(1), pool=third, rules=reserve).plan()) == [1]


def with_default(name, value, given):
    default = Assignment(name, value, "default", "config.toml:3")
    return precedence.resolve(replace(given, assignments=(default,)))


@pytest.mark.parametrize(
    ("given", "lanes"),
    [
        (rules(), 2),
        (rules("max-lanes = 6"), 6),
        (rules(manager=["max-lanes = 1"]), 1),
        (rules(manager=["max-lanes = 3"]), 2),  # lower than the built-in default, but no lowering
    ],
)
def test_a_default_ranks_just_above_the_built_in_one(given, lanes):
    assert with_default("max-lanes", "2", given).settings.max_lanes == lanes


def test_a_default_may_name_a_program_but_no_repository():
    assert with_default("notify-command", '["ring"]', rules()).unknowns == []
    assert "cannot be a default" in with_default("repo", "a/b", rules()).unknowns[0].reason


def test_an_issue_behind_one_that_waits_for_the_pool_is_told_to_raise_the_pools_budget():
    things = ready(7), ready(8, labels=["S"])
    pool, cheap = Pool(daily_budget=Decimal("0.3"), charges=(Charge(NOW, Decimal("0.2")),)), "0.01"
    plan = scene(*things, pool=pool, rules=rules(f"lane-budget[S] = {cheap}")).plan()
    head, behind = plan.verdicts
    assert (behind.reason, behind.remedy) == ("pool_budget", head.remedy)
    assert behind.not_before == head.not_before
