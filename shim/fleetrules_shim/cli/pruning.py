"""`prune`: lists the worktrees that finished issues have left, and removes them when told to."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from fleetrules.model.attempt import Attempt
from fleetrules.operator.prune import Pruning, Ruling
from fleetrules.rules import precedence
from fleetrules_shim.adapters import worktrees
from fleetrules_shim.adapters.leftovers import Leftovers
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.system import files
from fleetrules_shim.cli.opening import open_machine
from fleetrules_shim.cli.printing import print_json
from fleetrules_shim.cli.refusal import Refusal, required
from fleetrules_shim.cli.views import pruning as view
from fleetrules_shim.cli.views import screen
from fleetrules_shim.preview import snapshot_of

_WAKE_WAIT_SECONDS = 120


def prune(options: Namespace) -> int:
    machine = open_machine(options)
    leftovers = Leftovers(machine.git, machine.local.checkout, fetch=True)
    removed: list[Ruling] = []
    failed: dict[str, str] = {}
    with ExitStack() as stack:
        if sys.stderr.isatty():
            stack.enter_context(screen.console(sys.stderr).status("Looking at the worktrees…"))
        # From before the first look, so that no wake starts a lane in what was found idle.
        if options.yes and not stack.enter_context(machine.locked(_WAKE_WAIT_SECONDS)):
            raise Refusal(f"a wake has been running for over {_WAKE_WAIT_SECONDS} s; try again")
        past = machine.store.past_attempts()[0]
        rulings = list(rule_on(machine, lane_folders(machine, past), leftovers, past))
        removable = [ruling for ruling in rulings if ruling.reason is None]
        for ruling in removable if options.yes else ():
            try:
                leftovers.remove(Path(ruling.path))
                removed.append(ruling)
            except OSError as error:
                failed[ruling.path] = str(error)
    kept = [ruling for ruling in rulings if ruling.reason]
    if options.json:
        failures = [{"path": path, "detail": detail} for path, detail in failed.items()]
        print_json(removable=removable, kept=kept, removed=removed, failed=failures)
    else:
        view.show(removed if options.yes else removable, kept, failed, done=options.yes)
    return 1 if failed or any(ruling.reason == "unreadable" for ruling in kept) else 0


def lane_folders(machine: Machine, past: Sequence[Attempt] = ()) -> list[tuple[int, Path]]:
    """Those in the lane root, and those that attempts have left in an earlier one."""
    local = machine.local
    named = list(worktrees.lane_folders(local.lane_root).items())
    for attempt in (*machine.store.load().attempts, *past):
        if (path := Path(files.native_path(attempt.worktree, local.environ))).name == attempt.lane:
            named.append((attempt.issue, path))
    found = {path.resolve(): (issue, path) for issue, path in dict.fromkeys(named)}
    return sorted(entry for entry in found.values() if not worktrees.is_free(entry[1]))


def rule_on(
    machine: Machine,
    found: Sequence[tuple[int, Path]],
    leftovers: Leftovers,
    past: Sequence[Attempt] = (),
) -> Iterator[Ruling]:
    """One ruling for each folder of a finished issue. Raises Refusal."""
    if not found:
        return
    seen = required(snapshot_of(machine, [issue for issue, _ in found]))
    if seen.board.classic:
        raise Refusal("this gh is a test stub, which cannot say what is finished")
    if seen.lanes.unknowns:
        raise Refusal(f"cannot tell which lanes run: {seen.lanes.unknowns[0]}")
    pruning = Pruning(precedence.resolve(seen.rules).settings, seen.board, seen.lanes, past)
    for issue, path in found:
        if pruning.is_finished(issue):
            yield pruning.rule_on(leftovers.look_at(issue, path, pruning.merged_pulls(issue)))
