"""The verbs that change something."""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fleetrules import Action, Board, EndLane, Snapshot, commands, wake
from fleetrules.formats import log_lines
from fleetrules_shim import tick as ticking
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.system import log as logs
from fleetrules_shim.adapters.system.secrets import scrubber
from fleetrules_shim.cli.opening import open_machine
from fleetrules_shim.cli.refusal import Refusal, required
from fleetrules_shim.cli.script import add_wake_flags
from fleetrules_shim.cli.verbs import Verbs, add_issue
from fleetrules_shim.preview import snapshot_of

_WAKE_WAIT_SECONDS = 120


def register(verbs: Verbs) -> None:
    waking = verbs.add("tick --log manager.log", tick, "run one wake")
    add_wake_flags(waking)
    waking.add_argument(
        "--log", type=Path, metavar="FILE", help="append the output and the exit line"
    )
    waking.add_argument(
        "--env-file",
        action="append",
        type=Path,
        metavar="FILE",
        help="NAME=value lines that only their owner can read, if the file exists",
    )
    add_issue(verbs.add("stop 7", stop, "end a lane and write its receipt"))
    add_issue(verbs.add("release 7", release, "release our claim, and clear attempts and back-off"))
    resolving = verbs.add('resolve "relogin pi on desk"', resolve, "resolve one open alarm, or all")
    resolving.add_argument("text", nargs="?", metavar="TEXT")
    pruning = verbs.add(
        "prune --yes", prune, "list the worktrees of finished issues that can go", view=True
    )
    pruning.add_argument("--yes", action="store_true", help="remove them; their branches stay")


def tick(options: Namespace) -> int:
    if options.log:
        options.log.parent.mkdir(parents=True, exist_ok=True)
        # Say now if it cannot be written; later lines are best effort.
        options.log.open("ab").close()
    log = logs.Log(scrubber(os.environ), options.log)
    checkout = config.find_checkout(options.checkout)
    code = 1
    if found := checkout.value_or(None):
        code = ticking.tick(
            found, os.environ, log, dry_run=options.dry_run, post_status=not options.no_board
        )
    else:
        log.failed(log_lines.unknown(checkout.failure()))
    if options.log:
        logs.append(options.log, f"=== MANAGER TICK EXIT code={code} ===")
    return code


def stop(options: Namespace) -> int:
    with _between_wakes(options) as machine:
        lanes = machine.lanes()
        actions = required(commands.stop_lane(lanes, options.issue))
        offline = Snapshot(machine.rulebook.read(offline=True), Board(machine.clock.now()), lanes)
        code = _run(machine, offline, actions, f"the lane of #{options.issue} had ended already")
    if any(isinstance(action, EndLane) and action.attempt.inherited for action in actions):
        print("the script started this lane, so we know none of its processes; end any that remain")
    return code


def release(options: Namespace) -> int:
    with _between_wakes(options) as machine:
        seen = _read(machine, options.issue)
        actions = required(
            commands.release_issue(seen.rules, seen.board, seen.lanes, options.issue)
        )
        code = _run(machine, seen, actions, f"#{options.issue} was released already")
    if actions and not code:
        print(f"#{options.issue} has no claim, attempts or back-off of ours now")
    return code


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


def _run(machine: Machine, snapshot: Snapshot, actions: Sequence[Action], idle: str) -> int:
    if not actions:
        print(idle)
    outcomes = machine.run(wake.carry_out(snapshot, actions))
    return 0 if all(outcome.state == "done" for outcome in outcomes) else 1
