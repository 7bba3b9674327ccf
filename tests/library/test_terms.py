"""What an issue gets, and the rules that `why` explains."""

import re
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

import fleetrules
from fleetrules.agents.invocation import setup_program
from fleetrules.formats.log_lines import RULE_MEANINGS
from fleetrules.operator.terms import StartPreview
from fleetrules.rules.settings import Settings
from tests.library.situations import SITUATIONS
from tests.support.build import (
    HEAD,
    alive,
    attempt,
    claimed,
    ended,
    past_failure,
    pull,
    ready,
    rules,
    scene,
    started,
    turn,
)

LARGE = ("lane-budget[size:L] = 3", "model = small", "lane-timeout = 600")


def prospects(seen):
    return StartPreview(seen, seen.plan())


def test_each_term_cites_its_rule_and_a_default_cites_none():
    terms = prospects(scene(ready(7, labels=["size:L"]), rules=rules(*LARGE))).terms(7)
    assert (terms.agent, terms.model, terms.budget, terms.timeout) == ("pi", "small", 3, 600)
    assert list(terms.sources) == ["model", "budget", "timeout"]
    assert terms.sources["budget"] == "lane-budget[size:L] = 3 (docs/fleet/rules.md:7 (R90))"


def test_a_fallback_is_named_with_the_agent_that_it_stands_in_for():
    limited = past_failure(8, 3, agent="pi", turn=turn(None, 1, cause="limit"))
    terms = prospects(scene(ready(7), limited, rules=rules("fallback-agents = claude"))).terms(7)
    assert (terms.agent, terms.stands_in_for) == ("claude", "pi")
    assert terms.sources["agent"].startswith("fallback-agents = claude")


def test_a_running_lane_keeps_the_terms_and_the_brief_of_its_start():
    start = prospects(scene(ready(7))).dispatch(7)
    running = attempt(7, agent="pi")
    now = prospects(
        scene(claimed(running), running, alive(running), rules=rules("lane-budget = 1"))
    )
    terms = now.terms(7)
    assert (terms.running, terms.budget, terms.sources) == (True, Decimal("0.2"), {})
    assert now.dispatch(7).brief == start.brief


@pytest.mark.parametrize("name", SITUATIONS)
def test_an_issue_that_waits_for_a_lane_is_promised_the_brief_that_it_would_get(name):
    seen = SITUATIONS[name]()
    free, drained = prospects(seen), prospects(seen.with_setting("max-lanes", 0))
    for verdict in seen.plan().verdicts:
        assert verdict.rule in RULE_MEANINGS
        assert free.terms(verdict.issue).budget >= 0
    for issue in started(seen.plan()):
        assert drained.dispatch(issue).brief == free.dispatch(issue).brief


def test_a_retry_is_told_of_the_reap_that_this_plan_makes():
    dead = attempt(7)
    assert HEAD in prospects(scene(claimed(dead), dead, ended(dead, turn()))).dispatch(7).brief


def test_a_delivered_issue_could_only_be_reworked():
    done = attempt(7, "ended", ending="delivered", pull_request=90)
    seen = scene(claimed(done), done, pull(90, "fleet/gh7"))
    asked = seen.with_label(7, "fleet:rework")
    assert started(asked.plan()) == [7]
    assert prospects(seen).dispatch(7).brief == prospects(asked).dispatch(7).brief


@pytest.mark.parametrize(
    ("word", "program"),
    [("npm", "npm"), ("{checkout}/bin/up", "./bin/up"), ("/opt/up", "/opt/up"), ("{cwd}/up", None)],
)
def test_the_set_up_program_is_known_unless_the_worktree_brings_it(word, program):
    assert setup_program(replace(Settings(), setup_command=(word, "x"))) == program


def test_every_rule_that_the_library_cites_has_its_meaning():
    sources = Path(fleetrules.__file__).parent.rglob("*.py")
    cited = {rule for path in sources for rule in re.findall(r'"(R\d+)"', path.read_text("utf-8"))}
    assert cited == set(RULE_MEANINGS)


def test_the_manual_lists_each_rule_in_the_same_words():
    page = (Path(__file__).parents[2] / "docs/words.md").read_text("utf-8")
    assert dict(re.findall(r"^\| (R\d+) \| (.*) \|$", page, re.MULTILINE)) == RULE_MEANINGS
