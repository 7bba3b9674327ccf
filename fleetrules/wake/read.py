"""Adds the rules, the money and the site to the lanes and the board, and reads them anew."""

from collections.abc import Iterator
from dataclasses import replace

from fleetrules.agents.invocation import program_for, setup_program
from fleetrules.facts.halts import FAILURES_REMEMBERED
from fleetrules.formats import protocol
from fleetrules.model.actions import Dispatch
from fleetrules.model.attempt import Attempt, lane_name
from fleetrules.model.board import Board
from fleetrules.model.lanes import Lanes
from fleetrules.rules.precedence import resolve
from fleetrules.snapshot import Snapshot
from fleetrules.state import State
from fleetrules.wake import observe, requests
from fleetrules.wake.observe import conclude, read_lanes, with_worktrees
from fleetrules.wake.requests import Steps, ask

# Adds the rules, the money and the site to the lanes and the board, and reads them anew.


def complete(lanes: Lanes, board: Board) -> Steps[Snapshot]:
    rules = yield from ask(requests.ReadRules(offline=board.classic or board.error is not None))
    budget = yield from ask(requests.ReadCosts(observe.cost_days(lanes, board.taken_at.date())))
    snapshot = yield from _with_site(Snapshot(rules, board, lanes, budget))
    return (yield from _with_strays(snapshot))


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
    budget = yield from ask(requests.ReadCosts(observe.cost_days(known, now.date())))
    return Snapshot(snapshot.rules, board, known, budget)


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
    suspects = tuple(unrecorded_attempts(state))
    sightings = (yield from ask(requests.SightLanes(suspects))) if suspects else ()
    for attempt, (lane, _) in zip(suspects, map(conclude, suspects, sightings), strict=True):
        if lane.started_at:
            lanes = replace(lanes, attempts=(*lanes.attempts, attempt), seen=(*lanes.seen, lane))
            lanes = yield from with_worktrees(lanes, () if lane.alive else [attempt])
    return replace(seen, lanes=lanes)


# Claims of ours that the state knows nothing of, as after it was restored from a backup.


def unrecorded_attempts(state: State) -> Iterator[Attempt]:
    """The attempts that they stand for. Each is ours only if its site knows of its lane."""
    settings, lanes = state.settings, state.lanes
    for number, issue in sorted(state.survey.issues.items()):
        known = {attempt.claimed_at for attempt in state.attempts_on(number)}
        for claim in state.survey.claims_under_our_name(number):
            time, terms = (
                protocol.read_claim(claim.text)[1],
                protocol.read_terms(claim.comment.body),
            )
            # An older one may be in the history, which a wake does not read.
            if time and terms and time not in known and state.now - time <= FAILURES_REMEMBERED:
                budget, token = terms
                yield Attempt(
                    number,
                    time,
                    "claimed",
                    settings.identity,
                    token,
                    budget,
                    state.policy.for_labels(issue.labels).settings.lane_timeout,
                    f"{lanes.lane_root}/{lane_name(number)}",
                    claim.comment.id,
                    site=lanes.site,
                )
