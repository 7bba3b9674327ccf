"""Notices a checkout that has lost its entry in `config.toml`, which is keyed by its path.

Without the entry it would manage the default repository from an empty state. So a note in its git
folder, which moves with it, says which entry it has and in which encoding paths were read.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fleetrules.formats.codec import wrong_version
from fleetrules_shim.adapters.config_file import ConfigFile
from fleetrules_shim.adapters.system import files
from fleetrules_shim.adapters.system.files import UnknownError
from fleetrules_shim.adapters.system.git import Git, own_git_dir

HOME_RECORD = "fleetrules-home.json"
_NOTE, _NOTE_VERSION = "fleetrules-entry.json", 1
_GIT_SECONDS = 30


class Note(NamedTuple):
    """`entry` is empty for a checkout that has none. `has_state` is true once a wake has run."""

    entry: str
    encoding: str
    has_state: bool = False


def read_note(checkout: Path) -> Note | None:
    if (folder := own_git_dir(checkout)) is None or not os.path.exists(path := folder / _NOTE):
        return None
    with suppress(ValueError, RecursionError):
        match json.loads(files.read_bytes(path)):
            case {"format_version": version} if version != _NOTE_VERSION:
                raise UnknownError(path, wrong_version(version, _NOTE_VERSION))
            case {"entry": str(entry), "encoding": str(encoding), "has_state": bool(has_state)}:
                return Note(entry, encoding, has_state)
    raise UnknownError(path, "is damaged; delete it, and the next wake writes it again")


def write_note(checkout: Path, file: ConfigFile, state: Path) -> None:
    note = Note(file.entry_of(checkout), sys.getfilesystemencoding(), holds_state(state))
    if (folder := own_git_dir(checkout)) and note != read_note(checkout):
        text = json.dumps({"format_version": _NOTE_VERSION, **note._asdict()}, indent=2)
        files.write_atomically(folder / _NOTE, f"{text}\n".encode())


def holds_state(folder: Path) -> bool:
    """Whether a wake has run there. One that is refused makes the folder too, for its log."""
    return os.path.exists(folder / "dispatched.tsv")


def moved_from(checkout: Path, file: ConfigFile) -> Path | None:
    """Where the checkout was, if its entry is still under that path and no checkout is there."""
    note = read_note(checkout)
    if note and note.entry in ("", file.entry_of(checkout)):
        return None
    if note is None and (file.lists(checkout) or not _was_installed(checkout)):
        return None
    vanished = [old for old in file.checkouts() if not os.path.exists(old / ".git")]
    if note:
        return next((old for old in vanished if old == Path(note.entry)), None)
    return _likeliest(checkout, file, vanished)


def _was_installed(checkout: Path) -> bool:
    """Earlier releases wrote no note, but did write this record. A new clone has neither."""
    return bool((folder := own_git_dir(checkout)) and os.path.exists(folder / HOME_RECORD))


def _likeliest(checkout: Path, file: ConfigFile, vanished: list[Path]) -> Path | None:
    """The latest of these entries whose repository is not known to differ from origin's."""
    if not vanished:
        return None
    from fleetrules.operator.first_day import repository_of  # no ordinary wake needs it

    address = Git(os.environ, _GIT_SECONDS).try_text(checkout, "config", "remote.origin.url")
    ours = repository_of(address or "").lower()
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


def refuse_a_lost_entry(checkout: Path, file: ConfigFile, *, knows_repository: bool) -> None:
    """A copy is another checkout. It is refused only if nothing names a repository for it."""
    remedy = f'run: fleetrules install "{checkout}"'
    if old := moved_from(checkout, file):
        why = f"this checkout's entry is still {old.as_posix()}, from where it was moved"
        raise UnknownError(file.path, f"{why}; to keep its settings and state, {remedy}")
    note = read_note(checkout)
    if note and note.entry and not (knows_repository or file.lists(checkout)):
        why = f"has no entry for this checkout, which is or was copied from {note.entry}"
        raise UnknownError(file.path, f"{why}; {remedy} --repo OWNER/NAME --board N")
