"""Reads the lanes and the board. This comes first in a wake, and loads no rules or planner."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date

from returns.pipeline import is_successful

from fleetrules.formats.protocol import MANAGERS_CLAIM
from fleetrules.formats.script_files import was_relaunched
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board, PullRequest
from fleetrules.model.lanes import Lane, Lanes
from fleetrules.model.trouble import Unknown
from fleetrules.wake import requests
from fleetrules.wake.requests import Sighting, Steps, ask


def read_lanes_and_board(issues: Iterable[int]) -> Steps[tuple[Lanes, Board]]:
    # Read the receipts first, or a lane that opens its pull request in between looks dead.
    lanes = yield from read_lanes()
    board = yield from read_board({*issues_of(lanes.attempts), *issues})
    undone = undone_deliveries(board, lanes.attempts)
    return (yield from with_worktrees(lanes, undone)), board


def read_board(issues: Iterable[int]) -> Steps[Board]:
    read = yield from ask(requests.ReadBoard(frozenset(issues)))
    if is_successful(read):
        return (yield from _with_old_merges(read.unwrap()))
    return Board((yield from ask(requests.ReadClock())), error=read.failure())


def _with_old_merges(board: Board) -> Steps[Board]:
    """Add the merges that our archived attempts saw, for the open issues that a manager claimed.

    GitHub shows an old merge only if it is linked to the issue. Unseen, its branch would be reused.
    """
    claimed = frozenset(
        issue.number
        for issue in board.issues
        if issue.state == "open" and any(MANAGERS_CLAIM in c.body for c in issue.comments)
    )
    past = (yield from ask(requests.ReadArchive(claimed))) if claimed else ()
    shown = {pull.number for pull in board.pull_requests if not pull.repository}
    merged = {a.pull_request: a for a in past if a.ending == "merged" and a.pull_request}
    added = (
        PullRequest(number, attempt.branch, state="merged", closes=(attempt.issue,))
        for number, attempt in sorted(merged.items())
        if number not in shown
    )
    return replace(board, pull_requests=(*board.pull_requests, *added))


def read_lanes(*, worktrees: bool = True) -> Steps[Lanes]:
    lanes = yield from ask(requests.LoadState())
    watched = tuple(filter(needs_lane, lanes.attempts))
    sightings = yield from ask(requests.SightLanes(watched))
    lanes = with_sightings(lanes, watched, sightings)
    over = [
        attempt
        for attempt, lane in zip(watched, lanes.seen, strict=True)
        if (lane.receipt or lane.turn or lane.alive is False) and _needs_worktree(attempt)
    ]
    return (yield from with_worktrees(lanes, over if worktrees else ()))


def with_sightings(
    lanes: Lanes, attempts: Iterable[Attempt], sightings: Iterable[Sighting]
) -> Lanes:
    found = list(map(lane_from_sighting, attempts, sightings))
    unknowns = (*lanes.unknowns, *dict.fromkeys(unknown for _, unknown in found if unknown))
    return replace(lanes, seen=tuple(lane for lane, _ in found), unknowns=unknowns)


def lane_from_sighting(attempt: Attempt, sighting: Sighting) -> tuple[Lane, Unknown | None]:
    """Turn a sighting into the attempt's lane, and whatever about it could not be read.

    An issue's attempts share one log and one receipt, so what was found may be another attempt's.
    """
    lane, unknown = sighting.lane, sighting.unreadable
    if unknown and unknown.issue is None:
        return Lane(attempt.key, unknown=True), unknown
    if lane.started_at is None and attempt.started_at is None:
        return Lane(attempt.key), None
    if lane.started_at is not None:
        sizes = sighting.log_size, sighting.log_size_at_exit
        relaunched = was_relaunched(*sizes, terminal=lane.receipt)
        own_receipt = lane.receipt and sighting.log_size == sighting.log_size_at_exit
        lane = replace(lane, own_receipt=own_receipt, alive=None if relaunched else lane.alive)
    return lane, unknown


def with_worktrees(lanes: Lanes, attempts: Iterable[Attempt]) -> Steps[Lanes]:
    seen = {lane.attempt: lane for lane in lanes.seen}
    for attempt in attempts:
        worktree = yield from ask(requests.InspectWorktree(attempt))
        seen[attempt.key] = replace(seen.get(attempt.key) or Lane(attempt.key), worktree=worktree)
    return replace(lanes, seen=tuple(seen.values()))


# What a plan needs to have read


def issues_of(attempts: Iterable[Attempt]) -> set[int]:
    """The issues to read besides the ready ones, because an attempt of ours depends on them."""
    return {attempt.issue for attempt in attempts if not attempt.settled}


def needs_lane(attempt: Attempt) -> bool:
    """Whether the attempt's receipts and processes can still tell us anything."""
    if attempt.settled:
        return False
    awaits_result = not attempt.inherited and attempt.tried and attempt.turn is None
    return attempt.pending or awaits_result or _needs_worktree(attempt)


def _needs_worktree(attempt: Attempt) -> bool:
    """Whether the attempt may yet be reaped. A reap names the commits in its worktree."""
    return attempt.stage in ("claimed", "running", "judged")


def undone_deliveries(board: Board, attempts: Iterable[Attempt]) -> list[Attempt]:
    """The delivered attempts whose pull request has left the board, and which may be reaped.

    Only their worktrees are inspected: inspecting every delivered one each wake is too slow.
    """
    standing = {None, *(pull.number for pull in board.pull_requests)}
    latest = {a.issue: a for a in sorted(attempts, key=lambda a: a.claimed_at) if a.tried}
    delivered = (a for a in latest.values() if a.ending == "delivered" and not a.settled)
    return [] if board.error else [a for a in delivered if a.pull_request not in standing]


def cost_days(lanes: Lanes, today: date) -> dict[date, int | None]:
    """The cost files to read, each with the one issue that depends on it; all depend on today's."""
    days: dict[date, int | None] = {
        run.started_at.date(): run.attempt.issue
        for run in lanes.runs()
        if run.started_at and run.meter.cost is not None and not run.attempt.booked
    }
    return days | {today: None}
