"""Helpers for text: decoding, lines, times and money, hiding secrets, and safe quoting."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, ROUND_UP, Decimal

import webencodings
from returns.result import Failure, Result, Success

from fleetrules.formats.key_shapes import KEY_SHAPED, secret_span
from fleetrules.model.trouble import Unknown

BOM = "\ufeff"
_MAX_DOLLARS = Decimal(1_000_000)
_SMALLEST_AMOUNT = Decimal("1e-12")
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,4})?", re.ASCII)
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})(.*)")
Scrub = Callable[[str], str]  # returns the text with its secrets hidden
REDACTED = "[redacted]"
_ELLIPSIS = "…"
_SHORTEST_SECRET = 8  # a shorter value would also be found inside ordinary words
# PGPASSWORD is a secret's name, but MONKEY and MAX_TOKENS are not.
_SECRET_NAME = re.compile(
    r"(?<![A-Z])(TOKEN|SECRET|PASSWORD|KEY)(?![A-Z])|(TOKEN|SECRET|PASSWORD)$"
)
_JSON_STRING = r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>:)?'
# Control characters, line separators, direction overrides and lone surrogates. gh also rewrites
# the literal text of a control character's escape, which would defeat our deduplication.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
    r"|\\u00[0189][0-9a-fA-F]"
)
# Other tools grep for these anywhere in a comment, code span or not.
_PROTOCOL_WORD = re.compile(r"(taking|blocked|resolved|manager-tick|R2 collision|needs-operator):+")


def encoding_of(data: bytes) -> str:
    """The name of the encoding that `decode` finds in these bytes, for writing the text back."""
    return webencodings.decode(data, webencodings.UTF8)[1].codec_info.name


def decode(data: bytes, place: str) -> Result[str, Unknown]:
    """Decode UTF-8, or UTF-16 with a BOM. A BOM stays in the text, so that an edit keeps it."""
    try:
        text, encoding = webencodings.decode(data, webencodings.UTF8, "strict")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        reason = "neither UTF-8 nor UTF-16 with a BOM; save it as UTF-8"
        return Failure(Unknown(f"{place}:{line}", reason))
    return Success(BOM + text if data.startswith(webencodings.encode(BOM, encoding)) else text)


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


def fence_for(text: str) -> str:
    """A code fence that nothing in the text can close."""
    return "`" * (1 + max(map(len, re.findall("`{3,}", text)), default=2))


def format_time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def parse_time(text: str) -> datetime | None:
    """Parse an ISO time with a zone into UTC. Extreme years, which would overflow, are refused."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return time.astimezone(UTC) if time.tzinfo and 1900 < time.year < 9000 else None


def parse_money(text: str) -> Decimal | None:
    """Parse a plain number of dollars, from zero to a million."""
    if not _NUMBER.fullmatch(text) or (amount := Decimal(text)) > _MAX_DOLLARS:
        return None
    # Rounding up keeps a tiny cost from becoming the zero that means a dead login.
    return min(amount, amount.quantize(_SMALLEST_AMOUNT, ROUND_UP), key=lambda d: len(f"{d:f}"))


def dollars(amount: Decimal) -> str:
    return f"${amount.quantize(Decimal('0.01'), ROUND_HALF_UP)}"


