from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from fleetrules.model.rules import Assignment
from fleetrules.rules.precedence import from_variables, parse_assignment, resolve, resolve_local
from tests.support.build import ready, rules, scene, started

TIERS = ("command", "ledger", "variable", "config")


def given(base, *assignments):
    return resolve(replace(base, assignments=tuple(Assignment(*a) for a in assignments)))


@pytest.mark.parametrize("top", range(4))
def test_each_tier_beats_those_below(top):
    below = [("max-lanes", str(10 + i), tier, tier) for i, tier in enumerate(TIERS)][top:]
    policy = given(rules("max-lanes = 2", manager=["max-lanes = 1"]), *below)
    assert policy.cite("max-lanes") == f"max-lanes = {10 + top} ({TIERS[top]})"
    assert len(policy.overridden) == len(below) + 1


@pytest.mark.parametrize(
    ("operator", "own", "name", "value", "warned"),
    [
        ([], ["max-lanes = 1"], "max-lanes", 1, False),
        ([], ["max-lanes = 1", "max-lanes = 2"], "max-lanes", 1, True),
        ([], ["max-lanes = 4"], "max-lanes", 4, False),
        ([], ["max-lanes = 6"], "max-lanes", 4, True),
        (["max-lanes = 2"], ["max-lanes = 1"], "max-lanes", 2, False),
        ([], ["lane-budget = 0.1"], "lane-budget", Decimal("0.1"), False),
        ([], ["lane-timeout = 60"], "lane-timeout", 60, False),
        ([], ["max-attempts = 1"], "max-attempts", 1, False),
        ([], ["retry-after = 0"], "retry-after", 600, True),
        ([], ["zero-cost-fails = false"], "zero-cost-fails", True, True),
        ([], ["trusted-authors = anyone"], "trusted-authors", (), True),
        (["hold-labels = a"], ["hold-labels = b, a"], "hold-labels", ("a", "b"), False),
        ([], ["hold-labels = none"], "hold-labels", ("fleet:stale", "needs-operator"), False),
        ([], ["max-lane = 1"], "max-lanes", 4, True),
    ],
)
def test_the_managers_own_rules_only_tighten(operator, own, name, value, warned):
    policy = resolve(rules(*operator, manager=own))
    assert (policy.value(name), bool(policy.warnings), policy.unknowns) == (value, warned, [])


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("daily-budget", "$２.5", Decimal("2.5")),
        ("daily-budget", "0", 0),
        ("max-lanes", " 0 ", 0),
        ("max-lanes", "1000", 1000),
        ("retry-dead-lanes", "True", True),
        ("hold-labels", "a， good first issue,,a", ("a", "good first issue")),
        ("priority-labels", "None", ()),
        ("trusted-authors", "ci[bot], some-one", ("ci[bot]", "some-one")),
        ("dispatch-command", '["sh", "-c", "${home} {issue}"]', ("sh", "-c", "${home} {issue}")),
    ],
)
def test_good_values(name, text, value):
    assert parse_assignment(Assignment(name, text)).unwrap() == value


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("daily-budget", text) for text in ("five", "-1", "NaN", "Infinity", "1e99", "5,5", "")),
        ("lane-budget", "0"),
        *(("max-lanes", text) for text in ("2.5", "-1", "1001", "²")),
        ("max-attempts", "0"),
        ("retry-dead-lanes", "yes"),
        ("hold-labels", '["a"]'),
        *(("repo", text) for text in ("five", "a/b/c", "a/..", "-a/b", "a/b?x")),
        ("board-issue", "0"),
        *(("machine", text) for text in ("a b", "a/b", "@all")),
        ("rules-ref", "--output=x"),
        *(
            ("dispatch-command", t)
            for t in ("codex exec", "[]", '[""]', "[1]", '["a", "{isue}"]', '"a"')
        ),
    ],
)
def test_bad_values_are_named(name, text):
    unknown = parse_assignment(Assignment(name, text, "config", "here")).failure()
    assert (unknown.place, unknown.reason.startswith(f"{name} must be")) == ("here", True)


