"""Reads the lanes and the board. This comes first in a wake, and needs no rules."""

from collections.abc import Iterable
from dataclasses import replace

from returns.pipeline import is_successful

from fleetrules.facts import watching
from fleetrules.formats.receipts import was_relaunched
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board
from fleetrules.model.lanes import Lane, Lanes, lane_finder
from fleetrules.model.trouble import Unknown
from fleetrules.wake import requests
from fleetrules.wake.machine import Steps, ask
from fleetrules.wake.requests import Sighting


def look(issues: Iterable[int]) -> Steps[tuple[Lanes, Board]]:
    # The receipts before the board, or a lane that opens its pull request in between looks dead.
    lanes = yield from read_lanes()
    board = yield from read_board({*watching.issues_of(lanes.attempts), *issues})
    undone = watching.undone_deliveries(board, lanes.attempts)
    return (yield from with_worktrees(lanes, undone)), board


def read_board(issues: Iterable[int]) -> Steps[Board]:
    read = yield from ask(requests.ReadBoard(frozenset(issues)))
    if is_successful(read):
        return read.unwrap()
    return Board((yield from ask(requests.ReadClock())), error=read.failure())


def read_lanes(*, worktrees: bool = True) -> Steps[Lanes]:
    lanes = yield from ask(requests.LoadState())
    watched = tuple(filter(watching.needs_lane, lanes.attempts))
    sightings = yield from ask(requests.SightLanes(watched))
    found = list(map(conclude, watched, sightings))
    unknowns = (*lanes.unknowns, *dict.fromkeys(unknown for _, unknown in found if unknown))
    lanes = replace(lanes, seen=tuple(lane for lane, _ in found), unknowns=unknowns)
    over = [
        attempt
        for attempt, lane in zip(watched, lanes.seen, strict=True)
        if (lane.receipt or lane.turn or lane.alive is False) and watching.needs_worktree(attempt)
    ]
    return (yield from with_worktrees(lanes, over if worktrees else ()))


def conclude(attempt: Attempt, sighting: Sighting) -> tuple[Lane, Unknown | None]:
    """An issue's attempts share one log and one receipt, so what is there may be another's."""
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
    seen, lane_of = {lane.attempt: lane for lane in lanes.seen}, lane_finder(lanes)
    for attempt in attempts:
        worktree = yield from ask(requests.InspectWorktree(attempt))
        seen[attempt.key] = replace(lane_of(attempt), worktree=worktree)
    return replace(lanes, seen=tuple(seen.values()))
