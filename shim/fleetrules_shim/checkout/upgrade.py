"""The first entry of a checkout, from what the script or an earlier release left of it."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from fleetrules_shim.checkout import defaults
from fleetrules_shim.checkout.config_file import ConfigFile
from fleetrules_shim.checkout.entry import Entry, read_record
from fleetrules_shim.system import files
from fleetrules_shim.system.files import UnknownError
from fleetrules_shim.system.git import common_git_dir, own_git_dir

ENTRY_NOTE, _HOME_NOTE = "fleetrules-entry.json", "fleetrules-home.json"  # of version 0.1.0
SCRIPTS_STATE = ".edda-fleet-manager"  # in the home
TWO_STATES_REMEDY = "once no lane runs, rename the folder that the scheduled wakes do not use"
StateIn = Callable[[Path], Path]  # the state folder that a home would give


def first_entry(checkout: Path, file: ConfigFile) -> Entry:
    entry = Entry(new_id(), checkout.as_posix(), sys.getfilesystemencoding())
    folder = own_git_dir(checkout)
    note = folder and read_record(folder / ENTRY_NOTE, entry=str, encoding=str, has_state=bool)
    if note and note["entry"]:
        entry = entry._replace(path=note["entry"], encoding=note["encoding"], listed=True)
        home, temporary = _noted_folders(checkout) if note["has_state"] else ("", "")
        return entry._replace(home=home, temporary=temporary)
    # Before that note, only the home's showed that a checkout had run, and is no new clone.
    if not note and folder and (folder / _HOME_NOTE).exists() and not file.lists(checkout):
        has_run_unlisted = holds_state(Path(_noted_folders(checkout)[0], SCRIPTS_STATE))
        for old in () if has_run_unlisted else _vanished_clones(checkout, file):
            entry = entry._replace(path=old.as_posix(), listed=True)
    return entry


def _vanished_clones(checkout: Path, file: ConfigFile) -> Iterator[Path]:
    """The listed checkouts that are gone, unless they were of another repository than this one."""
    for old in file.checkouts():
        if not os.path.exists(old / ".git"):
            ours = defaults.origins_repository(checkout, os.environ)
            theirs = [each.value.lower() for each in file.own_settings(old) if each.name == "repo"]
            if not ours or theirs in ([], [ours]):
                yield old


def new_id() -> str:
    return os.urandom(4).hex()


def find_folders(checkout: Path, environ: Mapping[str, str], state_in: StateIn) -> tuple[Path, str]:
    """The home in which earlier wakes kept their attempts, and their temporary folder if known.

    On Windows, Git Bash has a `$HOME`, which may be anywhere, and a console has none.
    """
    noted, temporary = _noted_folders(checkout)
    known = [Path(noted)] if os.path.isdir(noted) else []
    first = [*known, *([files.home(environ)] if environ.get("HOME") else [])]
    used = homes_with_attempts(first, state_in) or homes_with_attempts(
        files.homes(environ), state_in
    )
    if len(used) > 1:
        one, other = map(state_in, used[:2])
        raise UnknownError(one, f"holds state, and so does {other}; {TWO_STATES_REMEDY}")
    home = [*used, files.home(environ)][0]
    return home, temporary if home in known else ""


def homes_with_attempts(homes: list[Path], state_in: StateIn) -> list[Path]:
    """One of these homes for each state folder that holds attempts, ours or the script's."""
    busy = (home for home in reversed(homes) if has_attempts(state_in(home)))
    return sorted({state_in(home).resolve(): home for home in busy}.values(), key=homes.index)


def holds_state(folder: Path) -> bool:
    """Whether a wake has run there. One that is refused makes the folder too, for its log."""
    return os.path.exists(folder / "dispatched.tsv")


def has_attempts(state: Path) -> bool:
    with suppress(OSError):
        return (state / "dispatched.tsv").stat().st_size > 0 or any((state / "attempts").iterdir())
    return False


def _noted_folders(checkout: Path) -> tuple[str, str]:
    folder = common_git_dir(checkout)
    note = folder and read_record(folder / _HOME_NOTE, home=str, temporary=str | None)
    return (note["home"], note["temporary"] or "") if note else ("", "")
