"""Writes a checkout's entry in `config.toml` for `install` and `init`, and follows a move."""

import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import platformdirs
import tomlkit

from fleetrules.formats import log_lines
from fleetrules.formats.text import BOM
from fleetrules_shim.adapters import worktrees
from fleetrules_shim.adapters.github.board import GitHub
from fleetrules_shim.adapters.github.gh import GitHubFailed
from fleetrules_shim.adapters.state.store import FolderStore
from fleetrules_shim.checkout import config, config_file, moves
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.cli.common import Refusal
from fleetrules_shim.system import files, sandbox
from fleetrules_shim.system.clock import Clock
from fleetrules_shim.system.git import Git


def save(before: LocalConfig, chosen: Mapping[str, str], *, has_state: bool) -> Path:
    """Write the checkout's part of `config.toml`, and return that file's path.

    With `has_state`, it keeps the folders that its wakes have used.
    """
    with _editing_config() as checkouts:
        key = config_file.key_for(before.checkout, checkouts)
        taken = {table.get("state") for other, table in checkouts.items() if other != key}
        table = checkouts.setdefault(key, tomlkit.table())
        _choose_folders(table, before, chosen.get("repo", before.settings.repo), taken, has_state)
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


def _choose_folders(
    table: Any, before: LocalConfig, repository: str, taken: set[str], has_state: bool
) -> None:
    new_folders, had = _new_folders(before.checkout, repository, taken), set(table)
    moved = _state_serves_another(before, repository)
    if moved or not has_state:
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


def _new_folders(checkout: Path, repository: str, taken: set[str]) -> dict[str, Path]:
    """Folders named for the checkout's path, unless one that was moved from there has them."""
    data = platformdirs.user_data_path("fleetrules", appauthor=False)
    tags = count(zlib.crc32(os.fsencode(checkout.resolve())))
    roots = (data / f"{repository.replace('/', '-')}-{tag:08x}" for tag in tags)
    root = next(root for root in roots if (root / "state").as_posix() not in taken)
    return {"state": root / "state", "lanes-dir": root / "receipts", "lane-root": root / "lanes"}


def follow_a_move(checkout: Path) -> None:
    """Give a moved checkout its entry and its lanes' folders again. Safe to kill and repeat."""
    file = config_file.ConfigFile()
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
    # A failure here is not fatal: a wake names each worktree that is still cut off.
    git.try_text(local.checkout, "worktree", "repair", *moved_along)
