"""This machine's attempts as rows, for `lanes` and `report`."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from fleetrules.facts import money
from fleetrules.formats.quoting import one_line
from fleetrules.model.attempt import Attempt
from fleetrules.model.lanes import Lane, Lanes, lane_finder
from fleetrules.model.turn import Progress, Tokens


@dataclass(frozen=True)
class AttemptRow:
    """`outcome` is edda's word for the turn, else `running`, `no_receipt` or `stopped`.

    `charged` is what it costs the day. `spent` is the `cost`, or without a result what it was seen
    to spend so far. `reason` is the agent's own for a failure, and `activity` its latest line.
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


@dataclass(frozen=True)
class Totals:
    attempts: int
    delivered: int
    unmeasured: int
    cost: Decimal
    charged: Decimal


@dataclass(frozen=True)
class Report:
    attempts: tuple[AttemptRow, ...]
    totals: Totals


def report(lanes: Lanes, past: Iterable[Attempt] = (), since: datetime | None = None) -> Report:
    lane_of = lane_finder(lanes)
    rows = (_row(a, lane_of(a)) for a in (*past, *lanes.attempts))
    found = [row for row in rows if row and (since is None or row.started_at >= since)]
    totals = Totals(
        attempts=len(found),
        delivered=sum(row.pull_request is not None for row in found),
        unmeasured=sum(row.cost is None for row in found),
        cost=sum((row.cost for row in found if row.cost), Decimal(0)),
        charged=sum((row.charged for row in found), Decimal(0)),
    )
    return Report(tuple(sorted(found, key=lambda row: (row.started_at, row.issue))), totals)


def current(lanes: Lanes) -> tuple[AttemptRow, ...]:
    """The lanes that run, or that no wake has settled yet."""
    return tuple(row for row in report(lanes).attempts if row.ending is None)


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
        reason=attempt.reason or (one_line(turn.error) if turn else ""),
        activity=progress.activity,
        active_at=progress.active_at,
    )
