"""Runs programs under bubblewrap: finds the paths for the library's command, and prepares them.

What a confined lane needs besides its folder is kept in `.confined` beside that, out of its reach.
"""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fleetrules.agents.confinement import sandbox
from fleetrules.agents.confinement.sandbox import Sandbox
from fleetrules_shim.system import files, programs

CONFINED = ".confined"
# What a program in `bin` may need of its installation. Not `share`: `~/.local/share` holds logins.
_BESIDE_BIN = ("lib", "lib64", "libexec", "pyvenv.cfg")
# Programs that others on PATH run on, and that are often links to an installation elsewhere.
_INTERPRETERS = ("sh", "bash", "node", "python", "python3")
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)
_MAX_LINKS = 16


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


def existing(paths: Iterable[str]) -> tuple[str, ...]:
    """The paths that exist, each as it is written and without its links."""
    found = (path for path in paths if os.path.exists(path))
    return tuple(dict.fromkeys(each for path in found for each in (path, os.path.realpath(path))))


def path_inside(environ: Mapping[str, str]) -> str:
    """PATH without links, since the folder that holds one may not be inside."""
    folders = (os.path.realpath(each) for each in os.get_exec_path(environ) if each[:1] == "/")
    return os.pathsep.join(dict.fromkeys(folders))


def programs_paths(
    names: Iterable[str], environ: Mapping[str, str], hidden: Iterable[str]
) -> Iterator[str]:
    """What must be readable to run these programs and those on PATH, and to use the network.

    A `hidden` folder is no installation, though it may have a `bin` and a `lib`.
    """
    found = [
        path
        for each in path_inside(environ).split(os.pathsep)
        for path in _with_its_libraries(Path(each))
    ]
    for name in (*names, *_INTERPRETERS):
        if program := programs.find(name, environ):
            found += _installation(program)
            if interpreter := _interpreter_of(program):
                found += _installation(interpreter)
    found += [Path(environ[name]) for name in _CERTIFICATES if environ.get(name)]
    found.append(Path(os.path.realpath("/etc/resolv.conf")))  # often a link into /run
    private = {Path(folder, name) for folder in existing(hidden) for name in ("", *_BESIDE_BIN)}
    shown = (path for path in dict.fromkeys(found) if path.is_absolute() and path not in private)
    return (str(path) for path in shown if os.path.exists(path))


def _installation(program: Path) -> Iterator[Path]:
    """The program, each link on the way to it, and the libraries that lie beside them."""
    for _ in range(_MAX_LINKS):
        program = program.parent.resolve() / program.name
        yield program
        yield from (path for path in _with_its_libraries(program.parent) if path != program.parent)
        if not program.is_symlink():
            return
        program = program.parent / program.readlink()


def _with_its_libraries(folder: Path) -> Iterator[Path]:
    yield folder
    yield from [each for each in (folder, *folder.parents) if each.name == "node_modules"][-1:]
    if folder.name == "shims":  # a version manager's, which lead to its installations
        yield folder.parent
    if folder.name == "bin":
        yield from (folder.parent / name for name in _BESIDE_BIN)


def _interpreter_of(program: Path) -> Path | None:
    with suppress(OSError), program.open("rb") as file:
        if (line := file.readline(512)).startswith(b"#!") and (words := line[2:].split()):
            return Path(os.fsdecode(words[0]))
    return None


def remove_tree(folder: Path) -> None:
    """Remove a folder that a lane has written, read-only ones in it too. No link is followed."""
    if not os.path.lexists(folder):
        return
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(folder)
