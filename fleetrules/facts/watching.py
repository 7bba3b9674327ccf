"""What the shim must read for a plan to be whole."""

from collections.abc import Iterable
from datetime import date

from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board
from fleetrules.model.lanes import Lanes, lane_finder


def issues_of(attempts: Iterable[Attempt]) -> set[int]:
    """The issues to read besides the ready ones, because an attempt of ours depends on them."""
    return {attempt.issue for attempt in attempts if not attempt.settled}


def needs_lane(attempt: Attempt) -> bool:
    """Whether its receipts and processes can still tell us anything."""
    if attempt.settled:
        return False
    awaits_result = not attempt.inherited and attempt.tried and attempt.turn is None
    return attempt.pending or awaits_result or needs_worktree(attempt)


def needs_worktree(attempt: Attempt) -> bool:
    """Whether it may yet be reaped, which names the commits that it leaves behind."""
    return attempt.stage in ("claimed", "running", "judged")


def undone_deliveries(board: Board, attempts: Iterable[Attempt]) -> list[Attempt]:
    """Lanes to be reaped after all. Looking into every delivered worktree each wake is too slow."""
    standing = {None, *(pull.number for pull in board.pull_requests)}
    latest = {a.issue: a for a in sorted(attempts, key=lambda a: a.claimed_at) if a.tried}
    delivered = (a for a in latest.values() if a.ending == "delivered" and not a.settled)
    return [] if board.error else [a for a in delivered if a.pull_request not in standing]


def cost_days(lanes: Lanes, today: date) -> dict[date, int | None]:
    """The cost files to read, each with the one issue that depends on it; all depend on today's."""
    lane_of = lane_finder(lanes)
    days: dict[date, int | None] = {}
    for attempt in lanes.attempts:
        lane = lane_of(attempt)
        started, turn = attempt.started_at or lane.started_at, attempt.turn or lane.turn
        spender = turn or attempt.progress or lane.progress
        if started and spender and spender.cost is not None and not attempt.booked:
            days[started.date()] = attempt.issue
    return days | {today: None}
