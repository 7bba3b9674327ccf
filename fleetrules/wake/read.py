"""Completes a snapshot with the rules, the costs and the site, and refreshes it during a wake."""

from collections.abc import Iterator
from dataclasses import replace

from fleetrules.agents.invocation import program_for, setup_program
from fleetrules.facts import pool
from fleetrules.facts.capacity import is_old_enough_to_archive
from fleetrules.formats import protocol
from fleetrules.model.attempt import Attempt, Repair, lane_name
from fleetrules.model.board import Board
from fleetrules.model.lanes import Lanes
from fleetrules.rules.precedence import resolve, without_secrets
from fleetrules.snapshot import Snapshot, state_of
from fleetrules.state import State
from fleetrules.wake import requests
from fleetrules.wake.observe import cost_days, lane_from_sighting, read_lanes, with_worktrees
from fleetrules.wake.requests import Steps, ask


def complete_snapshot(lanes: Lanes, board: Board) -> Steps[Snapshot]:
    rules = yield from ask(requests.ReadRules(offline=board.classic or board.error is not None))
    budget = yield from ask(requests.ReadCosts(cost_days(lanes, board.taken_at.date())))
    snapshot = yield from with_pool(Snapshot(without_secrets(rules), board, lanes, budget))
    snapshot = yield from _with_site(snapshot)
    return (yield from _with_forgotten_lanes(snapshot))


def refresh(snapshot: Snapshot, *, lanes: bool = True, worktrees: bool = True) -> Steps[Snapshot]:
    """The same board, rules and site, with the time, the money and the lanes as they are now."""
    known = snapshot.lanes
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
    budget = yield from ask(requests.ReadCosts(cost_days(known, now.date())))
    return Snapshot(snapshot.rules, snapshot.board, known, budget).at(now)


def with_pool(seen: Snapshot) -> Steps[Snapshot]:
    """The snapshot with what the pool's other checkouts hold now, if there is a pool."""
    if (members := (yield from ask(requests.ReadPool()))) is None:
        return seen
    found = pool.with_members(members.caps, members.others, seen.board.taken_at)
    unknowns = tuple(dict.fromkeys((*seen.lanes.unknowns, *members.unknowns)))
    return replace(seen, lanes=replace(seen.lanes, pool=found, unknowns=unknowns))


def _with_site(snapshot: Snapshot) -> Steps[Snapshot]:
    board, policy = snapshot.board, resolve(snapshot.rules)
    settings = policy.settings
    # In classic mode no worktree is made, so no folder can be in its way.
    issues = frozenset(i.number for i in board.issues if i.state == "open" and not board.classic)
    setup = setup_program(settings)
    needed = (program_for(settings, settings.agent), "git", *([setup] if setup else []))
    others = {program_for(settings, agent) for agent in policy.agents()}
    site = yield from ask(requests.CheckSite(issues, (*needed, *sorted(others - set(needed)))))
    lanes = replace(
        snapshot.lanes,
        site=site.site,
        lane_root=site.lane_root,
        state_folder=site.brief_folder,
        checkout=site.checkout,
        foreign_folders=site.foreign_folders,
        private_clones=site.private_clones,
        missing_program=next((p for p in needed if p in site.missing_programs), None),
        missing_agents=tuple(p for p in site.missing_programs if p not in needed),
        unknowns=(*snapshot.lanes.unknowns, *site.unknowns),
    )
    snapshot = replace(snapshot, lanes=lanes)
    if site.has_preflight and not board.classic and (starts := snapshot.plan().dispatches):
        agents = tuple(dict.fromkeys(start.attempt.agent for start in starts))
        problems = yield from ask(requests.Preflight(agents, settings.base_branch))
        snapshot = replace(snapshot, lanes=replace(lanes, unknowns=(*lanes.unknowns, *problems)))
    return snapshot


def _with_forgotten_lanes(seen: Snapshot) -> Steps[Snapshot]:
    """Add the lanes that the state has no record of, so that each is counted and not run twice."""
    state, lanes = state_of(seen), seen.lanes
    suspects = tuple(_unrecorded_attempts(state))
    sightings = (yield from ask(requests.SightLanes(suspects))) if suspects else ()
    for attempt, sighting in zip(suspects, sightings, strict=True):
        lane, _ = lane_from_sighting(attempt, sighting)
        if lane.started_at:
            lanes = replace(lanes, attempts=(*lanes.attempts, attempt), seen=(*lanes.seen, lane))
            lanes = yield from with_worktrees(lanes, () if lane.alive else [attempt])
    return replace(seen, lanes=lanes)


def _unrecorded_attempts(state: State) -> Iterator[Attempt]:
    """An attempt for each recent claim of ours without a record, as after restoring a backup.

    Each is really ours only if the site knows of its lane.
    """
    settings, lanes = state.settings, state.lanes
    for number in sorted(state.survey.issues):
        known = {attempt.claimed_at for attempt in state.attempts_on(number)}
        for claim in state.survey.claims_under_our_name(number):
            time = protocol.read_claim(claim.text)[1]
            terms = protocol.read_terms(claim.comment.body)
            if time and terms and time not in known and not is_old_enough_to_archive(state, time):
                budget, token = terms
                yield Attempt(
                    number,
                    time,
                    "claimed",
                    settings.identity,
                    token,
                    budget,
                    state.settings_for(number).lane_timeout,
                    f"{lanes.lane_root}/{lane_name(number)}",
                    claim.comment.id,
                    site=lanes.site,
                    rework=protocol.claims_a_rework(claim.comment.body),
                    repair=Repair() if protocol.claims_a_repair(claim.comment.body) else None,
                )
