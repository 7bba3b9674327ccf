"""A lane's terminal receipt."""

import re
from collections.abc import Iterable
from datetime import datetime

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.formats.quoting import one_line
from fleetrules.formats.text import BOM, decode
from fleetrules.model.trouble import Unknown
from fleetrules.model.turn import Turn

_EXIT = b"=== EXIT "
_EXIT_LINE = re.compile(rb"[\r\n](?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?=== EXIT ")
_OVERLAP = 64


def exit_line(code: int) -> str:
    return f"=== EXIT code={code} ==="


def stopped_line(why: str) -> str:
    return f"=== EXIT (stopped by fleetrules; {why}) ==="


def parse_done(data: bytes, path: str) -> Result[bool, Unknown]:
    """Whether a `.done` file says that the lane ended. An empty one is still being written."""
    text = decode(data, path)
    if not is_successful(text):
        return Failure(text.failure())
    word = text.unwrap().removeprefix(BOM).strip()
    if word and not re.fullmatch(r"-?[0-9]+|stopped", word):
        return Failure(Unknown(f"{path}:1", "holds neither an exit code nor 'stopped'"))
    return Success(bool(word))


def has_exit_line(chunks_from_the_end: Iterable[bytes]) -> bool:
    """Search a log of any size. One log can mix UTF-8 with UTF-16, so NUL bytes are dropped."""
    following = b""
    for chunk in chunks_from_the_end:
        window = chunk.replace(b"\x00", b"") + following
        if _EXIT in window and _EXIT_LINE.search(window):
            return True
        following = window[:_OVERLAP]
    return _EXIT_LINE.match(b"\n" + following) is not None


def was_relaunched(log_size: int, size_at_our_exit: int, *, terminal: bool) -> bool:
    """The fleet's launcher removes `.done`, and writes on below our EXIT line."""
    return not terminal and 0 < size_at_our_exit < log_size


def unstarted_turn(why: str, now: datetime) -> Turn:
    error = one_line(why)
    return Turn("not_started", 1, now, ran=False, printed=False, changed=False, error=error)
