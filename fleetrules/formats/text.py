"""Bytes, lines, times and money, as the fleet's files spell them."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, ROUND_UP, Decimal, InvalidOperation

import webencodings
from returns.result import Failure, Result, Success

from fleetrules.model.trouble import Unknown

BOM = "\ufeff"
MAX_DOLLARS = Decimal(1_000_000)
_FINEST = Decimal("1e-12")
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,4})?", re.ASCII)
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})(.*)")


def encoding_of(data: bytes) -> str:
    """The codec with which text that `decode` gave is written back as it was."""
    return webencodings.decode(data, webencodings.UTF8)[1].codec_info.name


def decode(data: bytes, place: str) -> Result[str, Unknown]:
    """UTF-8, or UTF-16 with a BOM. The BOM stays in the text, for a patch or an append to keep."""
    try:
        text, encoding = webencodings.decode(data, webencodings.UTF8, "strict")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        reason = "neither UTF-8 nor UTF-16 with a BOM; save it as UTF-8"
        return Failure(Unknown(f"{place}:{line}", reason))
    return Success(BOM * data.startswith(webencodings.encode(BOM, encoding)) + text)


def split_lines(text: str) -> list[str]:
    """Split at line ends only: `str.splitlines` also splits where Markdown and grep do not."""
    return text.removeprefix(BOM).replace("\r\n", "\n").replace("\r", "\n").split("\n")


def line_end_of(text: str) -> str:
    """The line end that most of the text uses."""
    crlf = text.count("\r\n")
    counts = {"\n": text.count("\n") - crlf, "\r\n": crlf, "\r": text.count("\r") - crlf}
    return max(counts, key=lambda end: counts[end])


def mark_fenced(lines: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Each Markdown line, and whether it belongs to a code fence."""
    opener = ""
    for line in lines:
        fence = _FENCE.match(line)
        yield line, bool(opener or fence)
        if fence and not opener:
            opener = fence[1]
        elif fence and fence[1].startswith(opener) and not fence[2].strip():
            opener = ""


def format_time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def parse_time(text: str) -> datetime | None:
    """An ISO time with a zone, in UTC. Years near the calendar's ends would overflow our sums."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return time.astimezone(UTC) if time.tzinfo and 1900 < time.year < 9000 else None


def parse_money(text: str) -> Decimal | None:
    """A plain amount of dollars that is neither negative nor absurd."""
    if not _NUMBER.fullmatch(text):
        return None
    try:
        amount = Decimal(text)
        if amount > MAX_DOLLARS:
            return None
        # Rounding up keeps a tiny cost from becoming the zero that means a dead login.
        return min(amount, amount.quantize(_FINEST, ROUND_UP), key=lambda d: len(f"{d:f}"))
    except InvalidOperation:
        return None


def dollars(amount: Decimal) -> str:
    return f"${amount.quantize(Decimal('0.01'), ROUND_HALF_UP)}"


def measured(cost: Decimal | None) -> str:
    """An unmeasured cost is never shown as zero (R15)."""
    return "n/a" if cost is None else dollars(cost)


def duration(seconds: float) -> str:
    minutes = max(0, int(seconds // 60))
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes // 60} h" if minutes < 2880 else f"{minutes // 1440} days"
