"""An attempt as one row: what came of it, and what it cost."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from fleetrules.facts import money
from fleetrules.model.attempt import Attempt
from fleetrules.model.lanes import Lane, Lanes, lane_finder
from fleetrules.model.turn import Progress, Tokens
from fleetrules.reports.results import result_of


@dataclass(frozen=True)
class AttemptRow:
    """`outcome` is edda's word for the turn, else `running`, `no_receipt` or `stopped`.

    `charged` is what it costs the day. `spent` is the `cost`, or without a result what it was seen
    to spend so far. `result` is for people: what came of it, in a word or two. Its `reason` is in
    the agent's own words where there are any. `activity` is the agent's latest line.
    """

    issue: int
    lane: str
    outcome: str
    ending: str | None
    cost: Decimal | None
    charged: Decimal
    pull_request: int | None
    started_at: datetime
    ended_at: datetime | None
    worktree: str
    title: str = ""
    agent: str = ""
    model: str = ""
    tokens: Tokens | None = None
    spent: Decimal | None = None
    reason: str = ""
    activity: str = ""
    active_at: datetime | None = None
    result: str = ""


def rows_of(lanes: Lanes, past: Iterable[Attempt] = ()) -> list[AttemptRow]:
    """Each attempt that got as far as a lane, in the order of their starts."""
    lane_of = lane_finder(lanes)
    rows = (_row(attempt, lane_of(attempt)) for attempt in (*past, *lanes.attempts))
    return sorted(filter(None, rows), key=lambda row: (row.started_at, row.issue))


def _row(attempt: Attempt, lane: Lane) -> AttemptRow | None:
    turn = attempt.turn or lane.turn
    started = attempt.started_at or lane.started_at or (turn.ended_at if turn else None)
    if started is None:
        return None
    if turn:
        outcome = turn.outcome
    elif lane.alive:
        outcome = "running"
    else:
        over = lane.receipt or lane.alive is False or attempt.stage == "ended"
        outcome = "stopped" if over else "no_receipt"
    progress = lane.progress or attempt.progress or Progress()
    measure = turn or progress
    result, reason = result_of(attempt, lane, outcome)
    return AttemptRow(
        issue=attempt.issue,
        lane=attempt.lane,
        outcome=outcome,
        ending=attempt.ending,
        cost=turn.cost if turn else attempt.cost,
        charged=money.charge(attempt, turn, progress),
        pull_request=attempt.pull_request,
        started_at=started,
        ended_at=turn.ended_at if turn else attempt.ended_at,
        worktree=attempt.worktree,
        title=attempt.title,
        agent=attempt.agent,
        model=measure.model or attempt.model,
        tokens=measure.tokens,
        spent=measure.cost,
        reason=reason,
        activity=progress.activity,
        active_at=progress.active_at,
        result=result,
    )