def format_cost(cost: Decimal | None) -> str:
    """Format a cost as dollars, or as `n/a` if it was not measured: never as zero (R15)."""
    return "n/a" if cost is None else dollars(cost)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def duration(seconds: float) -> str:
    minutes = max(0, int(seconds // 60))
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes // 60} h" if minutes < 2880 else f"{minutes // 1440} days"


# Hiding secrets, and quoting other people's words


def redact(text: str) -> str:
    def hidden(found: re.Match[str]) -> str:
        start, end = secret_span(found)
        return text[found.start() : start] + REDACTED + text[end : found.end()]

    return KEY_SHAPED.sub(hidden, text)


def is_secret(name: str, value: str) -> bool:
    """Whether a variable holds a secret, by its name or by the look of its value."""
    name = name.upper()
    has_login = name.endswith("_PROXY") and "@" in value
    return bool(_SECRET_NAME.search(name) or has_login or KEY_SHAPED.search(value))


def scrubber(environ: Mapping[str, str], keep: re.Pattern[str] | None = None) -> Scrub:
    """Return a function that hides text shaped like a key, and each secret variable's value.

    A value is left as it is inside a phrase that `keep` matches.
    """
    values = (value for name, value in environ.items() if is_secret(name, value))
    spellings = {form for v in values if len(v) >= _SHORTEST_SECRET for form in _spellings(v)}
    secrets = sorted(spellings, key=lambda secret: (-len(secret), secret))

    def scrub(text: str) -> str:
        for secret in secrets:
            if secret in text:
                text = _redact_value(secret, text, keep)
        for secret in secrets:
            if _ELLIPSIS in text and secret[:_SHORTEST_SECRET] in text:
                *cut, rest = text.split(_ELLIPSIS)
                text = _ELLIPSIS.join([*(_redact_cut_value(secret, part) for part in cut), rest])
        return redact(text)

    return scrub


def secret_finder(environ: Mapping[str, str], shortest: int) -> Callable[[str], set[str]]:
    """Return a function that finds the secrets in a text that have at least this length."""
    values = {v for name, v in environ.items() if len(v) >= shortest and is_secret(name, v)}

    def find(text: str) -> set[str]:
        shaped = (text[slice(*secret_span(found))] for found in KEY_SHAPED.finditer(text))
        # Of a login only the password counts, and `${PASSWORD}` is none.
        keys = (each if "PRIVATE KEY" in each else each.rpartition(":")[2] for each in shaped)
        found = {
            key for key in keys if len(key) >= shortest and not key.startswith(("$", "{", "<"))
        }
        return found | {value for value in values if value in text}

    return find


def scrub_json(document: str, scrub: Scrub) -> str:
    """Hide secrets in a JSON text's string values. Hiding a key or a number would spoil it."""

    def hide(found: re.Match[str]) -> str:
        value = json.loads(found["string"])
        return found[0] if found["colon"] or scrub(value) == value else json.dumps(scrub(value))

    # One pass over the whole text is much faster, and nearly always finds nothing.
    return document if scrub(document) == document else re.sub(_JSON_STRING, hide, document)


def _spellings(secret: str) -> tuple[str, ...]:
    """A secret as it is, and as it stands inside an agent's JSON."""
    return secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]


def _redact_value(secret: str, text: str, keep: re.Pattern[str] | None) -> str:
    phrases = [found.span() for found in keep.finditer(text)] if keep else []

    def shown(found: re.Match[str]) -> str:
        kept = any(start <= found.start() and found.end() <= end for start, end in phrases)
        return secret if kept else REDACTED

    return re.sub(re.escape(secret), shown, text)


def _redact_cut_value(secret: str, shortened: str) -> str:
    """Hide the start of a secret that remains at the end of a shortened line."""
    start = shortened.find(secret[:_SHORTEST_SECRET], max(0, len(shortened) - len(secret)))
    while start >= 0 and not secret.startswith(shortened[start:]):
        start = shortened.find(secret[:_SHORTEST_SECRET], start + 1)
    return shortened if start < 0 else shortened[:start] + REDACTED


def matches_redacted(posted: str, text: str) -> bool:
    """Whether `posted` equals `text`, or is `text` with some parts redacted."""
    if REDACTED not in posted:
        return posted == text
    first, *middle, last = posted.split(REDACTED)
    end = len(first)
    for part in middle:
        if (start := text.find(part, end + 1)) < 0:
            return False
        end = start + len(part)
    return text.startswith(first) and text[end + 1 :].endswith(last) and len(text) > end


def one_line(text: str, limit: int = 300) -> str:
    """One printable line without secrets, cut to `limit` characters."""
    line = redact(_UNPRINTABLE.sub(" ", text[: 4 * limit + 400])).strip()
    return line if len(line) <= limit else line[: limit - 1] + _ELLIPSIS


def ending_of(text: str, limit: int = 300) -> str:
    """The end of a text as one printable line. Keys are hidden before a cut could halve one."""
    line = redact(" ".join(_UNPRINTABLE.sub(" ", text).split()))
    if len(line) <= limit:
        return line
    return _ELLIPSIS + re.sub(r"^[!-~]{0,20} ", "", line[len(line) + 1 - limit :])  # half a word


def both_ends(text: str, limit: int = 300) -> str:
    """One printable line. A long text loses its middle, since a question comes last."""
    if len(whole := ending_of(text, len(text) + limit)) <= limit:
        return whole
    return one_line(text, limit // 3) + ending_of(text, limit - limit // 3).removeprefix(_ELLIPSIS)


def quote(text: str, limit: int = 80) -> str:
    """Put untrusted text in a code span that is safe to post.

    The text cannot end the span early, split a table, mention anyone or pass for a protocol line.
    """
    line = _PROTOCOL_WORD.sub(r"\1 ", one_line(text, limit))
    line = line.replace("`", "'").replace("|", "¦").replace("needs-operator", "needs‑operator")
    return f"`{line or ' '}`"


def first_few(items: Sequence[str], most: int) -> list[str]:
    """At most `most` of the items, and then how many more there are."""
    return [*items[:most], f"and {len(items) - most:,} more"] if len(items) > most else [*items]
