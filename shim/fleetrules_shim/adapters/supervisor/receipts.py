"""A lane's log and `.done` file, which the fleet's other tools read and write too."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.formats import receipts
from fleetrules.model.trouble import Unknown
from fleetrules_shim.adapters.system import files

_CHUNK = 1 << 18
LOG_LIMIT = 20_000_000


class Receipts:
    def __init__(self, folder: Path, lane: str) -> None:
        self.log, self.done = folder / f"{lane}.log", folder / f"{lane}.done"

    def is_terminal(self) -> Result[bool, Unknown]:
        done = files.read_bytes(self.done, 4096, optional=True)
        said = done.bind(lambda data: receipts.parse_done(data, str(self.done)))
        if not is_successful(said) or not said.unwrap():
            return said
        try:
            with self.log.open("rb") as log:
                return Success(receipts.has_exit_line(_backwards(log)))
        except FileNotFoundError:
            return Success(False)
        except OSError as error:
            return Failure(Unknown(str(self.log), error.strerror or str(error)))

    def log_size(self) -> int:
        try:
            return self.log.stat().st_size
        except OSError:
            return 0

    def reopen(self) -> None:
        """As the fleet's launcher does it: `.done` goes, and the log goes on."""
        self.log.parent.mkdir(parents=True, exist_ok=True)
        files.patiently(lambda: self.done.unlink(missing_ok=True))
        files.rotate(self.log, LOG_LIMIT)

    def write(self, word: str, exit_line: str) -> None:
        self.write_exit_line(exit_line)
        self.write_done(word)

    def write_exit_line(self, exit_line: str) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with _append_privately(self.log) as log:
            log.write(as_logged(exit_line))

    def write_done(self, word: str) -> None:
        files.write_atomically(self.done, f"{word}\n".encode())


class CappedLog:
    """A log that makes way at its limit: it holds the latest output, and the rest is in `.1`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        with suppress(OSError):  # each write tries again
            self._file = _append_privately(path)

    def write(self, data: bytes) -> None:
        if self._file is None or self._file.tell() > LOG_LIMIT:
            self.close()  # Windows renames no open file
            files.rotate(self._path, LOG_LIMIT)
            self._file = _append_privately(self._path)
        if self._file.tell() <= LOG_LIMIT:  # else a reader holds it, and this much is dropped
            self._file.write(data)

    def flush(self) -> None:
        if self._file:
            self._file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError):
                file.close()


def _append_privately(path: Path) -> BinaryIO:
    """A log holds whatever the agent has read. On Windows the user's folders keep others out."""
    with suppress(OSError):  # an earlier launcher's
        path.chmod(0o600)
    return files.patiently(
        lambda: open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))
    )


def as_logged(exit_line: str) -> bytes:
    """With a line end before it, since the agent's last line may lack one."""
    return f"\n{exit_line}\n".encode()


def _backwards(file: BinaryIO) -> Iterator[bytes]:
    end = file.seek(0, os.SEEK_END)
    while end > 0:
        start = file.seek(max(0, end - _CHUNK))
        yield file.read(end - start)
        end = start
