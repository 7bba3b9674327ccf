"""The follow-up of a wake, without running one."""

from dataclasses import replace

from fleetrules import Dispatch
from fleetrules.duties import settle
from fleetrules.model.actions import Outcome
from fleetrules.model.trouble import Failed
from fleetrules.planner import follow_up
from fleetrules.state import State
from tests.support.build import (
    NOW,
    board_issue,
    ready,
    scene,
)


def after(before, *things, failing=()):
    """The follow-up of a plan whose actions were all done, but for those of the failing types."""
    first, lanes = before.plan(), scene(*things).lanes
    outcomes = [
        Outcome(a.id, "failed", failed=Failed(f"{a.type} failed"))
        if a.type in failing
        else Outcome(a.id, "done")
        for a in first.actions
    ]
    inputs = before.rules, before.board, lanes, before.budget
    own = {dispatch.attempt.key for dispatch in first.dispatches}
    failed = settle.failed_at_once(State(*inputs), own)
    return follow_up(*inputs, first, outcomes, failed)


def just_started():
    before = scene(board_issue(), ready(7))
    [dispatch] = [action for action in before.plan().actions if isinstance(action, Dispatch)]
    return before, replace(dispatch.attempt, stage="running", started_at=NOW)
