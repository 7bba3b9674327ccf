"""Writes a checkout's table in `config.toml` for `install` and `init`, and follows a move."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import platformdirs
import tomlkit

from fleetrules.formats import log_lines
from fleetrules.formats.text import BOM
from fleetrules.rules.settings import TABLE
from fleetrules_shim.adapters.github.board import GitHub
from fleetrules_shim.adapters.github.gh import GitHubFailed
from fleetrules_shim.adapters.state.store import FolderStore
from fleetrules_shim.checkout import config, upgrade
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.checkout.config_file import CONFIG_VERSION, ConfigFile, config_path
from fleetrules_shim.cli.common import Refusal
from fleetrules_shim.lane.folder import worktrees
from fleetrules_shim.system import files, sandbox
from fleetrules_shim.system.clock import Clock
from fleetrules_shim.system.git import Git
from fleetrules_shim.system.locks import locked

_LOCK_WAIT_SECONDS = 120


@contextmanager
def alone() -> Iterator[None]:
    """The lock for all of this module. Two at once would lose a table, or each make a board."""
    files.make_private(config_path().parent)
    with locked(config_path().with_name("init.lock"), _LOCK_WAIT_SECONDS) as is_ours:
        if not is_ours:
            raise Refusal("another init or install is running; try again")
        yield


def save(before: LocalConfig, chosen: Mapping[str, str], *, has_state: bool) -> None:
    """Write the checkout's table. With `has_state`, it keeps the folders that its wakes used."""
    repository = chosen.get("repo", before.settings.repo)
    name = f"{repository.replace('/', '-')}-{before.entry.id}"
    root = platformdirs.user_data_path("fleetrules", appauthor=False) / name
    own = {"state": root / "state", "lanes-dir": root / "receipts", "lane-root": root / "lanes"}
    is_anothers = _state_serves_another(before, repository)
    # Without the variables, another shell or the pool would look in other folders.
    given = {a.name: a.value for a in before.given if a.tier == "variable" and not is_anothers}
    with _editing_config() as checkouts:
        key = before.file.key_of(before.checkout) or before.checkout.as_posix()
        table = checkouts.setdefault(key, tomlkit.table())
        for (name, folder), used in zip(own.items(), before.folders, strict=True):
            can_stay = has_state and not files.why_not_ours(used)
            if is_anothers or (name not in table and (name in given or not can_stay)):
                table[name] = given.get(name, folder.as_posix())
        table.update({n: json.loads(v) if TABLE[n].type.is_json else v for n, v in chosen.items()})


@contextmanager
def _editing_config() -> Iterator[Any]:
    """Yield the checkouts' tables, and save them with whatever else a person has in the file."""
    document = tomlkit.parse(files.read_text(config_path(), optional=True).removeprefix(BOM))
    document.setdefault("format_version", CONFIG_VERSION)
    yield (checkouts := document.setdefault("checkouts", tomlkit.table(is_super_table=True)))
    for key, table in checkouts.items():
        for text in (key, *table.values()):
            files.require_utf8(text)
    files.write_atomically(config_path(), tomlkit.dumps(document).encode())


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


def follow_a_move(checkout: Path) -> None:
    """Give a moved checkout its table and its lanes' folders again. Safe to kill and repeat."""
    known = config.load_entry(checkout, file := ConfigFile())
    if (old := config.moved_from(checkout, known, file)) is None:
        return
    if file.lists(checkout):
        raise Refusal(f"{file.path} has tables for {old} and for {checkout}; remove the stale one")

    def now(value: str) -> str:
        is_inside = Path(value).is_relative_to(old)
        return (checkout / Path(value).relative_to(old)).as_posix() if is_inside else value

    saved = [replace(each, value=now(each.value)) for each in file.settings(old)]
    local = config.make_config(checkout, os.environ, saved, file)
    if known.home and not upgrade.holds_state(local.state):
        raise Refusal(f"{file.path}: the state of {old} is not at {local.state}; mend its paths")
    _repair_lanes(local, now)
    with _editing_config() as checkouts:
        table = checkouts.pop(file.key_of(old))
        for name, value in list(table.items()):
            if isinstance(value, str) and now(value) != value:
                table[name] = now(value)
            elif isinstance(value, list):
                table[name] = [now(word) if isinstance(word, str) else word for word in value]
        checkouts[checkout.as_posix()] = table
    config.remember(replace(local, file=ConfigFile()), known.branch)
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
    # A failure here is not fatal: a wake names each worktree that is still cut off.
    git.try_text(local.checkout, "worktree", "repair", *moved_along)
