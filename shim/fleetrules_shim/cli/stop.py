"""`stop`, `release` and `resolve`: the operator's changes to lanes, claims and alarms."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain

from returns.pipeline import is_successful

from fleetrules import Action, Board, EndLane, Mark, Record, Resume, Snapshot
from fleetrules.operator import commands
from fleetrules.wake.act import carry_out
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.cli.common import Refusal, between_wakes, open_machine
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.system.files import or_raise


def stop_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "issues")


def stop(options: Namespace) -> int:
    machine = open_machine(options)
    with between_wakes(machine):
        lanes = machine.lanes()
        lost = partial(machine.local_site.unrecorded, lanes.attempts)
        wanted = {issue: commands.stop_lane(lanes, issue, lost(issue)) for issue in options.issues}
        offline = Snapshot(machine.rulebook.read(offline=True), Board(machine.clock.now()), lanes)
        done = _carry_out_by_issue(machine, offline, wanted)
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
    machine = open_machine(options)
    with between_wakes(machine):
        seen = _read_board(machine, *options.issues)
        wanted = commands.release_issues(seen.rules, seen.board, seen.lanes, options.issues)
        done = _carry_out_by_issue(machine, seen, wanted)
    for issue, actions in done.items():
        standing = "has no claim, attempts or back-off of ours now"
        print(f"#{issue} {standing if actions else 'was released already'}")
    return 0 if len(done) == len(wanted) else 1


def resolve_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout")
    parser.add_argument("text", nargs="?", metavar="TEXT")


def resolve(options: Namespace) -> int:
    machine = open_machine(options)
    with between_wakes(machine):
        seen = _read_board(machine)
        wanted = commands.resolve_alarms(seen.rules, seen.board, seen.lanes, options.text)
        actions = or_raise(wanted)
        if not actions:
            print("no alarm is open")
        outcomes = machine.run(carry_out(seen, actions))
    if any(outcome.state != "done" for outcome in outcomes):
        return 1
    agents = {a.attempt.agent for a in actions if isinstance(a, Record)}
    agents |= {
        a.marker.text for a in actions if isinstance(a, Mark) and isinstance(a.marker, Resume)
    }
    for agent in sorted(agents):
        print(f"the pause of {agent or 'the agent'} is ended")
    return 0


def _read_board(machine: Machine, *issues: int) -> Snapshot:
    snapshot = machine.snapshot(issues)
    if snapshot.board.classic:
        raise Refusal("this gh is a test stub, which cannot edit the board")
    return snapshot


def _carry_out_by_issue(
    machine: Machine, snapshot: Snapshot, wanted: Mapping[int, commands.Actions]
) -> dict[int, Sequence[Action]]:
    """Carry out each issue's actions, and return those of the issues where all succeeded.

    An issue that the library refused is reported, and the others go on.
    """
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
