"""Notices a checkout that has lost its entry in `config.toml`, which is keyed by its path.

Without the entry it would manage the default repository from an empty state. So a note in its git
folder, which moves with it, says which entry it has and in which encoding paths were read.
"""

import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple

from fleetrules.formats.codec import wrong_version
from fleetrules.rules.settings import TABLE
from fleetrules_shim.adapters.state.store import FolderStore
from fleetrules_shim.checkout.config_file import ConfigFile
from fleetrules_shim.system import files
from fleetrules_shim.system.files import UnknownError
from fleetrules_shim.system.git import Git, own_git_dir

HOME_RECORD, DEFAULT_STATE = "fleetrules-home.json", ".edda-fleet-manager"
_NOTE, _NOTE_VERSION = "fleetrules-entry.json", 1
_GIT_SECONDS = 30


class Note(NamedTuple):
    """`entry` is empty for a checkout that has none. `has_state` is true once a wake has run."""

    entry: str
    encoding: str
    has_state: bool = False


def read_record(path: Path, version: int, **kinds: type | UnionType) -> dict[str, Any] | None:
    """The fields of a note in a git folder, if it is there. The codec would slow every wake."""
    if not os.path.exists(path):
        return None
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(files.read_bytes(path)), dict):
            if (written := found.get("format_version", version)) != version:
                raise UnknownError(path, wrong_version(written, version))
            if all(name in found and isinstance(found[name], kinds[name]) for name in kinds):
                return {name: found[name] for name in kinds}
    raise UnknownError(path, "is damaged; delete it, and the next wake writes it again")


def write_record(path: Path, version: int, fields: Mapping[str, object]) -> None:
    text = json.dumps({"format_version": version, **fields}, indent=2)
    files.write_atomically(path, f"{text}\n".encode())


def read_note(checkout: Path) -> Note | None:
    folder = own_git_dir(checkout)
    found = folder and read_record(folder / _NOTE, _NOTE_VERSION, **Note.__annotations__)
    return Note(**found) if found else None


def write_note(checkout: Path, file: ConfigFile, state: Path, *, may_forget: bool) -> None:
    """Only `install` may forget an entry: a wake may just have been given another `config.toml`."""
    note = Note(file.entry_of(checkout), sys.getfilesystemencoding(), holds_state(state))
    folder, before = own_git_dir(checkout), read_note(checkout)
    if folder and note != before and (note.entry or may_forget or not before):
        write_record(folder / _NOTE, _NOTE_VERSION, note._asdict())


def holds_state(folder: Path) -> bool:
    """Whether a wake has run there. One that is refused makes the folder too, for its log."""
    return os.path.exists(folder / "dispatched.tsv")


def moved_from(checkout: Path, file: ConfigFile, environ: Mapping[str, str]) -> Path | None:
    """Where the checkout was, if its entry is still under that path. None for a copy."""
    if (note := read_note(checkout)) is None:
        return None if file.lists(checkout) else _likeliest(checkout, file, environ)
    if note.entry in ("", file.entry_of(checkout)) or Path(note.entry) not in file.checkouts():
        return None
    original = files.or_default(note, lambda: read_note(Path(note.entry)))
    return None if original else Path(note.entry)


def _likeliest(checkout: Path, file: ConfigFile, environ: Mapping[str, str]) -> Path | None:
    """The latest entry that could belong to a checkout of an earlier release, which wrote no note.

    Such a checkout has the record of its home, which a new clone lacks.
    """
    vanished = [old for old in file.checkouts() if not os.path.exists(old / ".git")]
    if not (vanished and (folder := own_git_dir(checkout)) and (folder / HOME_RECORD).exists()):
        return None
    from fleetrules.operator.first_day import repository_of  # no ordinary wake needs it

    address = Git(environ, _GIT_SECONDS).try_text(checkout, "config", "remote.origin.url")
    ours = (environ.get(TABLE["repo"].variable) or repository_of(address or "")).lower()
    for state in filter(holds_state, (home / DEFAULT_STATE for home in files.homes(environ))):
        if FolderStore(state).repository().lower() in ("", ours):
            return None  # it has been working without an entry
    for old in reversed(vanished):
        saved = (each.value.lower() for each in file.own_settings(old) if each.name == "repo")
        if not ours or next(saved, ours) == ours:
            return old
    return None


def refuse_another_locale(checkout: Path, file: ConfigFile) -> None:
    """In another encoding, a path with `é` in the entry names another folder."""
    note, encoding = read_note(checkout), sys.getfilesystemencoding()
    if not (note and note.entry) or note.encoding == encoding:
        return
    values = (each.value for each in file.own_settings(Path(note.entry)))
    if not "".join((note.entry, *values)).isascii():
        raise UnknownError(
            file.path,
            f"the entry {note.entry} was saved with paths in {note.encoding}, and this locale reads"
            f" them as {encoding}; set LC_ALL to a locale with {note.encoding}",
        )


def refuse_a_lost_entry(
    checkout: Path, file: ConfigFile, environ: Mapping[str, str], *, knows_repository: bool
) -> None:
    """A copy is another checkout. It is refused only if nothing names a repository for it."""
    remedy = f'run: fleetrules install "{checkout}"'
    if old := moved_from(checkout, file, environ):
        why = f"this checkout's entry is still {old.as_posix()}, from where it was moved"
        raise UnknownError(file.path, f"{why}; to keep its settings and state, {remedy}")
    note = read_note(checkout)
    if note and note.entry and not (knows_repository or file.lists(checkout)):
        why = f"has no entry for this checkout, which is or was copied from {note.entry}"
        raise UnknownError(file.path, f"{why}; {remedy} --repo OWNER/NAME --board N")
