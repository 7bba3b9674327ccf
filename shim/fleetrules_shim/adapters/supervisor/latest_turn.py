"""Reads the latest turn out of a lane's log, which holds the earlier ones too."""

import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from fleetrules_shim.adapters.supervisor.receipts import LOG_LIMIT, Receipts
from fleetrules_shim.adapters.system import files

_MOST = LOG_LIMIT + 1_000_000  # of one file: other launchers let a log grow without end
_POLL_SECONDS = 0.25
# The script's PowerShell may have written UTF-16.
_EXIT_LINE = re.compile(rb"(?m)^\0?=\0?=\0?=\0? \0?E\0?X\0?I\0?T.*\n?\0?")


def read(receipts: Receipts, may_grow: Callable[[], bool]) -> Iterator[bytes]:
    """The turn so far, then what is added for as long as it `may_grow` and has no receipt."""
    earlier = receipts.log.with_name(f"{receipts.log.name}.1")
    ended = receipts.done.exists()
    data, offset, identity = _read_on(receipts.log, 0)
    data = _read_on(earlier, 0)[0] + data
    starts = [0, *(found.end() for found in _EXIT_LINE.finditer(data))]
    # With a receipt, the last EXIT line is this turn's own.
    yield data[starts[-2] if ended and len(starts) > 1 else starts[-1] :]

    while not ended:
        ended = receipts.done.exists() or not may_grow()
        time.sleep(0 if ended else _POLL_SECONDS)
        data, end, now = _read_on(receipts.log, offset)
        if identity is not None and now != identity:  # it reached its limit, and was moved aside
            yield _read_on(earlier, offset)[0]
            data, end, now = _read_on(receipts.log, 0)
        offset, identity = end, now
        yield data


def _read_on(path: Path, offset: int) -> tuple[bytes, int, int | None]:
    """The bytes, where they end, and which file it was. Windows cannot move a file that is open."""
    try:
        with files.patiently(lambda: path.open("rb")) as file:
            status = os.fstat(file.fileno())
            file.seek(max(offset, status.st_size - _MOST))
            return file.read(_MOST), file.tell(), status.st_ino
    except FileNotFoundError:
        return b"", 0, None
