"""Follows the journals that an agent's program keeps of its turn, and hands the meter their lines.

A journal that is absent or cannot be read is passed over, and the meter notes that it saw none.
"""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from fleetrules.agents.meter import Meter
from fleetrules.agents.reader import Preset
from fleetrules_shim.adapters.supervisor.output import Lines
from fleetrules_shim.adapters.system.files import or_default

_PIECE = 1 << 20
_PIECES_AT_ONCE = 64  # then the turn's limits are looked at again
_SEARCH_SECONDS = 0.2
_REST_AFTER_SEARCH = 10  # times as long as it took, since a user may keep thousands of sessions


class Journals:
    """This turn's journals. Make it before the agent starts, so that it ignores earlier ones."""

    def __init__(
        self, preset: Preset | None, environ: Mapping[str, str], cwd: str, meter: Meter
    ) -> None:
        self._pattern, self._meter = preset.journal if preset else "", meter
        self._folder = Path(cwd, Path(preset.folder.path(environ) if preset else "").expanduser())
        self._known = self._list()
        self._ours: list[_Tail] = []
        self._next_search = 0.0

    @property
    def size(self) -> int:
        return sum(tail.size for tail in self._ours)

    def read_on(self, *, last_time: bool = False) -> None:
        """Find any new journal, such as a subagent's, and read what each has gained."""
        began = time.monotonic()
        if self._meter.knows_session and (last_time or began >= self._next_search):
            for path in sorted(self._list() - self._known):
                with suppress(OSError):
                    self._examine(path)
            took = time.monotonic() - began
            self._next_search = began + max(_SEARCH_SECONDS, took * _REST_AFTER_SEARCH)
        for tail in self._ours:
            with suppress(OSError):
                tail.read_on(last_time=last_time)

    def _list(self) -> set[Path]:
        if not self._pattern:
            return set()
        return or_default(set[Path](), lambda: set(self._folder.glob(self._pattern)))

    def _examine(self, path: Path) -> None:
        if not path.is_file():
            return
        with path.open("rb") as file:
            first_line = file.readline(_PIECE)
        if self._meter.owns_journal(path.as_posix(), first_line.decode(errors="replace")):
            self._ours.append(_Tail(path, self._meter.read_journal))
        elif not first_line.endswith(b"\n"):
            return  # it is still being written
        self._known.add(path)


class _Tail:
    """One growing file. It is closed in between, since Windows cannot replace one that is open."""

    def __init__(self, path: Path, read: Callable[[str], None]) -> None:
        self._path, self._read, self._lines = path, read, Lines()
        self._offset = self._identity = self.size = 0

    def read_on(self, *, last_time: bool) -> None:
        with self._path.open("rb") as file:
            status = os.fstat(file.fileno())
            if status.st_ino != self._identity or status.st_size < self._offset:
                # It was written anew. The meter knows the requests that it has seen by their ids.
                self._identity, self._offset, self._lines = status.st_ino, 0, Lines()
            file.seek(self._offset)
            for _ in range(_PIECES_AT_ONCE):
                if not (piece := file.read(_PIECE)):
                    break
                self._offset += len(piece)
                self.size += len(piece)
                for line in self._lines.take(piece):
                    self._read(line)
        for line in self._lines.rest() if last_time else ():
            self._read(line)
