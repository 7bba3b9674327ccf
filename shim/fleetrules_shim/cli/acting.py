"""The verbs that change something."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from returns.pipeline import is_successful

from fleetrules import Action, Board, EndLane, Snapshot
from fleetrules.formats import log_lines
from fleetrules.formats.text import scrubber
from fleetrules.operator import commands
from fleetrules.wake.act import carry_out
from fleetrules_shim import tick as ticking
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.system import log as logs
from fleetrules_shim.adapters.system.files import UnknownError
from fleetrules_shim.cli.opening import open_machine
from fleetrules_shim.cli.refusal import Refusal, required
from fleetrules_shim.cli.script import add_wake_flags
from fleetrules_shim.cli.setup import env_file
from fleetrules_shim.cli.verbs import add_checkout, add_checkout_and_json, issue_number
from fleetrules_shim.preview import snapshot_of

_WAKE_WAIT_SECONDS = 120


def tick_arguments(parser: ArgumentParser) -> None:
    add_checkout(parser)
    add_wake_flags(parser)
    parser.add_argument(
        "--log", type=Path, metavar="FILE", help="append the output and the exit line"
    )
    parser.add_argument(
        "--env-file",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="NAME=value lines that only their owner can read, if the file exists",
    )


def stop_arguments(parser: ArgumentParser) -> None:
    add_checkout(parser)
    parser.add_argument("issues", nargs="+", type=issue_number, metavar="N")


release_arguments = stop_arguments


def resolve_arguments(parser: ArgumentParser) -> None:
    add_checkout(parser)
    parser.add_argument("text", nargs="?", metavar="TEXT")


def prune_arguments(parser: ArgumentParser) -> None:
    add_checkout_and_json(parser)
    parser.add_argument("--yes", action="store_true", help="remove them; their branches stay")


def tick(options: Namespace) -> int:
    env_file.load(options)
    if options.log:
        options.log.parent.mkdir(parents=True, exist_ok=True)
        # Say now if it cannot be written; later lines are best effort.
        options.log.open("ab").close()
    log = logs.Log(scrubber(os.environ), options.log)
    try:
        found = config.find_checkout(options.checkout)
    except UnknownError as error:
        log.failed(log_lines.unknown(error.unknown))
        code = 1
    else:
        code = ticking.tick(
            found, os.environ, log, dry_run=options.dry_run, post_status=not options.no_board
        )
    if options.log:
        logs.append(options.log, f"=== MANAGER TICK EXIT code={code} ===")
    return code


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


def release(options: Namespace) -> int:
    with _between_wakes(options) as machine:
        seen = _read(machine, *options.issues)
        wanted = commands.release_issues(seen.rules, seen.board, seen.lanes, options.issues)
        done = _run_each(machine, seen, wanted)
    for issue, actions in done.items():
        standing = "has no claim, attempts or back-off of ours now"
        print(f"#{issue} {standing if actions else 'was released already'}")
    return 0 if len(done) == len(wanted) else 1


def resolve(options: Namespace) -> int:
    with _between_wakes(options) as machine:
        seen = _read(machine)
        actions = required(
            commands.resolve_alarms(seen.rules, seen.board, seen.lanes, options.text)
        )
        return _run(machine, seen, actions, "no alarm is open")


def prune(options: Namespace) -> int:
    from fleetrules_shim.cli import pruning  # it loads rich, which a wake has no use for

    return pruning.prune(options)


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
