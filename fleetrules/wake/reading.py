"""Reads the four inputs, in the order that keeps them consistent."""

from collections.abc import Iterable
from dataclasses import replace

from returns.pipeline import is_successful

from fleetrules.agents.invocation import program_for
from fleetrules.facts import strays, watching
from fleetrules.facts.commands import setup_program
from fleetrules.formats.receipts import was_relaunched
from fleetrules.model.actions import Dispatch
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board
from fleetrules.model.lanes import Lane, Lanes, lane_finder
from fleetrules.model.trouble import Unknown
from fleetrules.settings.precedence import resolve
from fleetrules.snapshot import Snapshot
from fleetrules.state import State
from fleetrules.wake import requests
from fleetrules.wake.machine import Steps, ask
from fleetrules.wake.requests import Sighting


def gather(issues: Iterable[int] = ()) -> Steps[Snapshot]:
    """`issues` are read besides the ready ones and those that this machine has worked on."""
    # The receipts before the board, or a lane that opens its pull request in between looks dead.
    lanes = yield from read_lanes()
    board = yield from read_board({*watching.issues_of(lanes.attempts), *issues})
    lanes = yield from _with_worktrees(lanes, watching.undone_deliveries(board, lanes.attempts))
    rules = yield from ask(requests.ReadRules(offline=board.classic or board.error is not None))
    budget = yield from ask(requests.ReadCosts(watching.cost_days(lanes, board.taken_at.date())))
    snapshot = yield from _with_site(Snapshot(rules, board, lanes, budget))
    return (yield from _with_strays(snapshot))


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
    return (yield from _with_worktrees(lanes, over if worktrees else ()))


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


def refresh(snapshot: Snapshot, *, lanes: bool = True, worktrees: bool = True) -> Steps[Snapshot]:
    """The same board, rules and site, with the time, the money and the lanes as they are now."""
    known, board = snapshot.lanes, snapshot.board
    if lanes:
        new = yield from read_lanes(worktrees=worktrees)
        known = replace(
            known,
            attempts=new.attempts,
            seen=new.seen,
            markers=new.markers,
            unknowns=tuple(dict.fromkeys((*known.unknowns, *new.unknowns))),
        )
    now = yield from ask(requests.ReadClock())
    board = replace(board, taken_at=now, github_time=board.github_time and now - board.clock_skew)
    budget = yield from ask(requests.ReadCosts(watching.cost_days(known, now.date())))
    return Snapshot(snapshot.rules, board, known, budget)


def _with_worktrees(lanes: Lanes, attempts: Iterable[Attempt]) -> Steps[Lanes]:
    seen, lane_of = {lane.attempt: lane for lane in lanes.seen}, lane_finder(lanes)
    for attempt in attempts:
        worktree = yield from ask(requests.InspectWorktree(attempt))
        seen[attempt.key] = replace(lane_of(attempt), worktree=worktree)
    return replace(lanes, seen=tuple(seen.values()))


def _with_site(snapshot: Snapshot) -> Steps[Snapshot]:
    board, policy = snapshot.board, resolve(snapshot.rules)
    settings = policy.settings
    # In classic mode no worktree is made, so no folder can be in its way.
    issues = frozenset(i.number for i in board.issues if i.state == "open" and not board.classic)
    needed = (
        program_for(settings, settings.agent),
        "git",
        *filter(None, [setup_program(settings)]),
    )
    others = {program_for(settings, agent) for agent in policy.agents()}
    site = yield from ask(requests.CheckSite(issues, (*needed, *sorted(others - set(needed)))))
    lanes = replace(
        snapshot.lanes,
        site=site.site,
        lane_root=site.lane_root,
        state_folder=site.brief_folder,
        checkout=site.checkout,
        foreign_folders=site.foreign_folders,
        missing_program=next((p for p in needed if p in site.missing_programs), None),
        missing_agents=tuple(p for p in site.missing_programs if p not in needed),
        unknowns=(*snapshot.lanes.unknowns, *site.unknowns),
    )
    snapshot = replace(snapshot, lanes=lanes)
    if site.has_preflight and any(isinstance(a, Dispatch) for a in snapshot.plan().actions):
        problems = yield from ask(requests.Preflight())
        snapshot = replace(snapshot, lanes=replace(lanes, unknowns=(*lanes.unknowns, *problems)))
    return snapshot


def _with_strays(seen: Snapshot) -> Steps[Snapshot]:
    """A lane that the state has forgotten is taken up, so that it is counted and not run twice."""
    state, lanes = State(seen.rules, seen.board, seen.lanes, seen.budget), seen.lanes
    suspects = tuple(strays.unrecorded_attempts(state))
    sightings = (yield from ask(requests.SightLanes(suspects))) if suspects else ()
    for attempt, (lane, _) in zip(suspects, map(conclude, suspects, sightings), strict=True):
        if lane.started_at:
            lanes = replace(lanes, attempts=(*lanes.attempts, attempt), seen=(*lanes.seen, lane))
            lanes = yield from _with_worktrees(lanes, () if lane.alive else [attempt])
    return replace(seen, lanes=lanes)
