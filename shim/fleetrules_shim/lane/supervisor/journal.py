"""Follows the journals that an agent's program keeps of its turn, and hands the meter their lines.

A journal that is absent or cannot be read is passed over, and the meter notes that it saw none.
"""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO

from fleetrules.agents.meter import Meter

_LONGEST_LINE = 1 << 20  # a longer one holds some tool's output, and is read in useless pieces
_BYTES_AT_ONCE = 64 << 20  # then the turn's limits are looked at again
_SEARCH_SECONDS = 0.2
_REST_AFTER_SEARCH = 10  # times as long as it took, since a user may keep thousands of sessions
# The lane can write to these folders. A link would lead us elsewhere, and a FIFO would block us.
_CAREFULLY = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class Journals:
    """This turn's journals. Make it before the agent starts, so that it ignores earlier turns."""

    def __init__(self, folder: Path, pattern: str, meter: Meter) -> None:
        """With an empty `pattern` there are none."""
        self._top, self._pattern, self._meter = folder.as_posix(), pattern, meter
        self._known = set(self._list())
        self._ours: list[_Tail] = []
        self._next_search = 0.0
        # An agent appends to the journal of a session that it knows.
        for path in [path for path in self._known if meter.session and meter.session in path]:
            with suppress(OSError):
                self._examine(path, Path(path).stat())
        meter.is_resumed = bool(self._ours)

    @property
    def size(self) -> int:
        return sum(tail.size for tail in self._ours)

    def read_on(self, *, last_time: bool = False) -> None:
        """Find any new journal, such as a subagent's, and read what each has gained."""
        began = time.monotonic()
        if self._meter.session and (last_time or began >= self._next_search):
            for path in sorted(path for path in self._list() if path not in self._known):
                with suppress(OSError):
                    self._examine(path)
            took = time.monotonic() - began
            self._next_search = began + max(_SEARCH_SECONDS, took * _REST_AFTER_SEARCH)
        for tail in self._ours:
            with suppress(OSError):
                tail.read_on(last_time=last_time)

    def _list(self) -> Iterator[str]:
        walk = os.walk(self._top) if self._pattern else ()
        paths = (f"{folder.replace(os.sep, '/')}/{name}" for folder, _, all in walk for name in all)
        return (path for path in paths if fnmatchcase(path[len(self._top) + 1 :], self._pattern))

    def _examine(self, path: str, earlier: os.stat_result | None = None) -> None:
        with _open(path) as file:
            first_line = file.readline(_LONGEST_LINE)
        if self._meter.owns_journal(path, first_line.decode(errors="replace")):
            self._ours.append(_Tail(path, self._meter.read_journal, earlier))
        elif not first_line.endswith(b"\n"):
            return  # it is still being written
        self._known.add(path)


class _Tail:
    """One growing file. It is closed in between, since Windows cannot replace one that is open."""

    def __init__(
        self, path: str, read: Callable[[str], None], earlier: os.stat_result | None
    ) -> None:
        """It starts where the file ended `earlier`."""
        self._path, self._read, self.size = path, read, 0
        self._offset, self._identity = (earlier.st_size, earlier.st_ino) if earlier else (0, 0)

    def read_on(self, *, last_time: bool) -> None:
        with _open(self._path) as file:
            status = os.fstat(file.fileno())
            if status.st_ino != self._identity or status.st_size < self._offset:
                # It was written anew. The meter knows the requests that it has seen by their ids.
                self._identity, self._offset = status.st_ino, 0
            enough = file.seek(self._offset) + _BYTES_AT_ONCE
            while self._offset < enough and (line := file.readline(_LONGEST_LINE)):
                if not (line.endswith(b"\n") or len(line) == _LONGEST_LINE or last_time):
                    break  # unfinished; it stays on disk, so that many journals take no memory
                self._offset += len(line)
                self.size += len(line)
                self._read(line.decode(errors="replace"))


def _open(path: str) -> BinaryIO:
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | _CAREFULLY))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(f"{path} is no file")
    return file
