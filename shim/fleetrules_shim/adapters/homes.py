"""Which home a checkout's default folders are in, so that every shell finds the same ones.

On Windows, Git Bash has a `$HOME`, which may be anywhere, and a console has none. So a wake notes
its home in the checkout's git folder, and without such a note the likely homes are searched.
"""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.model.trouble import Unknown
from fleetrules_shim.adapters.github import identity
from fleetrules_shim.adapters.system import files, gitdirs, paths

RECORD_VERSION = 1
REMEDY = "once no lane runs, rename the folder that the scheduled wakes do not use"
_RECORD = "fleetrules-home.json"
StateIn = Callable[[Path], Path]  # the state folder that a home would give


class Home(NamedTuple):
    """`temporary` holds the receipts. It is None in a note that no wake has written."""

    folder: Path
    temporary: Path | None = None


def choose(
    checkout: Path, environ: Mapping[str, str], state_in: StateIn, repository: str
) -> Result[Home, Unknown]:
    """The noted home or `$HOME` if wakes have run there, else another where they have."""
    record = _read(checkout)
    if not is_successful(record):
        return Failure(record.failure())
    noted = record.unwrap()
    if noted and not os.access(noted.folder, os.W_OK):  # gone, or another user's
        noted = None
    named = [noted.folder] if noted else []
    named += [paths.home(environ)] if environ.get("HOME") else []
    used = _used(named, state_in) or _used(_others(environ, state_in, repository), state_in)
    busy = [home for home in used if _has_attempts(state_in(home))]
    if len(busy) > 1:
        first, second = map(state_in, busy[:2])
        return Failure(Unknown(str(first), f"holds state, and so does {second}; {REMEDY}"))
    folder = next(iter(busy or used), noted.folder if noted else paths.home(environ))
    if noted and folder == noted.folder and noted.temporary and os.access(noted.temporary, os.W_OK):
        return Success(noted)
    return Success(Home(folder))


def rivals(
    state: Path, environ: Mapping[str, str], state_in: StateIn, repository: str
) -> list[Path]:
    """The state folders besides `state` that hold attempts on this repository."""
    found = map(state_in, _used(_others(environ, state_in, repository), state_in))
    return [other for other in found if _has_attempts(other) and not paths.same(other, state)]


def note(checkout: Path, home: Home) -> None:
    """Raises OSError. An exported copy has no git folder, and gets no note."""
    path = _record_path(checkout)
    if path and _read(checkout) != Success(home):
        record = {
            "format_version": RECORD_VERSION,
            "home": home.folder.as_posix(),
            "temporary": home.temporary and home.temporary.as_posix(),
        }
        files.write_atomically(path, f"{json.dumps(record, indent=2)}\n".encode())


def _record_path(checkout: Path) -> Path | None:
    common = gitdirs.common(checkout)
    return common and common / _RECORD


def _read(checkout: Path) -> Result[Home | None, Unknown]:
    path = _record_path(checkout)
    if path is None or not os.path.exists(path):
        return Success(None)
    data = files.read_bytes(path)
    if not is_successful(data):
        return Failure(data.failure())
    with suppress(ValueError, RecursionError):
        match json.loads(data.unwrap()):
            case {"format_version": version} if version != RECORD_VERSION:
                reason = f"has format_version {version}; upgrade fleetrules"
                return Failure(Unknown(str(path), reason))
            case {"home": str(folder), "temporary": str() | None as temporary}:
                return Success(Home(Path(folder), Path(temporary) if temporary else None))
    return Failure(Unknown(str(path), "is damaged; delete it, and the next wake writes it again"))


def _others(environ: Mapping[str, str], state_in: StateIn, repository: str) -> list[Path]:
    """The homes that Git Bash may have had, less those whose state is another fleet's."""

    def serves_another(state: Path) -> bool:
        with suppress(ValueError, RecursionError):
            match json.loads(files.read_bytes(state / "fleetrules.json").value_or(b"")):
                case {"repository": str(served)} if served.lower() not in ("", repository.lower()):
                    known = identity.load(state)  # after a rename, two names are one
                    return not (known.answers_to(served) and known.answers_to(repository))
        return False

    return [home for home in paths.homes(environ) if not serves_another(state_in(home))]


def _used(homes: Iterable[Path], state_in: StateIn) -> list[Path]:
    """One home for each state folder that a wake, ours or the script's, has run in."""
    found: list[Path] = []
    for home in homes:
        state = state_in(home)
        again = any(paths.same(state, state_in(earlier)) for earlier in found)
        if os.path.exists(state / "dispatched.tsv") and not again:
            found.append(home)
    return found


def _has_attempts(state: Path) -> bool:
    with suppress(OSError):
        return (state / "dispatched.tsv").stat().st_size > 0 or any((state / "attempts").iterdir())
    return False
