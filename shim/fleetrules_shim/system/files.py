"""Paths and files: read as people save them, written so that a kill leaves old or new."""

import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from returns.pipeline import is_successful
from returns.result import Result, safe

from fleetrules.formats.text import BOM, decode, encoding_of, line_end_of
from fleetrules.model.trouble import FailureKind, Unknown
from fleetrules.stored import codec

WINDOWS = sys.platform == "win32"
# A scheduled task runs pythonw. What we start, the guard's gh too, needs streams.
PYTHON = re.sub(r"(?i)pythonw\.exe$", "python.exe", sys.executable)
_MAX_BYTES = 16_000_000

Value = TypeVar("Value")
Arguments = ParamSpec("Arguments")
Default = TypeVar("Default")
Why = TypeVar("Why")
Error = TypeVar("Error", bound=Exception)


# Reading and writing


def read_bytes(path: Path, limit: int = _MAX_BYTES, *, optional: bool = False) -> bytes:
    """A file's bytes. Raises UnknownError, but an `optional` file that is missing is empty."""

    def read() -> bytes | None:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                return None
            return file.read(limit + 1)

    try:
        data = retry_while_in_use(read)
    except OSError as error:
        if optional and isinstance(error, FileNotFoundError | NotADirectoryError):
            return b""
        raise UnknownError(path, error.strerror or str(error)) from error
    if data is None or len(data) > limit:
        raise UnknownError(path, f"larger than the limit of {limit:,} bytes")
    return data


def read_text(path: Path, limit: int = _MAX_BYTES, *, optional: bool = False) -> str:
    return or_raise(decode(read_bytes(path, limit, optional=optional), str(path)))


def read_json(kind: type[Value], path: Path) -> Value:
    return or_raise(codec.from_json(kind, read_text(path), str(path)))


def text_or_empty(path: Path) -> str:
    """For a file that is only a hint: empty if it is missing or cannot be read."""
    return or_default("", lambda: read_text(path))


def write_json(path: Path, value: object) -> None:
    write_atomically(path, f"{codec.to_json(value)}\n".encode())


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace a file so that a kill leaves the old or the new one.

    With `durable` that also holds after a power cut, at the price of waiting for the disk.
    """
    path = path.resolve()  # keep a symbolic link, and replace what it points at
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if not WINDOWS:  # where a read-only leftover could be neither removed nor written again
            with suppress(OSError):
                shutil.copymode(path, partial)
        retry_while_in_use(lambda: partial.replace(path))
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from error


def add_lines(path: Path, lines: list[str]) -> None:
    """Add to a small file, in the encoding and with the line ends that it has."""
    data = retry_while_in_use(path.read_bytes) if path.exists() else b""
    old = or_raise(decode(data, str(path))).removeprefix(BOM)
    end = line_end_of(old)
    unfinished = old and not old.endswith(("\n", "\r"))
    addition = (end if unfinished else "") + "".join(line + end for line in lines)
    write_atomically(path, data + addition.encode(encoding_of(data), "replace"))


def rotate(path: Path, limit: int) -> None:
    """Rename a log that is over the limit to `.1`. If Windows refuses, a later call does it."""
    with suppress(OSError):
        if path.stat().st_size > limit:
            path.replace(path.with_name(path.name + ".1"))


def retry_while_in_use(operation: Callable[[], Value]) -> Value:
    """Retry for two seconds on Windows, which denies access to a file that is in use."""
    for _ in range(40 if WINDOWS else 0):
        with suppress(PermissionError):
            return operation()
        time.sleep(0.05)
    return operation()


# Paths


def native_path(text: str, environ: Mapping[str, str], *, windows: bool = WINDOWS) -> str:
    """A Git Bash path as Windows writes it. Git Bash converts arguments, but not file contents."""
    if not windows:
        return text
    if drive := re.match(r"(?:/cygdrive)?/([a-zA-Z])(?:/|$)", text):
        return f"{drive[1].upper()}:/{text[drive.end() :]}"
    if re.match(r"/tmp(/|$)", text) and (temp := environ.get("TEMP") or environ.get("TMP")):
        return temp + text.removeprefix("/tmp")
    return text


def home(environ: Mapping[str, str]) -> Path:
    """The user's home. `$HOME` comes first even on Windows, as it did for the script."""
    named = environ.get("HOME") or environ.get("USERPROFILE")
    return Path(native_path(named, environ)) if named else Path.home()


