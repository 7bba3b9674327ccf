"""The API as a user's type checker sees it. `test_typing.py` runs mypy on this file."""

from decimal import Decimal
from typing import assert_never, assert_type

import fleetrules as fr
from fleetrules_shim import gather, recorded_wakes


def describe(action: fr.Action) -> str:
    match action:
        case fr.Claim() | fr.Post() | fr.PostStatus() | fr.Release():
            return action.body
        case fr.Dispatch():
            return " ".join(action.command)
        case fr.Label():
            return action.name
        case fr.AppendRule():
            return action.line
        case fr.Confirm() | fr.EndLane() | fr.Record() | fr.Archive():
            return action.attempt.lane
        case fr.Book():
            return str(action.amount)
        case fr.Mark():
            return action.marker.text
        case _:
            assert_never(action)


def preview(text: str) -> None:
    snapshot = gather(".", issues=[7]).unwrap()
    assert_type(snapshot.with_setting("max-lanes", 8).with_label(7, "P0"), fr.Snapshot)
    plan = fr.plan(snapshot.rules, snapshot.board, snapshot.lanes, snapshot.budget)
    assert_type(plan.verdict(7), fr.Verdict | None)
    assert_type(fr.diff(plan, plan).extra_spend, Decimal)
    assert_type(fr.from_json(fr.Plan, text).unwrap(), fr.Plan)
    assert_type(fr.from_json(fr.Plan, text).failure(), fr.Unknown)
    assert_type(plan.dispatches, tuple[fr.Dispatch, ...])
    assert_type(snapshot.settings()["max-lanes"], fr.Setting)
    assert_type(fr.describe(snapshot.with_rules(text)), str)
    found = fr.backtest(recorded_wakes(".").unwrap(), lambda wake: wake.with_setting("agent", "pi"))
    assert_type(found.issues[0], fr.AffectedIssue)
