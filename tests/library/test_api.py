"""The public API, as another tool would use it."""

import json
import pickle
import subprocess
import sys
from dataclasses import is_dataclass
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import get_args, get_type_hints

import pytest
from returns.primitives.exceptions import UnwrapFailedError
from returns.result import Failure

import fleetrules
from fleetrules import Board, Plan, Snapshot, Unknown, board_from_gh, diff, from_json, to_json
from fleetrules.model.lanes import Halt
from tests.library.situations import SITUATIONS
from tests.support.build import NOW, ready, rules, scene, started


def test_the_most_that_a_plan_can_spend():
    assert scene(ready(1), ready(2), ready(3)).plan().max_spend == Decimal("0.6")


def test_the_starts_among_the_actions():
    assert [d.issue for d in scene(ready(2), ready(1)).plan().dispatches] == [1, 2]


def test_the_type_of_every_public_field_is_public():
    public = [getattr(fleetrules, name) for name in fleetrules.__all__]
    ours = [m for name, m in sys.modules.items() if name.startswith("fleetrules.model.")]
    named = [value for module in ours for value in vars(module).values()]

    def hidden(kind):
        is_ours = getattr(kind, "__module__", "").startswith("fleetrules")
        is_alias = get_args(kind) and any(kind is value for value in named)
        if (is_ours or is_alias) and kind not in public:
            yield kind
        for argument in get_args(kind):
            yield from hidden(argument)

    classes = [kind for kind in public if is_dataclass(kind) or hasattr(kind, "_fields")]
    hints = [hint for kind in classes for hint in get_type_hints(kind).values()]
    assert (len(hints) > 200, [kind for hint in hints for kind in hidden(hint)]) == (True, [])
    assert list(hidden(tuple[Halt, ...])) == [Halt]


def test_a_wake_loads_what_is_slow_only_after_its_first_request():
    slow = {"fleetrules.planner", "fleetrules.model.actions", "markdown_it", "cattrs"}
    code = (
        "import sys, fleetrules_shim.tick, fleetrules_shim.adapters.machine; print(*sys.modules);"
        "from fleetrules_shim.adapters.github import board; board._load_planner();"
        "print(*sys.modules)"
    )
    before, after = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert (slow & set(before.split()), slow - set(after.split())) == (set(), set())


def test_a_wake_starts_gh_before_it_loads_the_adapters():
    code = "import sys, fleetrules_shim.cli.tick; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    later = {"fleetrules.wake", "fleetrules.model.lanes", "filelock", "psutil"}
    assert ("fleetrules_shim.tick" in loaded, later & set(loaded)) == (True, set())


def test_importing_the_planner_loads_neither_the_wake_nor_the_verbs():
    code = "import sys; from fleetrules import plan; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {"fleetrules.planner", "fleetrules.wake", "fleetrules.operator"}
    assert ours & set(loaded) == {"fleetrules.planner"}


@pytest.mark.parametrize(
    ("result", "place"),
    [
        (from_json(Snapshot, "{}", "x.json"), "x.json"),
        (board_from_gh("[]", "{", taken_at=NOW), "the pull requests"),
    ],
)
def test_unwrapping_a_failure_says_what_and_where(result, place):
    with pytest.raises(UnwrapFailedError) as raised:
        result.unwrap()
    unknown = Unknown(place, result.failure().reason)
    assert str(raised.value) == f"{place}: {unknown.reason}"
    assert Failure(unknown) == result == pickle.loads(pickle.dumps(result))


def test_the_effective_settings_and_their_sources():
    now = scene(rules=rules("max-lanes = 2", "agent[docs] = codex"))
    settings = now.with_setting("hold_labels", ["a", "b"]).settings()
    assert settings["max-lanes"] == (2, "docs/fleet/rules.md:7 (R90)")
    assert settings["agent[docs]"] == ("codex", "docs/fleet/rules.md:8 (R90)")
    assert settings["hold-labels"] == (("a", "b"), "--set")
    assert (settings["lane-timeout"].value, settings["lane-timeout"].source) == (1800, "default")


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [("max_lane", 8, "did you mean max-lanes"), ("max_lanes", -1, "max-lanes must be")],
)
def test_a_bad_setting_is_refused_at_once(name, value, complaint):
    with pytest.raises(ValueError, match=complaint):
        scene().with_setting(name, value)


def test_trying_other_rules_keeps_what_outranks_them():
    now = scene(ready(1), ready(2), ready(3))
    other = rules("max-lanes = 1").text
    assert started(now.with_rules(other).plan()) == [1]
    assert started(now.with_setting("max-lanes", 2).with_rules(other).plan()) == [1, 2]
    with pytest.raises(ValueError, match=r"rules\.md:7 .*there is no setting"):
        now.with_rules(rules("max-lane = 1").text)


def test_a_verdict_is_looked_up_by_issue():
    plan = SITUATIONS["priority_then_age"]().plan()
    assert (plan.verdict(4).position, plan.verdict(99)) == (3, None)


def test_trying_a_setting_changes_a_copy():
    now = scene(ready(1), ready(2))
    difference = diff(
        now.plan(), now.with_setting("max-lanes", 9).with_setting("max-lanes", 1).plan()
    )
    [change] = difference.verdicts
    assert (change.issue, change.before.reason, change.after.reason) == (
        2,
        "dispatch",
        "no_free_lane",
    )
    assert ({a.issue for a in difference.removed}, difference.added) == ({2}, ())
    assert (difference.extra_spend, started(now.plan())) == (Decimal("-0.2"), [1, 2])


