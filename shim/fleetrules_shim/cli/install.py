"""`install` and `uninstall`: the tick script in a checkout, and this user's record of Python."""

import os
import sys
import zlib
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import platformdirs
import tomlkit

from fleetrules.agents.presets import PRESETS
from fleetrules.formats import log_lines
from fleetrules.formats.text import BOM
from fleetrules.model.rules import Assignment
from fleetrules_shim.adapters import config, config_file, moves, worktrees
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.github.board import GitHub
from fleetrules_shim.adapters.github.gh import GitHubFailed
from fleetrules_shim.adapters.state.store import FolderStore
from fleetrules_shim.adapters.system import files, sandbox
from fleetrules_shim.adapters.system.clock import Clock
from fleetrules_shim.adapters.system.git import Git
from fleetrules_shim.cli.common import Refusal, open_config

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
    follow_a_move(options)
    open_config(
        options, given, entry_needed=False
    )  # refuses a bad value before anything is written
    set_up(options, {assignment.name: assignment.value for assignment in given})
    print("next: fleetrules doctor, then fleetrules plan. A real wake spends money.")
    return 0


def set_up(options: Namespace, chosen: Mapping[str, str]) -> None:
    """Save the chosen settings and write the checkout's files, and say each thing."""
    if chosen:
        path = save_settings(open_config(options, entry_needed=False), chosen)
        print(f"saved the settings of this checkout in {path}")
    local = open_config(options, entry_needed=False)
    for line in install_files(local):
        print(line)
    config.remember_folders(local, wake=False)
    settings = local.settings
    print(f"{settings.identity} manages {settings.repo}, reporting on #{settings.board_issue}")
    if options.agent and settings.dispatch_command:
        print(f"dispatch-command is set, and runs in place of {options.agent} until you remove it")
    print(f"its state is in {local.state}")


def follow_a_move(options: Namespace) -> None:
    """Give a moved checkout its entry and its lanes' folders again. Safe to kill and repeat."""
    checkout, file = config.find_checkout(options.checkout), config_file.ConfigFile()
    moves.refuse_another_locale(checkout, file)
    note = moves.read_note(checkout)
    if (old := moves.moved_from(checkout, file, os.environ)) is None:
        return
    if file.lists(checkout):
        raise Refusal(f"{file.path} has entries for {old} and for {checkout}; remove the stale one")

    def now(value: str) -> str:
        is_inside = Path(value).is_relative_to(old)
        return (checkout / Path(value).relative_to(old)).as_posix() if is_inside else value

    given = [replace(each, value=now(each.value)) for each in file.settings(old)]
    local = config.make_config(checkout, os.environ, given)
    if note and note.has_state and not moves.holds_state(local.state):
        raise Refusal(f"{file.path}: the state of {old} is not at {local.state}; mend its paths")
    _repair_lanes(local, now)
    with _editing_config() as checkouts:
        table = checkouts.pop(file.entry_of(old))
        for name, value in list(table.items()):
            if isinstance(value, str) and now(value) != value:
                table[name] = now(value)
            elif isinstance(value, list):
                table[name] = [now(word) if isinstance(word, str) else word for word in value]
        checkouts[config_file.key_for(checkout, {})] = table
    print(f"kept the settings, the state and the lanes that it had at {old}")


def _repair_lanes(local: LocalConfig, now: Callable[[str], str]) -> None:
    """Point each lane's folder at the checkout's new place. `now` maps an old path to the new."""
    moved_along = []
    for folder in worktrees.lane_folders(local.lane_root).values():
        if sandbox.is_private_clone(folder):
            clone = sandbox.read_clone(folder)
            clone = replace(clone, checkout=now(clone.checkout), hidden=(*map(now, clone.hidden),))
            files.write_json(sandbox.clone_record(folder), clone)
        elif folder.is_relative_to(local.checkout) and (folder / ".git").exists():
            moved_along.append(str(folder))
    git = Git(local.environ, local.settings.gh_timeout)
    git.try_text(
        local.checkout, "worktree", "repair", *moved_along
    )  # a wake names any that is left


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
    script = config.find_checkout(options.checkout) / SCRIPT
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


def save_settings(before: LocalConfig, chosen: Mapping[str, str]) -> Path:
    """Write the checkout's part of `config.toml`, and return that file's path."""
    with _editing_config() as checkouts:
        key = config_file.key_for(before.checkout, checkouts)
        taken = {table.get("state") for other, table in checkouts.items() if other != key}
        table = checkouts.setdefault(key, tomlkit.table())
        _choose_folders(table, before, chosen.get("repo", before.settings.repo), taken)
        table.update(chosen)
    return config_file.config_path()


@contextmanager
def _editing_config() -> Iterator[Any]:
    """Yield the checkouts' tables, and save them with whatever else a person has in the file."""
    path = config_file.config_path()
    document = tomlkit.parse(files.text_or_empty(path).removeprefix(BOM))
    document.setdefault("format_version", config_file.CONFIG_VERSION)
    yield (checkouts := document.setdefault("checkouts", tomlkit.table(is_super_table=True)))
    for key, table in checkouts.items():
        for text in (key, *table.values()):
            files.require_utf8(text)
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write_atomically(path, tomlkit.dumps(document).encode())


def _choose_folders(table: Any, before: LocalConfig, repository: str, taken: set[str]) -> None:
    new_folders, had = _new_folders(before.checkout, repository, taken), set(table)
    moved = _state_serves_another(before, repository)
    if moved or not has_state_for(before, repository):
        for name, folder in new_folders.items():
            if name not in table or moved:
                table[name] = folder.as_posix()
    # Without the variables, another shell or the pool would look in other folders.
    for given in before.assignments if not moved else ():
        if given.tier == "variable" and given.name in new_folders and given.name not in had:
            table[given.name] = given.value


def _state_serves_another(local: LocalConfig, repository: str) -> bool:
    """Whether the state folder is another repository's. A renamed repository is the same one.

    Raises Refusal if GitHub cannot say, since new folders would forget the lanes in the old ones.
    """
    store = FolderStore(local.state)
    served = store.repository()
    if served.lower() in ("", repository.lower()):
        return False
    renamed = replace(local, settings=replace(local.settings, repo=repository))
    try:
        return not GitHub(renamed, Clock(), remember=False).is_same_as(served)
    except GitHubFailed as failure:
        if store.load().attempts:
            raise Refusal(
                f"{local.state} holds attempts on {served}, and GitHub did not say whether that is"
                f" {repository} now ({log_lines.github_error(failure.error)});"
                " try again once it can"
            ) from failure
    return True


def has_state_for(local: LocalConfig, repository: str) -> bool:
    """Whether this checkout's wakes have state already, which new folders would leave behind."""
    store, script = FolderStore(local.state), local.checkout / SCRIPT
    if not (script.exists() and store.tables.dispatched.path.exists()):
        return False
    # The old script's state names no repository, but the script itself shows where it ran.
    ran_here = not is_our_script(script) or bool(_backups(script))
    return bool(store.repository()) or ran_here or local.settings.repo.lower() == repository.lower()


def _new_folders(checkout: Path, repository: str, taken: set[str]) -> dict[str, Path]:
    """Folders named for the checkout's path, unless one that was moved from there has them."""
    data = platformdirs.user_data_path("fleetrules", appauthor=False)
    tags = count(zlib.crc32(os.fsencode(checkout.resolve())))
    roots = (data / f"{repository.replace('/', '-')}-{tag:08x}" for tag in tags)
    root = next(root for root in roots if (root / "state").as_posix() not in taken)
    return {"state": root / "state", "lanes-dir": root / "receipts", "lane-root": root / "lanes"}