def homes(environ: Mapping[str, str]) -> list[Path]:
    """What Git Bash may take for `$HOME`, in the order in which it tries them."""
    drive, rest = environ.get("HOMEDRIVE"), environ.get("HOMEPATH")
    named = (environ.get("HOME"), drive and rest and drive + rest, environ.get("USERPROFILE"))
    return [Path(native_path(name, environ)) for name in named if name]


def same_path(one: Path, other: Path) -> bool:
    """Whether both exist and are one, however they are spelled."""
    with suppress(OSError, ValueError):  # the latter if this locale cannot encode one
        return one.samefile(other)
    return False


def why_not_ours(folder: Path) -> str:
    """Says so if another account owns or shares the folder, and could read and forge our files."""
    if sys.platform == "win32" or not os.path.isdir(folder):
        return ""
    us, found = os.geteuid(), folder.stat()
    if found.st_uid != us or folder.lstat().st_uid not in (us, 0):  # or a link to one of ours
        return "belongs to another account; name another folder, or run fleetrules init"
    is_shared = found.st_mode & stat.S_ISVTX  # such as /tmp itself
    return "is shared by all accounts; name a folder inside it" if is_shared else ""


def refuse_anothers(folder: Path) -> None:
    if why := why_not_ours(folder):
        raise UnknownError(folder, why)


def make_private(folder: Path) -> None:
    """Make the folder if it is missing, and close it to other accounts."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    refuse_anothers(folder)
    if not WINDOWS and (mode := folder.stat().st_mode) & 0o077:
        with suppress(OSError):  # a Windows share has no modes
            folder.chmod(mode & 0o700)


def require_utf8(text: object) -> None:
    """Refuse a path that our text files could only hold as another one."""
    if any("\ud800" <= character <= "\udfff" for character in str(text)):
        raise UnknownError(ascii(str(text))[1:-1], "this path is not UTF-8; rename it")


def temporary_folder(environ: Mapping[str, str]) -> Path:
    return Path(native_path(environ.get("TMPDIR") or "/tmp", environ))


# Failures. Inside an adapter they are raised, and at its port they become a `Result`.


class UnknownError(OSError):
    """A failure that knows its place, so that a wake can report it as an `Unknown`."""

    def __init__(self, place: object, reason: str, kind: FailureKind = "mistake") -> None:
        self.unknown = Unknown(str(place), reason, kind=kind)
        super().__init__(str(self.unknown))


def error_at(place: object, error: OSError) -> UnknownError:
    """Any failure, as one at `place`. A lost connection or a timeout is an outage."""
    if isinstance(error, UnknownError):
        return UnknownError(place, str(error), error.unknown.kind)
    is_outage = isinstance(error, ConnectionError | TimeoutError)
    return UnknownError(place, describe(error), "outage" if is_outage else "fault")


@contextmanager
def failing_at(place: object) -> Iterator[None]:
    """Raise any OSError of the block again, as an UnknownError at `place`."""
    try:
        yield
    except OSError as error:
        raise error_at(place, error) from error


@contextmanager
def collecting(unknowns: list[Unknown]) -> Iterator[None]:
    """Add an UnknownError of the block to `unknowns`, and go on after the block."""
    try:
        yield
    except UnknownError as error:
        unknowns.append(error.unknown)


def or_raise(result: Result[Value, Unknown | str]) -> Value:
    """The value in one of the library's results. Its failure is raised."""
    if is_successful(result):
        return result.unwrap()
    why = result.failure()
    raise OSError(why) if isinstance(why, str) else UnknownError(why.place, why.reason, why.kind)


def or_default(default: Default, work: Callable[[], Value]) -> Value | Default:
    """What `work` returns, or `default` if it raises an OSError."""
    try:
        return work()
    except OSError:
        return default


def once(work: Callable[[], Value]) -> Callable[[], Value]:
    """Like `functools.cache`, but an OSError is remembered too, and raised at each call."""

    @cache
    def outcome() -> Value | OSError:
        try:
            return work()
        except OSError as error:
            return error

    def repeat() -> Value:
        if isinstance(found := outcome(), OSError):
            raise found
        return found

    return repeat


def describe(error: OSError) -> str:
    """An OSError as one line, with its file if it has one."""
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def as_result(
    kind: type[Error], why: Callable[[Error], Why]
) -> Callable[[Callable[Arguments, Value]], Callable[Arguments, Result[Value, Why]]]:
    """A decorator for a port's method: return a `Result`, in which `why` makes the failure."""

    def decorate(work: Callable[Arguments, Value]) -> Callable[Arguments, Result[Value, Why]]:
        attempt = safe((kind,))(work)
        return wraps(work)(lambda *arguments, **named: attempt(*arguments, **named).alt(why))

    return decorate


fallible = as_result(OSError, describe)
