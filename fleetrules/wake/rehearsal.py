"""A whole wake on a snapshot, in which every effect succeeds and no time passes."""

from dataclasses import replace
from typing import NamedTuple

from returns.result import Failure, Success

from fleetrules.formats import log_lines
from fleetrules.model.actions import EndLane
from fleetrules.model.attempt import Attempt
from fleetrules.model.lanes import Lane
from fleetrules.snapshot import Snapshot
from fleetrules.state import State
from fleetrules.wake import requests, wake
from fleetrules.wake.cycle import Recording
from fleetrules.wake.machine import Request, StateMachine


class Rehearsed(NamedTuple):
    recording: Recording
    attempts: list[Attempt]  # as the wake leaves them stored
    log: list[str]


def rehearse(snapshot: Snapshot) -> Rehearsed:
    stage, machine = _Stage(snapshot), StateMachine(wake())
    while request := machine.next_request():
        machine.tell(stage.answer(request))
    return Rehearsed(machine.result, stage.state.attempts(), stage.log)


class _Stage:
    def __init__(self, snapshot: Snapshot) -> None:
        self.state = State(snapshot.rules, snapshot.board, snapshot.lanes, snapshot.budget)
        self.log: list[str] = []
        self._lanes: dict[str, Lane] = {}

    def answer(self, request: Request[object]) -> object:
        state = self.state
        match request:
            case requests.Perform(action=action):
                state.apply(action)
                if isinstance(action, EndLane):
                    self._lanes[action.attempt.key] = replace(
                        state.lane(action.attempt), alive=False
                    )
                return Success(None)
            case requests.StartLane(dispatch=dispatch, now=now):
                key = dispatch.attempt.key
                self._lanes[key] = Lane(key, alive=True, supervised=True, started_at=now)
                return Success(now)
            case requests.PrepareLane() | requests.CancelStart() | requests.CloseBooks():
                return Success(())
            case requests.Notify():
                return Success(None)
            case requests.Report(message=message):
                self.log.append(message if isinstance(message, str) else log_lines.failed(message))
                return None
        return self._read(request)

    def _read(self, request: Request[object]) -> object:
        state, lanes = self.state, self.state.lanes
        match request:
            case requests.ReadClock():
                return state.board.taken_at
            case requests.LoadState():
                return replace(lanes, seen=())
            case requests.SightLanes():
                return tuple(map(self._sight, request.attempts))
            case requests.InspectWorktree():
                return state.lane(request.attempt).worktree
            case requests.ReadBoard():
                return Failure(state.board.error) if state.board.error else Success(state.board)
            case requests.ReadRules():
                return state.rules
            case requests.ReadCosts():
                return state.budget
            case requests.CheckSite():
                missing = tuple(filter(None, (lanes.missing_program, *lanes.missing_agents)))
                paths = lanes.lane_root, lanes.state_folder, lanes.checkout
                return requests.Readiness(*paths, lanes.site, lanes.foreign_folders, missing)
        return None  # it is never paused, and waits take no time

    def _sight(self, attempt: Attempt) -> requests.Sighting:
        lane = self._lanes.get(attempt.key) or self.state.lane(attempt)
        return requests.Sighting(lane, log_size=int(not lane.own_receipt))