@pytest.mark.parametrize(
    ("name", "given", "shown"),
    [
        ("max_lanes", 8, "max-lanes = 8"),
        ("manager.max-lanes", 8.0, "max-lanes = 8"),
        ("daily_budget", Decimal("1E+2"), "daily-budget = 100"),
        ("lane_timeout", timedelta(hours=1), "lane-timeout = 3600"),
        ("retry_dead_lanes", True, "retry-dead-lanes = true"),
        ("hold_labels", ["a b", "大"], "hold-labels = a b, 大"),
        ("hold_labels", {"b", "a"}, "hold-labels = a, b"),
        ("hold_labels", (), "hold-labels = none"),
        ("dispatch_command", ("sh", "a,b"), "dispatch-command = sh, a,b"),
        ("dispatch_command", [], "dispatch-command = none"),
        ("agent_args", {"pi": ("-x",)}, 'agent-args = pi: ["-x"]'),
        ("model", None, "model = unset"),
    ],
)
def test_a_setting_can_be_tried_as_python_spells_it(name, given, shown):
    policy = resolve(rules("model = m").with_setting(name, "earlier").with_setting(name, given))
    assert (policy.cite(shown.split()[0]), policy.unknowns) == (f"{shown} (--set)", [])


@pytest.mark.parametrize(("name", "given"), [("hold_labels", ["a,b"]), ("max_lanes", None)])
def test_a_python_value_that_would_be_misread_is_named(name, given):
    [unknown] = resolve(rules().with_setting(name, given)).unknowns
    assert "must be" in unknown.reason


def test_a_bad_value_does_not_let_a_looser_one_through():
    policy = given(rules("retry-dead-lanes = true"), ("retry-dead-lanes", "flase", "variable", "V"))
    assert (policy.settings.retry_dead_lanes, [u.place for u in policy.unknowns]) == (False, ["V"])


@pytest.mark.parametrize(
    "spans", [["max-lanes = 1", "max-lanes = 2"], ['dispatch-command = ["x"]'], ["repo = a/b"]]
)
def test_conflicting_or_machine_local_rules_withhold_dispatch(spans):
    plan = scene(ready(7), rules=rules(*spans)).plan()
    assert (started(plan), len(plan.failures)) == ([], 1)


def test_saying_the_same_twice_is_no_conflict():
    assert resolve(rules("max-lanes = 1", "max-lanes = 1")).unknowns == []


def test_the_ledger_cannot_name_a_program():
    policy = given(rules(), ("dispatch-command", '["x"]', "ledger", "ledger"))
    assert (policy.settings.dispatch_command, len(policy.unknowns), policy.vital) == ((), 1, [])


def test_variables():
    environ = {
        "EDDA_REPO": "a/b",
        "EDDA_MANAGER_MAX_LANES": "",
        "EDDA_MANAGER_MAX_LANE": "1",
        "X": "1",
    }
    policy = resolve_local(from_variables(environ))
    [unknown] = policy.unknowns
    assert (policy.settings.repo, policy.settings.max_lanes, policy.vital) == ("a/b", 4, [])
    assert "did you mean EDDA_MANAGER_MAX_LANES" in unknown.reason


@pytest.mark.parametrize(
    "variable", ["EDDA_REPO", "EDDA_BOARD_ISSUE", "EDDA_MANAGER_MACHINE", "EDDA_MANAGER_ROLE"]
)
def test_a_bad_address_or_identity_stops_the_wake(variable):
    assert [u.place for u in resolve_local(from_variables({variable: "no good"})).vital] == [
        variable
    ]


def test_of_thousands_of_unknown_names_only_the_first_are_named():
    given = [Assignment(f"key{n}", "1", "config", f"file:{n}") for n in range(3000)]
    policy = resolve_local([*given, Assignment("max-lanes", "2", "config")])
    assert (len(policy.unknowns), policy.settings.max_lanes) == (20, 2)