def test_a_difference_is_false_only_when_nothing_is_decided_otherwise():
    now = scene(ready(1))
    assert not diff(now.plan(), now.with_setting("max-lanes", 9).plan())
    assert diff(now.plan(), now.with_setting("agent", "codex").plan())
    assert diff(now.plan(), now.with_setting("lane-budget", "0.3").plan())
    assert diff(SITUATIONS["idle"]().plan(), SITUATIONS["board_issue_nearly_full"]().plan()).added


def test_trying_a_label():
    now = scene(ready(1, labels=["Fleet:Stale"]), ready(2), ready(3), rules=rules("max-lanes = 1"))
    assert started(now.with_label(3, "P0").plan()) == [3]
    assert started(now.without_label(1, "fleet:stale").plan()) == [1]
    with pytest.raises(LookupError, match="#9"):
        now.with_label(9, "P0")


@pytest.mark.parametrize("name", ["lane_died_and_was_reaped", "attempts_run_out"])
def test_trying_a_release(name):
    now = SITUATIONS[name]()
    assert (started(now.plan()), started(now.with_claim_released(7).plan())) == ([], [7])


def test_another_machines_view():
    now = scene(ready(7, labels=["lane:docs"]), rules=rules("machines = 4090, docs"), spent=["5"])
    plan = now.as_machine("docs").plan()
    assert (started(plan), plan.status.line.endswith("by docs/manager")) == ([7], True)


def test_a_time_in_another_zone_gives_the_same_plan():
    taipei = NOW.astimezone(timezone(timedelta(hours=13)))
    plans = [Snapshot(rules(), Board(time, (ready(7),))).plan() for time in (NOW, taipei)]
    assert plans[0] == plans[1]
    with pytest.raises(ValueError, match="time zone"):
        Board(datetime.fromisoformat("2026-09-05T12:00"))


def test_a_board_from_what_gh_prints():
    comment = {
        "author": {"login": "worker"},
        "authorAssociation": "NONE",
        "body": "taking: docs/worker-1",
        "createdAt": "2026-09-05T00:00:00Z",
        "url": "https://github.com/a/b/issues/8#issuecomment-5200000001",
    }
    issue = {"title": "x", "state": "OPEN", "labels": [{"name": "fleet:ready"}], "comments": []}
    issues = [issue | {"number": n} for n in (7, 9, 10)] + [
        issue | {"number": 8, "comments": [comment]}
    ]
    pull = {
        "title": "x",
        "state": "OPEN",
        "changedFiles": 1,
        "author": {"login": "a"},
        "isCrossRepository": False,
    }
    elsewhere = {"number": 7, "repository": {"name": "other", "owner": {"login": "a"}}}
    pulls = [
        pull | {"number": 90, "headRefName": "gh9", "closingIssuesReferences": [elsewhere]},
        pull | {"number": 91, "headRefName": "x", "closingIssuesReferences": [{"number": 9}]},
        pull | {"number": 92, "headRefName": "gh10", "state": "CLOSED"},
    ]
    board = board_from_gh(
        json.dumps(issues), json.dumps(pulls), taken_at=NOW, repository="a/b"
    ).unwrap()
    plan = Snapshot(rules(), board).plan()
    assert (started(plan), plan.verdict(8).reason) == ([7, 10], "claimed")
    assert any(isinstance(a, fleetrules.Post) and a.topic == "collision" for a in plan.actions)
    assert "'comments'" in board_from_gh('[{"number": 7}]', "[]", taken_at=NOW).failure().reason


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("board", "classic"), "false"),
        (("board", "viewer"), None),
        (("board", "taken_at"), "2026-09-05 12:00"),
        (("board", "issues", 0, "number"), 2.9),
        (("board", "issues", 0, "number"), True),
        (("board", "issues", 0, "labels"), "fleet:ready"),
        (("board", "issues", 0, "state"), "OPEN"),
        (("budget",), []),
        *((("budget", "costs", 0, "amount"), bad) for bad in (0.5, "NaN", "-1", "1e9999")),
    ],
)
def test_the_codec_converts_nothing_and_names_the_place(path, value):
    document = node = json.loads(to_json(scene(ready(7), spent=["1"])))
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    unknown = from_json(Snapshot, json.dumps(document), "x.json").failure()
    assert (unknown.place, unknown.reason.endswith(f".{path[-1]}")) == ("x.json", True)


def test_the_codec_ignores_new_keys_and_refuses_new_versions():
    plan = scene(ready(7)).plan()
    document = json.loads(to_json(plan))
    assert from_json(Plan, json.dumps(document | {"later": 1})).unwrap() == plan
    assert (
        "format_version 3"
        in from_json(Plan, json.dumps(document | {"format_version": 3})).failure().reason
    )
    assert "not a valid Snapshot" in from_json(Snapshot, json.dumps(document)).failure().reason
    assert from_json(Plan, "{\n\n!", "x.json").failure().place == "x.json:3"
    assert "limit" in from_json(Plan, " " * 64_000_001).failure().reason
