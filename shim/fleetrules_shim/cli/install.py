"""`install` and `uninstall`: the tick script in a checkout, and this user's record of Python."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fleetrules.agents.presets import PRESETS
from fleetrules.model.rules import Assignment
from fleetrules_shim.adapters.state.store import FolderStore
from fleetrules_shim.checkout import config, upgrade
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.checkout.finding import find_checkout
from fleetrules_shim.cli import saving
from fleetrules_shim.cli.common import Refusal
from fleetrules_shim.system import files

SCRIPT = "scripts/fleet/manager-tick.sh"
_BACKUP_SUFFIX = ".before-fleetrules"
_SIGNATURE = b"Written by `fleetrules install`"


def install_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkout", type=Path, metavar="CHECKOUT")
    add_settings_flags(parser)


def add_settings_flags(parser: ArgumentParser, *, needs_agent: bool = False) -> None:
    presets = f"run this agent, without edda: {', '.join(PRESETS)}"
    parser.add_argument("--agent", metavar="NAME", required=needs_agent, help=presets)
    parser.add_argument("--repo", metavar="OWNER/NAME", help="the repository")
    parser.add_argument("--board", metavar="N", help="the issue for status and alarms")
    parser.add_argument("--machine", metavar="NAME", help="this machine's name in the fleet")


def settings_from_flags(options: Namespace) -> list[Assignment]:
    flags = {"repo": "repo", "board-issue": "board", "machine": "machine"}
    given = [
        Assignment(name, value, place=f"--{flag}")
        for name, flag in flags.items()
        if (value := getattr(options, flag)) is not None
    ]
    return given if options.agent is None else given + _settings_for_agent(options.agent)


def install(options: Namespace) -> int:
    given = settings_from_flags(options)
    checkout = find_checkout(options.checkout, installing=True)
    open_to_install(checkout, given)  # refuses a bad value before anything is written
    with saving.alone():
        saving.follow_a_move(checkout)
        local = set_up(checkout, {assignment.name: assignment.value for assignment in given})
    if lack := local.not_set_up:
        print(f"no wake will run yet: {lack.reason}")
    else:
        print("next: fleetrules doctor, then fleetrules plan. A real wake spends money.")
    return 0


def open_to_install(checkout: Path, given: Sequence[Assignment] = ()) -> LocalConfig:
    return config.open_with_keys(checkout, os.environ, given, installing=True)


def set_up(checkout: Path, chosen: Mapping[str, str], *, keeps_branch: bool = False) -> LocalConfig:
    """Save the chosen settings and write the checkout's files, and say each thing.

    The branch that is checked out becomes the fleet's own, unless it has one and `keeps_branch`.
    """
    local = open_to_install(checkout)
    own, keeps_branch = local.own_files(), keeps_branch and config.has_entry(checkout)
    branch = own.installed_branch if keeps_branch else own.current_branch
    entry = local.entry
    if entry.path != checkout.as_posix():  # a copy must not get the original's folders
        entry = entry._replace(id=upgrade.new_id())
    if chosen:
        has_state = has_state_for(local, chosen.get("repo", local.settings.repo))
        saving.save(replace(local, entry=entry), chosen, has_state=has_state)
        # The next clone looks in the tables for a name that is free.
        if name := {
            a.name: a.value for a in open_to_install(checkout).inferred if a.name == "machine"
        }:
            saving.save(open_to_install(checkout), name, has_state=True)
        print(f"saved the settings of this checkout in {local.file.path}")
    local = replace(open_to_install(checkout), entry=entry)
    for line in install_files(local):
        print(line)
    settings = local.settings
    config.remember(local, branch)
    if branch:
        print(f"its rules are read from {branch} and from the default branch, and no other")
    if not local.unset:
        print(f"{settings.identity} manages {settings.repo}, reporting on #{settings.board_issue}")
    if "agent" in chosen and settings.dispatch_command:
        print(
            f"dispatch-command is set, and runs in place of {chosen['agent']} until you remove it"
        )
    print(f"its state is in {local.state}")
    return local


def _settings_for_agent(agent: str) -> list[Assignment]:
    if agent not in PRESETS:
        raise Refusal(f"--agent {agent}: there is no such preset; choose {', '.join(PRESETS)}")
    chosen = {"runner": "direct", "agent": agent}
    return [Assignment(name, value, place="--agent") for name, value in chosen.items()]


def uninstall_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkout", type=Path, nargs="?", default=Path(), metavar="CHECKOUT")


def uninstall(options: Namespace) -> int:
    """Remove our script, and put back the one that it replaced.

    The state, the settings and the record of Python stay: other checkouts may use them.
    """
    script = find_checkout(options.checkout) / SCRIPT
    if not is_our_script(script):
        raise Refusal(f"{script} is not fleetrules' script, so it is left alone")
    if kept := _backups(script):
        kept[-1].replace(script)
        print(f"put the earlier script back at {script}")
    else:
        script.unlink()
        print(f"removed {script}")
    return 0


def script_bytes() -> bytes:
    package = Path(__file__).parents[1]
    # Inside the package in a wheel, beside it in a source tree.
    places = (folder / "manager-tick.sh" for folder in (package, package.parent))
    return next(place for place in places if place.exists()).read_bytes().replace(b"\r\n", b"\n")


def is_our_script(script: Path) -> bool:
    return script.is_file() and _SIGNATURE in script.read_bytes()


def python_records(environ: Mapping[str, str]) -> list[Path]:
    """The files in which the tick script looks for the path of its Python.

    They are not in platformdirs' folder, which a few lines of sh could not find.
    """
    homes = [files.home(environ)]
    if files.WINDOWS and environ.get("USERPROFILE"):  # the scheduler's HOME may not be ours
        homes.append(Path(environ["USERPROFILE"]))
    return [home / ".config/fleetrules/python" for home in dict.fromkeys(homes)]


def install_files(local: LocalConfig) -> Iterator[str]:
    """Write the record of Python, the script and any starter rules. Yield a line for each."""
    python = os.fsencode(Path(sys.executable).as_posix())
    for record in python_records(local.environ):
        record.parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(record, python + b"\nformat_version 1\n")
    yield f"wakes will run with {sys.executable}"

    script = local.checkout / SCRIPT
    script.parent.mkdir(parents=True, exist_ok=True)
    if script.exists() and not is_our_script(script):
        kept = _backups(script)
        backup = Path(f"{script}{_BACKUP_SUFFIX}" + (f".{len(kept) + 1}" if kept else ""))
        script.rename(backup)
        yield f"kept the script that was there as {backup}"
    files.write_atomically(script, script_bytes())
    script.chmod(0o755)
    yield f"wrote {script}"

    if not local.rules_file.exists() and not local.settings.rules_ref:
        local.rules_file.parent.mkdir(parents=True, exist_ok=True)
        starter = Path(__file__).with_name("starter-rules.md").read_bytes()
        files.write_atomically(local.rules_file, starter)
        yield f"wrote starter rules to {local.rules_file}"


def _backups(script: Path) -> list[Path]:
    """The backups of scripts that `install` replaced, oldest first."""
    found = script.parent.glob(f"{script.name}{_BACKUP_SUFFIX}*")
    return sorted(found, key=lambda path: (len(path.name), path.name))


def has_state_for(local: LocalConfig, repository: str) -> bool:
    """Whether this checkout's wakes have state already, which new folders would leave behind."""
    store, script = FolderStore(local.state), local.checkout / SCRIPT
    has_run = script.exists() or config.has_entry(local.checkout)
    if not (has_run and store.tables.dispatched.path.exists()):
        return False
    # The old script's state names no repository, but the script itself shows where it ran.
    ran_here = (script.exists() and not is_our_script(script)) or bool(_backups(script))
    is_same = local.with_inferred().settings.repo.lower() == repository.lower()
    return bool(store.repository()) or ran_here or is_same
