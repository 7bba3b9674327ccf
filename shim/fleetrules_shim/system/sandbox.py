"""Runs programs under bubblewrap: finds the paths for the library's command, and prepares them.

What a confined lane needs besides its folder is kept in `.confined` beside that, out of its reach.
"""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fleetrules.agents.confinement import sandbox
from fleetrules.agents.confinement.sandbox import Sandbox
from fleetrules_shim.system import files, programs
from fleetrules_shim.system.installations import existing, path_inside, programs_paths

CONFINED = ".confined"


@dataclass(frozen=True)
class Places:
    """What a lane's sandbox must know of this machine. It shows the settings of `agent`."""

    home: str
    hidden: tuple[str, ...]
    read: tuple[str, ...]
    write: tuple[str, ...]
    agent: str = ""
    brief: str = ""


@dataclass(frozen=True)
class Clone:
    """The record that makes a lane's folder a private clone, in which our git runs sandboxed."""

    checkout: str
    home: str
    hidden: tuple[str, ...]


def side_folder(folder: Path) -> Path:
    return folder.parent / CONFINED / folder.name


def lanes_home(lane_root: Path) -> Path:
    return lane_root / CONFINED / "home"


def clone_record(folder: Path) -> Path:
    return side_folder(folder) / "clone.json"


def is_private_clone(folder: Path) -> bool:
    return os.path.lexists(clone_record(folder))


def read_clone(folder: Path) -> Clone:
    return files.read_json(Clone, clone_record(folder))


def for_our_git(
    folder: Path, words: Sequence[str], environ: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The command and the variables that run git in a private clone.

    The lane may have left hooks and filters there, so this sandbox has no secret and no home.
    """
    clone = read_clone(folder)
    readable = tuple(programs_paths(["git"], environ, clone.hidden))
    box = Sandbox(
        folder=str(folder), home=clone.home, hidden=existing(clone.hidden), programs=readable
    )
    variables = {
        name: environ[name] for name in ("LC_ALL", "GIT_OPTIONAL_LOCKS") if name in environ
    }
    inside = sandbox.environment(variables, clone.home, path_inside(environ))
    return command(box, words, str(folder), environ, ends_with_us=True), inside


def command(
    box: Sandbox, words: Sequence[str], cwd: str, environ: Mapping[str, str], *, ends_with_us: bool
) -> list[str]:
    """The whole command line. Raises OSError if bwrap cannot be had."""
    if sys.platform != "linux":
        raise OSError("the sandbox needs Linux; set confinement = guard")
    if (bwrap := programs.find("bwrap", environ)) is None:
        raise OSError("bwrap is not on PATH; install bubblewrap, or set confinement = guard")
    _remove_links_in_the_way(box)
    return [str(bwrap), *sandbox.command(box, words, cwd, ends_with_us=ends_with_us)]


def _remove_links_in_the_way(box: Sandbox) -> None:
    """A link that a lane left where a mount goes would take that mount somewhere else."""
    made = sandbox.mounts(box)
    for mount in made:
        below = sandbox.enclosing(made, mount.target)
        if below and below.source and below.source in (box.lanes_home, box.temporary):
            place = Path(below.source)
            for name in Path(mount.target).relative_to(below.target).parts:
                if (place := place / name).is_symlink():
                    place.unlink()


def remove_tree(folder: Path) -> None:
    """Remove whatever a lane has put there, read-only folders too. No link is followed."""
    if folder.is_symlink() or not folder.is_dir():
        folder.unlink(missing_ok=True)
        return
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(folder)
