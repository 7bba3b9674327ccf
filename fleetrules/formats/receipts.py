"""A lane's terminal receipt, and what an agent prints about its turn."""

import json
import re
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Any

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.formats.quoting import one_line
from fleetrules.formats.text import BOM, decode, parse_money, split_lines
from fleetrules.model.trouble import Unknown
from fleetrules.model.turn import Turn

_EXIT = b"=== EXIT "
_EXIT_LINE = re.compile(rb"[\r\n](?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?=== EXIT ")
_OVERLAP = 64
_COST_LINE = re.compile(r"Cost: *\$?(\S*)")
_OUTCOME_BY_EXIT = {0: "done", 2: "timeout", 3: "budget_exceeded", 4: "max_turns"}
_OUTCOMES = (*_OUTCOME_BY_EXIT.values(), "crash", "claim_refused")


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


def parse_turn(stdout: str, stderr: str, exit_code: int, ended_at: datetime) -> Turn:
    """Read the cost from the last JSON line, else from the last `Cost:` line."""
    lines = [line.strip() for line in split_lines(stdout) if line.strip()][::-1]
    result = next((found for found in map(_json_object, lines) if found is not None), {})
    reported = (result.get(key) for key in ("cost_usd", "total_cost_usd"))
    cost = next((parse_money(str(c)) for c in reported if isinstance(c, Decimal | str)), None)
    if cost is None:
        cost = next(
            (parse_money(found[1]) for found in map(_COST_LINE.match, lines) if found), None
        )
    outcome, error = result.get("outcome"), result.get("error")
    if not isinstance(error, str):
        error = split_lines(stderr.strip())[-1]
    return Turn(
        outcome=outcome if outcome in _OUTCOMES else _OUTCOME_BY_EXIT.get(exit_code, "crash"),
        exit_code=exit_code,
        ended_at=ended_at,
        cost=cost,
        printed=bool(lines),
        error=one_line(error, 200) if exit_code else "",
    )


def unstarted_turn(why: str, now: datetime) -> Turn:
    error = one_line(why)
    return Turn("not_started", 1, now, ran=False, printed=False, changed=False, error=error)


def _json_object(line: str) -> dict[str, Any] | None:
    if not line.startswith("{"):
        return None
    try:
        found: dict[str, Any] = json.loads(line, parse_float=Decimal, parse_int=Decimal)
    except (ValueError, RecursionError, ArithmeticError):
        return None
    return found
