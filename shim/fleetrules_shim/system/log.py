"""The wake's two streams and its log files: UTF-8, whatever the console's code page."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from fleetrules.formats import log_lines
from fleetrules.formats.text import Scrub, encoding_of, format_time, line_end_of, one_line
from fleetrules.model.trouble import Failed
from fleetrules_shim.system import files
from fleetrules_shim.system.clock import Clock

_MAX_LOG_BYTES = 5_000_000
_MAX_LINE = 4000


class Log:
    """Prints a wake's lines. The file `copy` gets them all, and `failure_log` the FAILED ones."""

    def __init__(
        self, scrub: Scrub, copy: Path | None = None, prefix: str = "manager-tick"
    ) -> None:
        self.failures: list[Failed] = []
        self.failure_log: Path | None = None
        self.scrub, self._copy, self._prefix = scrub, copy, prefix

    def out(self, line: str) -> None:
        self._write(sys.stdout, line)

    def note(self, line: str) -> None:
        self._write(sys.stderr, f"{self._prefix}: {line}")

    def failed(self, failure: Failed) -> None:
        self.failures.append(failure)
        line = log_lines.failed(failure)
        self.note(line)
        if self.failure_log:
            time = format_time(Clock().now())
            append(self.failure_log, f"{time} manager-tick {self._clean(line)}")

    def _clean(self, line: str) -> str:
        return one_line(self.scrub(line), _MAX_LINE)

    def _write(self, stream: TextIO | None, line: str) -> None:
        line = self._clean(line)
        if stream:  # pythonw has none
            with suppress(OSError):  # a reader that has gone must not stop a wake halfway
                stream.buffer.write(f"{line}\n".encode())
                stream.buffer.flush()
        if self._copy:
            append(self._copy, line)


def append(path: Path, line: str) -> None:
    """Add a line to a log. A failure is ignored: it is no reason to stop a wake."""
    files.rotate(path, _MAX_LOG_BYTES)
    with suppress(OSError), path.open("a+b") as file:
        file.seek(0)
        start = file.read(_MAX_LINE)  # PowerShell 5.1 may have begun it, in UTF-16 with CRLF
        encoding = encoding_of(start)
        end = line_end_of(start.decode(encoding, "replace"))
        file.seek(0, os.SEEK_END)
        file.write((line + end).encode(encoding))
