"""Programs, the installation and the folders."""

import os
from collections.abc import Iterator
from pathlib import Path

from fleetrules.formats.text import split_lines
from fleetrules.operator.doctor import Finding
from fleetrules.rules import precedence
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.system import files, programs
from fleetrules_shim.cli.setup import install
from fleetrules_shim.cli.setup.doctor import agents, keys


def examine(machine: Machine) -> list[Finding]:
    policy = precedence.resolve(machine.rulebook.read(offline=False))
    return [
        *_programs(machine),
        *agents.examine(machine.local, policy),
        *keys.examine(machine.local, policy),
        *_installation(machine),
        *_folders(machine),
    ]


def _programs(machine: Machine) -> Iterator[Finding]:
    local = machine.local
    for name in ("gh", "git"):
        if found := programs.find(name, local.environ):  # the snapshot tells of a missing one
            yield Finding("ok", "programs", str(found))
    for word in () if local.settings.job_template else local.settings.setup_command[:1]:
        name = word.replace("{checkout}", str(local.checkout))
        # Any other placeholder is filled in only for a lane.
        if "{" not in word.replace("{checkout}", "") and not agents.find(local, name):
            remedy = "install it, or mend setup-command"
            yield Finding("fail", "programs", f"set-up cannot start: {name} is missing", remedy)


def _installation(machine: Machine) -> Iterator[Finding]:
    checkout = machine.local.checkout
    remedy = f'fleetrules install "{checkout}"'
    record = files.text_or_empty(install.python_records(machine.local.environ)[0])
    if not install.is_ours(checkout / install.SCRIPT):
        yield Finding("warn", "checkout", f"{install.SCRIPT} is not fleetrules' script", remedy)
    elif not Path(split_lines(record)[0]).is_file():
        yield Finding(
            "fail", "checkout", "the script finds no Python recorded for this user", remedy
        )
    else:
        yield Finding("ok", "checkout", f"{install.SCRIPT} runs {split_lines(record)[0]}")
    if config.is_paused(checkout):
        yield Finding(
            "warn", "checkout", "the fleet is paused", f"remove {checkout / 'FLEET_PAUSE'}"
        )


def _folders(machine: Machine) -> Iterator[Finding]:
    local = machine.local
    for folder in (local.state, local.receipts, local.lane_root):
        existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if existing.is_dir() and os.access(existing, os.W_OK):
            yield Finding("ok", "folders", str(folder))
        else:
            yield Finding(
                "fail",
                "folders",
                f"{folder} cannot be written",
                f"make {existing} a writable folder",
            )
