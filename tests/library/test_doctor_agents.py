"""What `doctor` and `report` say of an agent's budget."""

from decimal import Decimal

import pytest

from fleetrules import Lane, Tokens, Unpriced
from fleetrules.operator import budgets, doctor, report
from fleetrules.rules.precedence import resolve
from tests.library.situations import refused
from tests.support import build
from tests.support.build import past_failure, rules, scene, turn


def price(model, usage):
    return Decimal(1) if model == "known" else None


def by_codex(minutes_ago, **fields):
    result = turn(**{"model": "known", "tokens": Tokens(9)} | fields)
    return past_failure(7, minutes_ago, agent="codex", turn=result)


@pytest.mark.parametrize(
    ("settings", "history", "level", "words"),
    [
        ([], [], "ok", "by its journal"),
        ([], [by_codex(50), by_codex(40, journal_missed=True)], "warn", "left no journal"),
        ([], [by_codex(50, journal_missed=True), by_codex(40)], "ok", "by its journal"),
        ([], [by_codex(50, journal_missed=True), refused(7, 9, agent="codex")], "warn", "journal"),
        ([], [by_codex(50, unpriced=Unpriced("new", Decimal(1)))], "warn", "new has no price"),
        (["model = new"], [by_codex(50)], "warn", "new has no price"),
        (["model = known"], [], "ok", "by its journal"),
    ],
)
def test_whether_codex_is_stopped_at_its_budget(settings, history, level, words):
    policy = resolve(rules("agent = codex", *settings).with_setting("runner", "direct"))
    *_, finding = budgets.check_budgets(policy, scene(*history).lanes, price)
    assert (finding.level, words in finding.message) == (level, True)


@pytest.mark.parametrize(
    ("way", "last_turn", "level", "words"),
    [
        ({}, None, "ok", "by its journal"),
        ({}, turn(), "ok", "by its journal"),
        ({}, turn(journal_missed=True), "warn", "left no journal"),
        ({"agent": "opencode"}, None, "warn", "know of none"),
        ({"runner": "direct"}, turn(None), "warn", "reported no spending"),
        ({"dispatch-command": ["bin/pi"]}, None, "warn", "no turn has yet shown"),
        ({"dispatch-command": ["bin/pi"]}, turn(None), "warn", "printed none"),
        ({"dispatch-command": ["bin/pi"]}, turn(), "ok", "if it goes on"),
    ],
)
def test_it_agrees_with_the_last_turn_whichever_way_that_started(way, last_turn, level, words):
    given = rules()
    for name, value in way.items():
        given = given.with_setting(name, value)
    history = [past_failure(7, 50, agent="pi", turn=last_turn)] if last_turn else []
    [finding] = budgets.check_budgets(resolve(given), scene(*history).lanes, price)
    assert (finding.level, words in finding.message) == (level, True)


def test_the_report_marks_a_turn_without_a_journal():
    lanes = scene(by_codex(50, journal_missed=True), by_codex(40)).lanes
    assert ["journal" in row.caveat for row in report.build_report(lanes).attempts] == [True, False]


@pytest.mark.parametrize(
    ("version", "warnings"),
    [("2.23.0+dfsg1", 1), ("2.82.0", 1), ("2.82.1", 0), ("2.102.0", 0), ("DEV", 0)],
)
def test_a_gh_that_is_too_old_for_an_agent_is_a_warning(version, warnings):
    found = doctor.check_gh_version(f"gh version {version} (2023-02-27)")
    assert [finding.level for finding in found] == ["warn"] * warnings


def test_a_job_that_cannot_be_looked_at_is_not_taken_for_the_scripts_lane():
    job = build.attempt(7, site="kubernetes")
    seen = build.scene(build.claimed(job), job, Lane(job.key, unknown=True))
    findings = doctor.examine(seen.rules, seen.board, seen.lanes, seen.budget)
    assert "leftovers" not in [finding.topic for finding in findings]
