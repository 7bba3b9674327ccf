"""What a pause covers, who tries first after it, and how the operator ends it."""

from dataclasses import replace

import pytest

from fleetrules import Record
from fleetrules.operator import commands
from fleetrules.operator.terms import StartPreview
from tests.library.situations import direct, refused
from tests.support.build import ago, board_issue, issue, posts, ready, scene, started

SIX_DAYS = {"cause": "limit", "resets_at": ago(-6 * 1440)}


def choices(plan):
    return [(start.attempt.agent, start.attempt.model) for start in plan.dispatches]


def resolved(seen, text=None):
    """The snapshot once `resolve` has stored its attempts."""
    actions = commands.resolve_alarms(seen.rules, seen.board, seen.lanes, text).unwrap()
    stored = {a.attempt.key: a.attempt for a in actions if isinstance(a, Record)}
    attempts = tuple(stored.get(attempt.key, attempt) for attempt in seen.lanes.attempts)
    return replace(seen, lanes=replace(seen.lanes, attempts=attempts))


def test_another_model_of_the_same_agent_stands_in():
    opus = replace(refused(7, 30, **SIX_DAYS), model="opus")
    settings = direct("model = opus", "fallback-agents = claude:opus, claude:sonnet")
    seen = scene(ready(8), opus, rules=settings)
    assert choices(seen.plan()) == [("claude", "sonnet")]
    assert StartPreview(seen, seen.plan()).terms(8).stands_in_for == "claude:opus"
    both = scene(ready(8), opus, replace(refused(6, 2), model="sonnet"), rules=settings)
    assert both.plan().verdict(8).evidence.startswith("claude:opus is paused until 2026-09-11")


def test_a_labels_model_is_paused_apart_from_the_usual_one():
    opus = replace(refused(7, 30, **SIX_DAYS), model="opus")
    things = (ready(8, labels=["hard"]), ready(9), opus)
    assert started(scene(*things, rules=direct("model[hard] = opus")).plan()) == [9]


def test_a_model_that_is_no_longer_used_keeps_no_alarm_open():
    history = [replace(refused(7, age), model="opus") for age in (400, 5)]
    board = board_issue("needs-operator: claude unavailable on 4090")
    plans = [scene(board, *history, rules=direct(f"model = {m}")).plan() for m in ("opus", "new")]
    assert [len(posts(plan, "resolve")) for plan in plans] == [0, 1]


def test_the_trial_goes_to_another_issue_if_one_waits():
    history = refused(7, 30)
    assert started(scene(ready(7, labels=["P0"]), ready(8), history, rules=direct()).plan()) == [8]
    assert started(scene(ready(7), history, rules=direct()).plan()) == [7]


def test_a_rework_that_used_no_attempt_waits_behind_the_others():
    evicted = replace(refused(7, 30, "evicted"), rework=True)
    things = (issue(7, labels=["fleet:rework", "P0"]), ready(8), evicted)
    assert started(scene(*things, rules=direct()).plan()) == [8, 7]


@pytest.mark.parametrize(
    ("text", "starts"),
    [
        (None, [8, 9]),
        ("claude", [8, 9]),
        ("claude unavailable on 4090", [8, 9]),
        ("something else", []),
        ("codex", []),
    ],
)
def test_resolve_ends_a_pause(text, starts):
    history = (refused(7, 30, **SIX_DAYS), refused(6, 30, agent="codex"))
    board = board_issue("needs-operator: something else")
    seen = scene(board, ready(8), ready(9), *history, rules=direct())
    assert started(resolved(seen, text).plan()) == starts


@pytest.mark.parametrize(("refused_ago", "starts"), [(25, [8]), (10, [])])
def test_only_a_refusal_after_the_operators_word_pauses_again(refused_ago, starts):
    ended = replace(refused(7, 30, **SIX_DAYS), resumed_at=ago(20))
    things = (ready(8), ended, refused(6, refused_ago, **SIX_DAYS))
    assert started(scene(*things, rules=direct()).plan()) == starts
