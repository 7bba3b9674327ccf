"""Reading files as people save them, and writing them so that a kill leaves old or new."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.formats import codec
from fleetrules.formats.text import BOM, decode, encoding_of, line_end_of
from fleetrules.model.trouble import Unknown
from fleetrules_shim.adapters.system.paths import WINDOWS

MAX_BYTES = 16_000_000
Value = TypeVar("Value")


def describe(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def read_bytes(
    path: Path, limit: int = MAX_BYTES, *, optional: bool = False
) -> Result[bytes, Unknown]:
    """An `optional` file that does not exist is empty."""

    def read() -> bytes | None:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                return None
            return file.read(limit + 1)

    try:
        data = patiently(read)
    except OSError as error:
        if optional and isinstance(error, FileNotFoundError | NotADirectoryError):
            return Success(b"")
        return Failure(Unknown(str(path), error.strerror or str(error)))
    if data is None or len(data) > limit:
        return Failure(Unknown(str(path), f"larger than the limit of {limit:,} bytes"))
    return Success(data)


def read_text(
    path: Path, limit: int = MAX_BYTES, *, optional: bool = False
) -> Result[str, Unknown]:
    return read_bytes(path, limit, optional=optional).bind(lambda data: decode(data, str(path)))


def read_json(kind: type[Value], path: Path) -> Result[Value, Unknown]:
    return read_text(path).bind(lambda text: codec.from_json(kind, text, str(path)))


def write_json(path: Path, value: object) -> None:
    write_atomically(path, f"{codec.to_json(value)}\n".encode())


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """`durable` also survives a power cut, at the price of waiting for the disk."""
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
        patiently(lambda: partial.replace(path))
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from error


def add_lines(path: Path, lines: list[str]) -> None:
    """Add to a small file, in the encoding and with the line ends that it has."""
    data = patiently(path.read_bytes) if path.exists() else b""
    text = decode(data, str(path))
    if not is_successful(text):
        raise OSError(str(text.failure()))
    old = text.unwrap().removeprefix(BOM)
    end = line_end_of(old)
    unfinished = old and not old.endswith(("\n", "\r"))
    addition = (end if unfinished else "") + "".join(line + end for line in lines)
    write_atomically(path, data + addition.encode(encoding_of(data), "replace"))


def rotate(path: Path, limit: int) -> None:
    """Keep one earlier log. One that Windows will not let go of is rotated another time."""
    with suppress(OSError):
        if path.stat().st_size > limit:
            path.replace(path.with_name(path.name + ".1"))


def patiently(operation: Callable[[], Value]) -> Value:
    """Windows refuses to replace a file, or to open it, while another process is at it."""
    for _ in range(40 if WINDOWS else 0):
        with suppress(PermissionError):
            return operation()
        time.sleep(0.05)
    return operation()
