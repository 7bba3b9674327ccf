"""The output of a turn's programs: to the log without secrets, and line by line to a reader.

Threads only carry bytes from the pipes. Everything else happens in the thread that calls `pass_on`.
"""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, Queue
from typing import IO, Protocol

from fleetrules.formats.key_shapes import PRIVATE_KEY_HEADING
from fleetrules.formats.text import Scrub

LONGEST_LINE = 4_000_000
# One emoji makes every character of a string take four bytes. A huge line is read for its figures.
_LONGEST_WIDE_LINE = LONGEST_LINE // 4
_TO_ASCII = bytes(range(128)) + b"?" * 128
_PIECE = 1 << 16
_PIECES_WAITING = 32
_PIECES_LEFT = 100  # more than the queue and the pipes can hold
_QUIET_SECONDS = 1
_LONGEST_SECRET = 4096
# Such a line ends a turn in the log, for us and for the fleet's tools. An agent's is indented.
_LIKE_AN_EXIT_LINE = re.compile(rb"(?m)^=== EXIT")
_LONGEST_PRIVATE_KEY = 16_000
# A private key takes many lines, and can be told only from its first.
_UNFINISHED_KEY = re.compile(
    rf"{PRIVATE_KEY_HEADING}\r?\n(?:(?!-----END).)*+\Z".encode(), re.DOTALL
)


class Sink(Protocol):
    """Where the output goes: any binary file will do."""

    def write(self, data: bytes, /) -> object: ...
    def flush(self) -> None: ...


class Lines:
    """Lines of text from pieces of bytes. A line that grows past the limit comes in parts."""

    def __init__(self) -> None:
        self._open = bytearray()

    def take(self, piece: bytes) -> Iterator[str]:
        for start in range(0, len(piece), _PIECE):
            for index, part in enumerate(piece[start : start + _PIECE].split(b"\n")):
                if index or len(self._open) + len(part) > LONGEST_LINE:
                    yield self._end()
                self._open += part

    def overwritten(self) -> Iterator[str]:
        """The open line up to its last carriage return, after which a program writes over it."""
        before, found, after = self._open.rpartition(b"\r")
        if found:
            self._open = before
            yield self._end()
            self._open = after

    def rest(self) -> Iterator[str]:
        if self._open:
            yield self._end()

    def _end(self) -> str:
        line, self._open = self._open, bytearray()
        if len(line) > _LONGEST_WIDE_LINE:
            line = line.translate(_TO_ASCII)
        return line.removesuffix(b"\r").decode(errors="replace")


class Stream:
    """One pipe's bytes, which arrive in arbitrary pieces: logged, and read as lines."""

    def __init__(self, log: Sink, scrub: Scrub, read: Callable[[str], object]) -> None:
        self._log, self._scrub, self._read = log, scrub, read
        self._unwritten, self._lines = b"", Lines()
        self.size = 0
        self.reads_overwritten = False

    def take(self, piece: bytes) -> None:
        self.size += len(piece)
        unwritten = self._unwritten + piece
        # Whole lines where there are any, so that no secret is split between two writes.
        cut = unwritten.rfind(b"\n") + 1
        if not cut and len(unwritten) > _PIECE:
            cut = self._safe_cut(unwritten)
        if key := _UNFINISHED_KEY.search(unwritten, max(0, cut - _LONGEST_PRIVATE_KEY), cut):
            cut = key.start()
        self._write(unwritten[:cut])
        self._unwritten = unwritten[cut:]

        for line in self._lines.take(piece):
            self._read(line)
        for line in self._lines.overwritten() if self.reads_overwritten and b"\r" in piece else ():
            self._read(line)

    def close(self) -> None:
        self._write(self._unwritten.removesuffix(b"\n") + b"\n" if self._unwritten else b"")
        self._unwritten = b""
        for line in self._lines.rest():
            self._read(line)

    def _safe_cut(self, line: bytes) -> int:
        """A place near the end of a long line that is inside no secret, even one yet unfinished."""
        last = len(line) - _LONGEST_SECRET
        for cut in range(last, last - _LONGEST_SECRET, -1):
            before, after = line[cut - _LONGEST_SECRET : cut], line[cut : cut + _LONGEST_SECRET]
            if self._clean(before) + self._clean(after) == self._clean(before + after):
                return cut
        return last

    def _clean(self, data: bytes) -> bytes:
        """The bytes with secrets hidden. Those that are not UTF-8 pass through as they are."""
        return self._scrub(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _write(self, data: bytes) -> None:
        if data:
            with suppress(OSError):  # with a full disk we read on, or the agent would block
                self._log.write(_LIKE_AN_EXIT_LINE.sub(rb" \g<0>", self._clean(data)))
                self._log.flush()


class Output:
    """All the pipes of a turn."""

    def __init__(self, log: Sink, scrub: Scrub) -> None:
        self._log, self._scrub = log, scrub
        self._pieces: Queue[tuple[Stream, bytes]] = Queue(_PIECES_WAITING)
        self.open: list[Stream] = []

    def follow(self, pipe: IO[bytes], read: Callable[[str], object]) -> Stream:
        """Start reading a pipe, which must be unbuffered. `read` gets each of its lines."""
        stream = Stream(self._log, self._scrub, read)
        self.open.append(stream)
        # A daemon, because a stray grandchild can hold the pipe open for ever.
        threading.Thread(target=self._carry, args=(pipe, stream), daemon=True).start()
        return stream

    def say(self, text: str) -> None:
        """Put a line of the supervisor's own into the log."""
        Stream(self._log, self._scrub, len).take(f"fleetrules: {text}\n".encode(errors="replace"))

    def pass_on(self, wait_seconds: float) -> bool:
        """Deal with the next piece. Returns whether one came."""
        try:
            stream, piece = self._pieces.get(timeout=wait_seconds)
        except Empty:
            return False
        if piece:
            stream.take(piece)
        else:
            stream.close()
            self.open.remove(stream)
        return True

    def drain(self) -> None:
        """Deal with what ended programs have left. It does not wait for a pipe that stays open."""
        for _ in range(_PIECES_LEFT):
            if not (self.open and self.pass_on(_QUIET_SECONDS)):
                break
        for stream in self.open:
            stream.close()

    def _carry(self, pipe: IO[bytes], stream: Stream) -> None:
        with suppress(OSError), pipe:
            while piece := pipe.read(_PIECE):
                self._pieces.put((stream, piece))
        self._pieces.put((stream, b""))
