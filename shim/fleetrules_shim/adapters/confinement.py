"""Confinement on this machine: whether it can be had, its paths, and a lane's folder for it."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from fleetrules.agents.presets import PRESETS
from fleetrules.model.trouble import Unknown
from fleetrules_shim.checkout import config_file
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.lane import agent_files, confined, guard
from fleetrules_shim.lane.folder import clones, worktrees
from fleetrules_shim.system import files
from fleetrules_shim.system.files import UnknownError
from fleetrules_shim.system.git import CHECKOUT_TIMEOUTS, Git, common_git_dir
from fleetrules_shim.system.sandbox import Clone, Places


def why_unavailable(local: LocalConfig, git: Git, level: str) -> Unknown | None:
    """Why lanes cannot have this confinement here, with the remedy. It leaves no trace."""
    try:
        if level == "sandbox":
            confined.check_sandbox(places_of(local), local.environ, local.settings.gh_timeout)
        elif level == "guard":
            guard.check(git, local.checkout, local.environ)
    except UnknownError as error:
        return error.unknown
    except OSError as error:
        return Unknown(f"confinement = {level}", files.describe(error))
    return None


def problems(local: LocalConfig, git: Git, issues: Collection[int]) -> tuple[Unknown, ...]:
    """Why no lane can be confined, or else why those of some issues cannot."""
    level = local.settings.confinement
    if problem := why_unavailable(local, git, level):
        return (problem,)
    if level == "sandbox":
        folders = {n: f for n, f in worktrees.lane_folders(local.lane_root).items() if n in issues}
        whys = {n: clones.why_unconvertible(git, local.checkout, folders[n]) for n in folders}
        return tuple(Unknown(str(folders[n]), whys[n], issue=n) for n in sorted(whys) if whys[n])
    # A private clone needs the sandbox, whatever the setting is now.
    private = worktrees.private_clones(local.lane_root, issues)
    if private and (problem := why_unavailable(local, git, "sandbox")):
        return tuple(replace(problem, issue=issue) for issue in private)
    return ()


def obstacles(local: LocalConfig, agents: Iterable[str]) -> Iterator[Unknown]:
    """What in these agents' own settings would waste a turn, or switch the guard off."""
    presets = () if local.settings.dispatch_command else filter(None, map(PRESETS.get, agents))
    for preset in presets:
        folder = agent_files.settings_folder(preset, local.environ, str(files.home(local.environ)))
        path = folder / preset.settings[0]
        if why := preset.obstacle and preset.obstacle(
            agent_files.read_settings(path), local.settings
        ):
            yield Unknown(str(path), why)


def places_of(local: LocalConfig) -> Places:
    """Raises UnknownError for a path in the settings that does not exist."""

    def listed(setting: str, paths: tuple[str, ...]) -> tuple[str, ...]:
        found = tuple(os.path.normpath(local.path(path)) for path in paths)
        if missing := next((path for path in found if not os.path.exists(path)), None):
            raise UnknownError(
                setting, f"{missing} does not exist; make it, or take it off the list"
            )
        return found

    settings = local.settings
    read, write = (
        listed("sandbox-read", settings.sandbox_read),
        listed("sandbox-write", settings.sandbox_write),
    )
    return Places(str(files.home(local.environ)), _hidden(local), read, write)


def _hidden(local: LocalConfig) -> tuple[str, ...]:
    """The folders that stay hidden even inside one that a lane may read, such as /opt."""
    ours = (*local.folders, config_file.config_path().parent)
    repository = filter(None, (local.checkout, common_git_dir(local.checkout)))
    return tuple(map(str, (files.home(local.environ), *repository, *ours)))


def prepare_folder(
    local: LocalConfig, git: Git, folder: Path, branch: str, *, sandboxed: bool
) -> tuple[str, ...]:
    """Get a lane's worktree or private clone ready, and return warnings for the log."""
    files.make_private(folder.parent)
    clones.forget_if_removed(folder)
    if sandboxed:
        return clones.prepare(git, _clone_of(local), folder, branch, local.environ)
    return worktrees.prepare(git, local.checkout, folder, branch)


@contextmanager
def scratch_folder(
    local: LocalConfig, git: Git, folder: Path, *, sandboxed: bool
) -> Iterator[None]:
    """A lane's folder at the checkout's HEAD and on no branch, which is removed afterwards."""
    add = ("worktree", "add", "--quiet", "--detach", str(folder))
    files.make_private(folder.parent)
    try:
        if sandboxed:
            clones.make(git, _clone_of(local), folder, "", local.environ)
        else:
            git.text(local.checkout, *add, timeouts=CHECKOUT_TIMEOUTS)
        yield
    finally:
        with suppress(OSError):
            if not sandboxed:
                remove = ("worktree", "remove", "--force", str(folder))
                git.text(local.checkout, *remove, timeouts=CHECKOUT_TIMEOUTS)
            clones.remove(folder)


def _clone_of(local: LocalConfig) -> Clone:
    return Clone(str(local.checkout), str(files.home(local.environ)), _hidden(local))
