"""An input that is built by hand is understood, or refused where it is built."""

import re
from dataclasses import replace
from datetime import UTC, timedelta, timezone
from decimal import Decimal

import pytest

import fleetrules as fr
from fleetrules.model.checked import Checked
from fleetrules.rules.settings import TABLE
from tests.library.situations import SITUATIONS
from tests.project.types_page import within
from tests.support.build import NOW, attempt, ready, rules, scene

TAIPEI = timezone(timedelta(hours=8))


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: fr.Issue(5, state="OPEN"), ValueError, "Issue.state must be one of 'open', "),
        (lambda: fr.Issue(5, labels="fleet:ready"), TypeError, "Issue.labels must be a tuple"),
        (lambda: fr.Issue(5, blocked_by=(4,)), TypeError, "each item of type str; it is (4,)"),
        (lambda: fr.Issue("5"), TypeError, "Issue.number must be of type int"),
        (lambda: fr.Issue(True), TypeError, "Issue.number must be of type int"),
        (lambda: fr.Issue(5, title=None), TypeError, "Issue.title must be of type str"),
        (lambda: fr.Issue(5, comments=["taking: x"]), TypeError, "each item of type Comment"),
        (lambda: fr.PullRequest(9, state="MERGED"), ValueError, "PullRequest.state"),
        (lambda: fr.PullRequest(9, checks="FAILURE"), ValueError, "PullRequest.checks"),
        (lambda: fr.PullRequest(9, closes=("#5",)), TypeError, "PullRequest.closes"),
        (lambda: fr.Board(NOW, fr.Issue(5)), TypeError, "Board.issues must be a tuple"),
        (lambda: fr.Board(NOW.replace(tzinfo=None)), ValueError, "with a time zone"),
        (lambda: fr.Board("2026-09-05"), TypeError, "Board.taken_at must be a datetime"),
        (lambda: attempt(5, started_at=NOW.replace(tzinfo=None)), ValueError, "started_at"),
        (lambda: attempt(5, "done"), ValueError, "Attempt.stage"),
        (lambda: attempt(5, budget=0.2), TypeError, 'such as Decimal("0.25")'),
        (lambda: fr.Cost(NOW, Decimal(1)), TypeError, "Cost.day must be of type date"),
        (lambda: fr.Cost(NOW.date(), Decimal(-1)), ValueError, "zero or more"),
        (lambda: fr.Cost(NOW.date(), Decimal("NaN")), ValueError, "zero or more"),
        (lambda: fr.Lanes(markers=["stop"]), TypeError, "of type Stop or NewRule"),
        (lambda: fr.Rules(b"## Operator rules"), TypeError, "Rules.text"),
        (lambda: fr.Snapshot(fr.Board(NOW), rules()), TypeError, "Snapshot.rules"),
        (lambda: fr.Board(NOW, map(fr.Issue, (4, 5, 5))), ValueError, "it has #5 again"),
        (lambda: fr.plan("## Operator rules", fr.Board(NOW)), TypeError, "plan's rules must be"),
        (lambda: fr.plan(rules(), [fr.Issue(5)]), TypeError, "plan's board must be of type Board"),
        (lambda: fr.plan(rules(), fr.Board(NOW), fr.Budget()), TypeError, "plan's lanes must"),
    ],
)
def test_a_wrong_value_is_refused_with_its_field(build, error, words):
    with pytest.raises(error, match=re.escape(words)):
        build()


def test_a_value_that_can_mean_only_one_thing_is_understood():
    assert fr.Issue(5, labels=["fleet:ready"]) == fr.Issue(5, labels=("fleet:ready",))
    assert fr.Board(NOW, {5: fr.Issue(5)}.values()).issues == (fr.Issue(5),)
    assert type(fr.Cost(NOW.date(), 2).amount) is Decimal


def test_an_association_is_understood_in_any_case():
    edited = {"author": "ann", "author_edited_at": NOW, "approved_at": NOW - timedelta(hours=1)}
    plans = (scene(ready(7, association=word, **edited)).plan() for word in ("member", "none"))
    assert [plan.verdict(7).reason for plan in plans] == ["dispatch", "edited"]


def test_an_amount_made_from_a_float_survives_json():
    seen = replace(scene(), budget=fr.Budget([fr.Cost(NOW.date(), Decimal.from_float(0.1))]))
    assert fr.from_json(fr.Snapshot, fr.to_json(seen)).unwrap() == seen
    assert round(seen.budget.costs[0].amount, 9) == Decimal("0.1")


def test_every_type_in_a_snapshot_is_checked():
    kinds = within(fr.Snapshot)
    assert fr.Quota in kinds
    assert [kind for kind in kinds if not issubclass(kind, Checked)] == []


def test_a_time_in_another_zone_plans_as_it_does_after_json():
    late = (NOW + timedelta(hours=11, microseconds=5)).astimezone(TAIPEI)  # tomorrow, there
    ours = replace(attempt(5), claimed_at=late, started_at=late)
    seen = scene(ours, ready(7)).at(late)
    assert (ours.key, ours.claimed_at.tzinfo) == ("gh5-20260905T230000Z", UTC)
    assert fr.from_json(fr.Snapshot, fr.to_json(seen)).unwrap() == seen


def test_a_plan_needs_no_empty_lanes_or_budget():
    seen = SITUATIONS["one_ready_issue"]()
    assert fr.plan(seen.rules, seen.board) == fr.Snapshot(seen.rules, seen.board).plan()


def test_none_takes_a_limit_away():
    limited = scene(ready(7), rules=rules("max-open-pulls = 0"))
    assert limited.plan().verdict(7).reason == "awaits_review"
    assert limited.with_setting("max-open-pulls", None).plan().verdict(7).reason == "dispatch"
    with pytest.raises(ValueError, match="max-lanes must be a whole number"):
        limited.with_setting("max-lanes", None)


def test_each_setting_takes_the_value_that_settings_gives():
    seen = scene().with_setting("prices", {"m": {"input": 1, "output": 0.5}})
    seen = seen.with_setting("agent-args", {"pi": ["-x", "a,b"]})
    seen = seen.with_setting("fallback-agents", (name for name in ("pi:m", "codex")))
    assert list(map(str, seen.settings()["fallback-agents"].value)) == ["pi:m", "codex"]
    for name, (value, _) in seen.settings().items():
        assert seen.with_setting(name, value).settings()[name].value == value


@pytest.mark.parametrize("name", TABLE)
def test_only_a_setting_in_seconds_takes_a_timedelta(name):
    if "seconds" in TABLE[name].meaning.lower():
        assert scene().with_setting(name, timedelta(minutes=5)).settings()[name].value == 300
    else:
        with pytest.raises(ValueError, match="takes no timedelta"):
            scene().with_setting(name, timedelta(minutes=5))
