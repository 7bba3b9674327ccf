"""`prune`: list the worktrees that finished issues have left, and remove them with `--yes`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from rich.filesize import decimal

from fleetrules.formats.text import counted
from fleetrules.model.attempt import Attempt
from fleetrules.operator.prune import Pruning, Ruling
from fleetrules.rules import precedence
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.cli.common import Refusal, between_wakes, open_machine, print_json
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.cli.terminal import Screen, spinner, text
from fleetrules_shim.lane.folder import worktrees
from fleetrules_shim.lane.folder.leftovers import Leftovers
from fleetrules_shim.system import files


def prune_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--json")
    parser.add_argument("--yes", action="store_true", help="remove them; their branches stay")


def prune(options: Namespace) -> int:
    machine = open_machine(options)
    git = machine.git.for_base(machine.policy().settings.base_branch)
    leftovers = Leftovers(git, machine.local.checkout)
    removed: list[Ruling] = []
    failed: dict[str, str] = {}
    # The lock is taken before looking, so that no wake starts a lane in a worktree found idle.
    lock = between_wakes(machine) if options.yes else nullcontext()
    with spinner("Looking at the worktrees…"), lock:
        past = machine.store.past_attempts()[0]
        rulings = list(_rule_on(machine, _lane_folders(machine, past), leftovers, past))
        removable = [ruling for ruling in rulings if ruling.reason is None]
        for ruling in removable if options.yes else ():
            try:
                removed.append(_remove(machine, leftovers, ruling))
            except OSError as error:
                failed[ruling.path] = str(error)
    kept = [ruling for ruling in rulings if ruling.reason]
    if options.json:
        failures = [{"path": path, "detail": detail} for path, detail in failed.items()]
        print_json(removable=removable, kept=kept, removed=removed, failed=failures)
    else:
        _show_rulings(removed if options.yes else removable, kept, failed, done=options.yes)
    return 1 if failed or any(ruling.reason == "unreadable" for ruling in kept) else 0


def _remove(machine: Machine, leftovers: Leftovers, ruling: Ruling) -> Ruling:
    path = Path(ruling.path)
    place = machine.local.state / "pruned" / f"{path.name}-{machine.clock.now():%Y%m%dT%H%M%SZ}"
    leftovers.save(path, ruling.ignored, place)
    leftovers.remove(path, machine.local.environ)
    return replace(ruling, saved_in=str(place)) if ruling.ignored else ruling


def _lane_folders(machine: Machine, past: Sequence[Attempt]) -> list[tuple[int, Path]]:
    """Each lane folder with its issue: in the lane root, or wherever an attempt left one."""
    local = machine.local
    named = list(worktrees.lane_folders(local.lane_root).items())
    for attempt in (*machine.store.load().attempts, *past):
        if (path := Path(files.native_path(attempt.worktree, local.environ))).name == attempt.lane:
            named.append((attempt.issue, path))
    found = {path.resolve(): (issue, path) for issue, path in dict.fromkeys(named)}
    return sorted(entry for entry in found.values() if not worktrees.is_free(entry[1]))


def _rule_on(
    machine: Machine,
    found: Sequence[tuple[int, Path]],
    leftovers: Leftovers,
    past: Sequence[Attempt],
) -> Iterator[Ruling]:
    """Say for each folder of a finished issue whether it can be removed. Raises Refusal."""
    if not found:
        return
    seen = machine.snapshot([issue for issue, _ in found])
    if seen.board.classic:
        raise Refusal("this gh is a test stub, which cannot say what is finished")
    if seen.lanes.unknowns:
        raise Refusal(f"cannot tell which lanes run: {seen.lanes.unknowns[0]}")
    pruning = Pruning(precedence.resolve(seen.rules).settings, seen.board, seen.lanes, past)
    for issue, path in found:
        if pruning.is_finished(issue):
            yield pruning.rule_on(leftovers.look_at(issue, path, pruning.merged_pulls(issue)))


def _show_rulings(
    going: Sequence[Ruling], kept: Sequence[Ruling], failed: Mapping[str, str], *, done: bool
) -> None:
    screen = Screen()
    if not (going or kept or failed):
        screen.line(text("No finished issue has a worktree here."))
        return
    if going:
        screen.heading("Removed" if done else "Clean, with every commit on origin")
        rows = ((Path(r.path).name, decimal(r.size), str(Path(r.path).parent)) for r in going)
        screen.table(("Worktree", ">Size", "In"), rows)
        screen.line()
    if kept:
        screen.heading("Kept")
        why = ((Path(r.path).name, decimal(r.size) if r.size else "", r.detail) for r in kept)
        screen.table(("Worktree", ">Size", "Why"), why)
        for remedy in filter(None, (ruling.remedy for ruling in kept)):
            screen.command("to free it:", remedy, indent=2)
        screen.line()
    for path, reason in failed.items():
        screen.command("could not remove", path)
        screen.line(text(reason, "red"), indent=4)
        screen.line()
    count, size = counted(len(going), "worktree"), decimal(sum(ruling.size for ruling in going))
    if not going:
        screen.heading("Nothing was removed." if done else "Nothing can be removed.")
    elif done:
        screen.heading(f"Removed {count} and freed {size}. Their branches are kept.")
        for ruling in (each for each in going if each.saved_in):
            screen.command(f"{counted(len(ruling.ignored), 'ignored file')} in", ruling.saved_in)
    else:
        screen.heading(f"Removing {count} would free {size}.")
        screen.line(text("Their branches stay, and ignored files such as .env are saved."))
        screen.command("run:", "fleetrules prune --yes")
