"""Where programs are installed: what a sandbox must show for them to run, and no more."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from fleetrules.agents.confinement import sandbox
from fleetrules_shim.system import programs

# What a program in `bin` may need of its installation. Not `share`: `~/.local/share` holds logins.
_BESIDE_BIN = ("lib", "lib64", "libexec", "pyvenv.cfg")
_OF_HOMEBREW = ("Cellar", "Caskroom", "opt", "etc", "share")  # its packages need each other
# Programs that others on PATH run on, and that are often links to an installation elsewhere.
_INTERPRETERS = ("sh", "bash", "node", "python", "python3")
# Only these exact names: a variable like them may name a private key.
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)
_MAX_LINKS = 16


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
    for program in filter(
        None, (programs.find(name, environ) for name in (*names, *_INTERPRETERS))
    ):
        found += _installation(program)
        for interpreter in _interpreters_of(program):
            found += _installation(interpreter)
    found += [Path(environ[name]) for name in _CERTIFICATES if environ.get(name)]
    found.append(Path(os.path.realpath("/etc/resolv.conf")))  # often a link into /run
    private = {Path(folder, name) for folder in existing(hidden) for name in ("", *_BESIDE_BIN)}
    shown = (path for path in dict.fromkeys(found) if path.is_absolute() and path not in private)
    return (str(path) for path in shown if os.path.exists(path))


def linked_programs(environ: Mapping[str, str], hidden: Iterable[str]) -> Iterator[str]:
    """The links on PATH to programs installed elsewhere, as by pipx, but in no `hidden` folder."""
    elsewhere = tuple(f"{folder}/" for folder in (*sandbox.SYSTEM, *existing(hidden)))
    for folder in path_inside(environ).split(os.pathsep):
        with suppress(OSError), os.scandir(folder) as entries:
            links = (entry.path for entry in entries if entry.is_symlink())
            leading_out = (
                link for link in links if not os.path.realpath(link).startswith(elsewhere)
            )
            yield from (p for p in leading_out if os.path.isfile(p) and os.access(p, os.X_OK))


def _installation(program: Path) -> Iterator[Path]:
    """The program, each link on the way to it, and the libraries that lie beside them."""
    is_behind_a_link = False
    for _ in range(_MAX_LINKS):
        real = program.parent.resolve() / program.name
        # A link may lead through another, such as `current`, so it must also work as it is written.
        for each in (real, *([Path(os.path.normpath(program))] if is_behind_a_link else [])):
            yield each
            yield from (path for path in _with_its_libraries(each.parent) if path != each.parent)
            # A folder that is named after a version holds one package, and nothing of the user's.
            versions = (p for p in each.parents[:2] if re.match(r"v?\d+\.\d", p.resolve().name))
            yield from (folder for folder in versions if not (folder / ".git").exists())
        if not real.is_symlink():
            return
        program, is_behind_a_link = real.parent / real.readlink(), True


def _with_its_libraries(folder: Path) -> Iterator[Path]:
    yield folder
    yield from [each for each in (folder, *folder.parents) if each.name == "node_modules"][-1:]
    if folder.name == "shims":  # a version manager's, which lead to its installations
        yield folder.parent
    if folder.name == "bin":
        yield from (folder.parent / name for name in _BESIDE_BIN)
        if (folder.parent / "Cellar").is_dir():
            yield from (folder.parent / name for name in _OF_HOMEBREW)


def _interpreters_of(program: Path) -> Iterator[Path]:
    with suppress(OSError), program.open("rb") as file:
        if (line := file.readline(512)).startswith(b"#!") and (words := line[2:].split()):
            yield Path(os.fsdecode(words[0]))
    if ((folder := program.resolve().parent).parent / "pyvenv.cfg").exists():
        yield folder / "python"  # where its path is long, the first line names only a shell
