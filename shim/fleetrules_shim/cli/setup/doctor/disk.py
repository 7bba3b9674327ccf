"""How much disk `prune` would free, as far as a few seconds can tell."""

import time
from collections.abc import Iterator

from rich.filesize import decimal

from fleetrules.operator.doctor import Finding
from fleetrules_shim.adapters.leftovers import Leftovers
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.cli import pruning
from fleetrules_shim.cli.refusal import Refusal

_FOLDERS = 100  # about two requests
_SECONDS = 10


def examine(machine: Machine) -> Iterator[Finding]:
    found = pruning.lane_folders(machine)
    deadline, whole = time.monotonic() + _SECONDS, len(found) <= _FOLDERS
    leftovers = Leftovers(machine.git, machine.local.checkout, fetch=False, deadline=deadline)
    sizes, unsure = [], 0
    try:
        for ruling in pruning.rule_on(machine, found[:_FOLDERS], leftovers):
            sizes += [] if ruling.reason else [ruling.size]
            unsure += ruling.reason == "unpushed"  # only a fetch can tell
            if time.monotonic() > deadline:
                whole = False
                break
    except Refusal:  # other findings name the cause
        return
    if sizes:
        least = "" if whole and not unsure else "at least "
        freed = f"{least}{decimal(sum(sizes))} in {len(sizes)} worktree(s) of finished issues"
        yield Finding("ok", "disk", f"prune would free {freed}", "fleetrules prune")
    elif unsure or not whole:
        message = f"there are {len(found)} worktree(s); prune can tell which may go"
        yield Finding("ok", "disk", message, "fleetrules prune")
    elif found:
        yield Finding("ok", "disk", "prune would free nothing")
