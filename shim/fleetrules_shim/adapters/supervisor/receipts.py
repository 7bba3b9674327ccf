"""A lane's log and `.done` file, which the fleet's other tools read and write too."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.formats import receipts
from fleetrules.model.trouble import Unknown
from fleetrules_shim.adapters.system import files

_CHUNK = 1 << 18
_ROTATE_AT = 20_000_000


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
        files.rotate(self.log, _ROTATE_AT)

    def write(self, word: str, exit_line: str) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with files.patiently(lambda: self.log.open("ab")) as log:
            log.write(as_logged(exit_line))
        files.write_atomically(self.done, f"{word}\n".encode())


def as_logged(exit_line: str) -> bytes:
    """With a line end before it, since the agent's last line may lack one."""
    return f"\n{exit_line}\n".encode()


def _backwards(file: BinaryIO) -> Iterator[bytes]:
    end = file.seek(0, os.SEEK_END)
    while end > 0:
        start = file.seek(max(0, end - _CHUNK))
        yield file.read(end - start)
        end = start
