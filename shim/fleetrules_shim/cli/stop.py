"""`stop`, `release` and `resolve`: the operator's changes to lanes, claims and alarms."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain

from returns.pipeline import is_successful

from fleetrules import Action, Board, EndLane, Snapshot
from fleetrules.operator import commands
from fleetrules.wake.act import carry_out
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.cli.common import Refusal, add_checkout, issue_number, open_machine, required
from fleetrules_shim.preview import snapshot_of

_WAKE_WAIT_SECONDS = 120


def stop_arguments(parser: ArgumentParser) -> None:
    add_checkout(parser)
    parser.add_argument("issues", nargs="+", type=issue_number, metavar="N")


def stop(options: Namespace) -> int:
    with _between_wakes(options) as machine:
        lanes = machine.lanes()
        wanted = {issue: commands.stop_lane(lanes, issue) for issue in options.issues}
        offline = Snapshot(machine.rulebook.read(offline=True), Board(machine.clock.now()), lanes)
        done = _run_each(machine, offline, wanted)
    for issue, actions in done.items():
        if not actions:
            print(f"the lane of #{issue} had ended already")
        elif any(isinstance(action, EndLane) and action.attempt.inherited for action in actions):
            print(
                f"the script started the lane of #{issue}, so we know none of its processes;"
                " end any that remain"
            )
    return 0 if len(done) == len(wanted) else 1


release_arguments = stop_arguments


def release(options: Namespace) -> int:
    with _between_wakes(options) as machine:
        seen = _read(machine, *options.issues)
        wanted = commands.release_issues(seen.rules, seen.board, seen.lanes, options.issues)
        done = _run_each(machine, seen, wanted)
    for issue, actions in done.items():
        standing = "has no claim, attempts or back-off of ours now"
        print(f"#{issue} {standing if actions else 'was released already'}")
    return 0 if len(done) == len(wanted) else 1


def resolve_arguments(parser: ArgumentParser) -> None:
    add_checkout(parser)
    parser.add_argument("text", nargs="?", metavar="TEXT")


def resolve(options: Namespace) -> int:
    with _between_wakes(options) as machine:
        seen = _read(machine)
        actions = required(
            commands.resolve_alarms(seen.rules, seen.board, seen.lanes, options.text)
        )
        return _run(machine, seen, actions, "no alarm is open")


@contextmanager
def _between_wakes(options: Namespace) -> Iterator[Machine]:
    machine = open_machine(options)
    with machine.locked(_WAKE_WAIT_SECONDS) as ours:
        if not ours:
            raise Refusal(f"a wake has been running for over {_WAKE_WAIT_SECONDS} s; try again")
        yield machine


def _read(machine: Machine, *issues: int) -> Snapshot:
    snapshot = required(snapshot_of(machine, issues))
    if snapshot.board.classic:
        raise Refusal("this gh is a test stub, which cannot edit the board")
    return snapshot


def _run_each(
    machine: Machine, snapshot: Snapshot, wanted: Mapping[int, commands.Actions]
) -> dict[int, Sequence[Action]]:
    """Returns the issues for which all was done. One that is refused holds up no other."""
    accepted = {}
    for issue, actions in wanted.items():
        if is_successful(actions):
            accepted[issue] = actions.unwrap()
        else:
            print(f"fleetrules: {actions.failure()}", file=sys.stderr)
    steps = list(chain(*accepted.values()))
    outcomes = machine.run(carry_out(snapshot, steps))
    undone = {a.id for a, outcome in zip(steps, outcomes, strict=True) if outcome.state != "done"}
    return {
        issue: actions
        for issue, actions in accepted.items()
        if not any(action.id in undone for action in actions)
    }


def _run(machine: Machine, snapshot: Snapshot, actions: Sequence[Action], idle: str) -> int:
    if not actions:
        print(idle)
    outcomes = machine.run(carry_out(snapshot, actions))
    return 0 if all(outcome.state == "done" for outcome in outcomes) else 1
