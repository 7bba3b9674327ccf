"""A model without a price is one need, until it has one."""

import tomllib
from dataclasses import replace
from decimal import Decimal

import pytest

from fleetrules import Tokens, Unpriced
from tests.support.build import past_failure, rules, scene, turn


def used(name, minutes_ago=50, issue=7, **fields):
    unpriced = None if name is None else Unpriced(name, Decimal("0.01"))
    result = turn(None, tokens=Tokens(9), unpriced=unpriced)
    return past_failure(issue, minutes_ago, **{"agent": "pi", "turn": result} | fields)


def needs(*things, given=rules()):  # noqa: B008  (it is frozen)
    marks = (a.marker for a in scene(*things, rules=given).plan().actions if a.type == "mark")
    return [marker for marker in marks if marker.text.endswith("has no price")]


@pytest.mark.parametrize(("name", "key"), [('acme/"new" 1.5', 'acme/"new" 1.5'), ("", "*")])
def test_the_remedy_is_the_line_that_ends_the_need(name, key):
    history = used(name), used(name, 40, 8)
    [need] = needs(*history)
    table = tomllib.loads(need.remedy.partition(": ")[2], parse_float=str)["prices"]
    assert list(table) == [key]
    assert needs(*history, given=rules().with_setting("prices", table)) == []


def test_it_ends_with_a_priced_turn_or_another_model_and_not_with_a_refusal():
    assert needs(used("new"), used(None, 40, 8)) == []
    assert needs(used("new", model="new")) == needs(used("new", agent="codex")) == []
    refused = used(None, 40, 8, turn=turn(None, 1, tokens=Tokens()))
    assert len(needs(used("new"), refused)) == 1


def test_the_attempt_that_shows_it_is_not_archived_meanwhile():
    old = [replace(used("new", days * 1440, days), settled=True) for days in (4, 3)]
    assert [a.issue for a in scene(*old).plan().actions if a.type == "archive"] == [4]


def test_its_name_stays_off_github():
    plan = scene(used("said-by-a-lane")).plan()
    assert "said-by-a-lane" not in plan.status.body + "".join(
        getattr(action, "body", "") for action in plan.actions
    )
