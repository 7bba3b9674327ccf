"""Copies an agent's output to its log as it comes, and keeps only its end in memory."""

import io
import threading
from collections import deque
from contextlib import suppress
from typing import IO, BinaryIO

from fleetrules_shim.adapters.system.secrets import Scrub

_PIECE = 1 << 16
_LONGEST_SECRET = 4096


class Pump(threading.Thread):
    """A daemon, because a stray grandchild can hold the pipe open for ever."""

    def __init__(self, source: IO[bytes], log: BinaryIO, scrub: Scrub, keep: int) -> None:
        super().__init__(daemon=True)
        assert isinstance(source, io.BufferedReader)
        self._source, self._log, self._scrub, self._keep = source, log, scrub, keep
        self._tail: deque[bytes] = deque()
        self._kept = 0
        self.start()

    def tail(self) -> str:
        return b"".join(self._tail.copy()).decode(errors="replace")

    def run(self) -> None:
        unwritten = b""
        while piece := self._source.read1(_PIECE):
            self._remember(piece)
            unwritten += piece
            # Whole lines where there are any, so that no secret is split between two writes.
            cut = unwritten.rfind(b"\n") + 1
            if not cut and len(unwritten) > _PIECE:
                cut = self._safe_cut(unwritten)
            self._write(unwritten[:cut])
            unwritten = unwritten[cut:]
        self._write(unwritten)

    def _safe_cut(self, line: bytes) -> int:
        """A place near the end of a long line that is inside no secret, even one yet unfinished."""
        last = len(line) - _LONGEST_SECRET
        for cut in range(last, last - _LONGEST_SECRET, -1):
            before, after = line[cut - _LONGEST_SECRET : cut], line[cut : cut + _LONGEST_SECRET]
            if self._clean(before) + self._clean(after) == self._clean(before + after):
                return cut
        return last

    def _clean(self, data: bytes) -> bytes:
        """Bytes that are not UTF-8 pass through as they are."""
        return self._scrub(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _remember(self, piece: bytes) -> None:
        self._tail.append(piece)
        self._kept += len(piece)
        while self._kept - len(self._tail[0]) >= self._keep:
            self._kept -= len(self._tail.popleft())

    def _write(self, data: bytes) -> None:
        # With a full disk we read on, or the agent would block.
        with suppress(OSError, ValueError):
            self._log.write(self._clean(data))
