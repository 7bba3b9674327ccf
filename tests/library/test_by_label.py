from dataclasses import replace
from decimal import Decimal

import pytest

from fleetrules.model.rules import Assignment, Rules, split_setting
from fleetrules.rules.precedence import parse_assignment, resolve
from tests.support.build import ready, rules, scene, started


def test_a_label_replaces_the_plain_setting_and_is_cited():
    text = "## Operator rules\n- **R90** `manager.lane-budget[size:L] = 3`"
    policy = resolve(Rules(text, "rules.md").with_setting("lane-budget", 1))
    large = policy.for_labels(["bug", "size:L"])
    assert (large.settings.lane_budget, policy.settings.lane_budget) == (3, 1)
    assert large.cite("lane-budget") == "lane-budget[size:L] = 3 (rules.md:2 (R90))"
    assert policy.for_labels(["bug"]) is policy
    [listed] = policy.by_label
    assert (*listed[:3], listed.place) == ("lane-budget", "size:L", 3, "rules.md:2 (R90)")


@pytest.mark.parametrize(
    "label", ["good first issue", "a=b", "area/CLI_x", "🔥 Hot", "ℹ️", "大小：大", "[bug]"]
)
def test_any_label_in_any_case(label):
    for given in (
        rules(f"model[{label}] = a[1m]"),
        rules().with_setting(f"model[{label}]", "a[1m]"),
    ):
        policy = resolve(given)
        assert (policy.for_labels([label.upper()]).settings.model, policy.unknowns) == ("a[1m]", [])
    assert split_setting(f"model[{label}] = a[1m]") == (f"model[{label}]", "a[1m]")


def test_the_one_written_first_wins():
    lines = [
        "- `manager.agent[z] = first`, `manager.agent[y] = second`",
        "- `manager.agent[x] = c`",
    ]
    policy = resolve(Rules("## Operator rules" + "\n" * 8 + "\n".join(lines)))  # lines 9 and 10
    agents = [policy.for_labels(labels).settings.agent for labels in ("xyz", "xy", "x")]
    assert agents == ["first", "second", "c"]


def test_a_higher_tier_wins_wherever_it_is_written():
    given = (
        Assignment("lane-timeout[b]", "2", "config", "config.toml:2"),
        Assignment("lane-timeout[A]", "3", "config", "config.toml:3"),
        Assignment("lane-timeout[c]", "4", "ledger", "ledger"),
    )
    policy = resolve(replace(rules("lane-timeout[a] = 1"), assignments=given))
    assert [policy.for_labels(x).settings.lane_timeout for x in ("abc", "ab", "a")] == [4, 2, 3]
    [loser] = policy.overridden
    assert (loser.value, policy.cite(loser.name)) == ("1", "lane-timeout[A] = 3 (config.toml:3)")


@pytest.mark.parametrize(
    ("labels", "agent", "model"),
    [
        ("", "pi", "plain"),
        ("a", "claude", ""),
        ("p", "pi", "plain"),
        ("m", "pi", "any"),
        ("am", "claude", "any"),
        ("b", "codex", "gpt"),
        ("ab", "claude", ""),
    ],
)
def test_a_model_goes_only_to_its_own_agent(labels, agent, model):
    spans = ["model = plain", "agent[a] = claude", "agent[b] = codex", "model[b] = gpt"]
    policy = resolve(rules(*spans, "agent[p] = pi", "model[m] = any")).for_labels(labels)
    assert (policy.settings.agent, policy.settings.model) == (agent, model)


@pytest.mark.parametrize(
    ("spans", "reason"),
    [
        (["max-lanes[a] = 1"], "max-lanes cannot be set for a label"),
        (["lane-budgt[a] = 1"], "did you mean lane-budget[a]?"),
        (["lane-budget[a = 1"], "did you mean lane-budget[a]?"),
        (["lane-budget[ ] = 1"], "names no label"),
        (["lane-budget[a] = lots"], "lane-budget[a] must be an amount"),
        (["lane-budget[a] = 1", "lane-budget[A] = 2"], "has another value"),
    ],
)
def test_a_bad_one_is_named(spans, reason):
    [unknown] = resolve(rules(*spans)).unknowns
    assert reason in unknown.reason
    assert "rules.md:" in unknown.place


def test_the_manager_sets_nothing_for_a_label():
    policy = resolve(rules(manager=["lane-budget[a] = 0.1"]))
    assert (policy.by_label, policy.unknowns, len(policy.warnings)) == ([], [], 1)


def test_one_is_checked_alone():
    assert parse_assignment(Assignment("lane-budget[size:L]", "0.5")).unwrap() == Decimal("0.5")


def test_a_plain_budget_above_the_cap_does_not_starve_the_issues_that_fit():
    given = rules("lane-budget = 6", "lane-budget[size:S] = 1")
    plan = scene(ready(7), ready(8, labels=["size:S"]), rules=given).plan()
    assert (plan.verdict(7).reason, started(plan)) == ("never_fits", [8])
