"""What the morning report says."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from typing import get_args

import pytest

from fleetrules import Need, Stop
from fleetrules.facts.fate import FAILURE_WORDS
from fleetrules.model.attempt import STOPPED, Tokens, TurnCause
from fleetrules.operator.report import Wakes, build_report, with_needs
from tests.support.build import (
    BOARD,
    NOW,
    ago,
    alive,
    attempt,
    ended,
    past_failure,
    scene,
    script_row,
    turn,
)

ADDRESS = "https://git.example/acme/app"
RUNNING = attempt(7)


def over(ending, minutes_ago=60, number=7, cost="0.10", **fields):
    result = turn(cost, minutes_ago=minutes_ago - 10, tokens=Tokens(100, 20, 3))
    given = {"turn": result, "agent": "pi", "title": "Work", "ending": ending} | fields
    return attempt(number, "ended", minutes_ago, **given)


def report(*things, since=None, **lanes):
    seen = scene(*things, **lanes)
    found = build_report(seen.lanes, (), since, ADDRESS)
    return with_needs(found, seen.rules, seen.lanes, NOW, ADDRESS, Wakes())


@pytest.mark.parametrize(
    ("things", "result", "reason"),
    [
        ([over("died")], "no delivery", "it opened no pull request, or that was closed unmerged"),
        ([over("died", reworked_pull=90)], "no delivery", "#90 got no push, or was closed"),
        ([over("died", turn=turn(last_words="UTC?"))], "no delivery", "its agent said: UTC?"),
        ([over("died", turned_down=90)], "turned down", "PR #90 turned down"),
        ([over("died", turn=None, reason=STOPPED)], "stopped", "stopped by the operator"),
        ([over("died", reason="needs a key")], "gave up", "needs a key"),
        ([over("delivered", pull_request=90)], "delivered", ""),
        ([over("delivered", pull_request=90, reworked_pull=90)], "reworked", ""),
        ([over("merged", pull_request=90)], "merged", ""),
        ([over("closed", turn=None)], "issue closed", "it was closed without"),
        ([over("died", turn=turn(cause="budget"), reason="over")], "over budget", "over"),
        ([past_failure(7, 60)], "crashed", "it exited with 1"),
        ([over("died", turn=None)], "stopped", "its lane ended without"),
        ([RUNNING, alive(RUNNING)], "running", ""),
        ([RUNNING, replace(alive(RUNNING), waiting="no node")], "waiting", "no node"),
        ([RUNNING, ended(RUNNING, turn())], "finished", "the next wake"),
        ([script_row(7)], "no receipt", "we know none"),
    ],
)
def test_an_attempt_has_one_result_and_its_reason(things, result, reason):
    [row] = report(*things).attempts
    assert (row.result, row.reason[: len(reason) or None]) == (result, reason)


def test_every_cause_has_its_words():
    assert set(FAILURE_WORDS) == set(get_args(TurnCause))


def test_a_reworked_pull_request_is_one_delivery_that_cost_all_its_attempts():
    found = report(
        past_failure(7, 3000, agent="codex"),
        over("delivered", 2000, pull_request=90),
        over("merged", 60, cost="0.25", pull_request=90, reworked_pull=90),
        over("died", number=8),
    )
    [delivery], [issue] = found.deliveries, found.by_issue
    assert (delivery.url, delivery.merged, delivery.reworks) == (f"{ADDRESS}/pull/90", True, 1)
    assert found.totals.delivered == 1
    assert (issue.totals.attempts, issue.totals.unmeasured) == (3, 1)
    assert issue.totals.cost == Decimal("0.35")
    assert [(a.agent, a.totals.cost, a.totals.tokens) for a in found.by_agent] == [
        ("codex", 0, None),
        ("pi", Decimal("0.45"), Tokens(300, 60, 9)),
    ]


def test_since_keeps_a_delivery_that_ended_after_it_and_the_issues_whole_cost():
    things = over("died", 2000), over("delivered", 60, pull_request=90)
    found = report(*things, since=ago(55))
    assert (found.attempts, len(found.deliveries)) == ((), 1)
    assert found.by_issue[0].totals.cost == Decimal("0.20")
    assert report(*things, since=ago(45)).deliveries == ()


def test_since_hides_no_need_and_alarms_come_first():
    markers = (
        Need("blocked", "7", "#7 is blocked", issue=7, reason="lane died", remedy="release"),
        Stop("relogin pi on 4090", reason="401"),
    )
    alarm, blocked = report(over("died", 9000), since=NOW, markers=markers).needs
    assert (alarm.issue, alarm.reason) == (BOARD, "401")
    assert alarm.remedy == 'fleetrules resolve "relogin pi on 4090"'
    assert (blocked.title, blocked.url) == ("Work", f"{ADDRESS}/issues/7")


def test_a_halt_and_its_notice_are_one_need():
    markers = (Need("alarm", "halt", "halt", remedy="told"), Stop("halt"))
    assert [need.remedy for need in report(markers=markers).needs] == ["told"]


def test_a_paused_agent_is_named_with_the_end_of_its_pause():
    until = NOW + timedelta(hours=3)
    limited = turn(None, 1, cause="limit", resets_at=until)
    [paused] = report(over("released", turn=limited, reason="quota")).paused
    assert (paused.agent, paused.until, paused.reason) == ("pi", until, "quota")
