"""Text made harmless before we write it: secrets are hidden, and other people's words quoted."""

import json
import re
from collections.abc import Callable, Mapping

Scrub = Callable[[str], str]
REDACTED = "[redacted]"
_CUT = "…"
_SHORTEST = 8  # a shorter value would also be found inside ordinary words
# PGPASSWORD is a secret's name, but MONKEY and MAX_TOKENS are not.
_SECRET_NAME = re.compile(
    r"(?<![A-Z])(TOKEN|SECRET|PASSWORD|KEY)(?![A-Z])|(TOKEN|SECRET|PASSWORD)$"
)
# `sk-` must begin a word. An escape of JSON or of a URL, or a colour code, is no part of one.
_STARTS_A_WORD = (
    r"(?:(?<![A-Za-z0-9]sk-)|(?<=\\[bfnrt]sk-)|(?<=\\u[0-9a-fA-F]{4}sk-)|(?<=%[0-9A-F]{2}sk-)"
    r"|(?<=\[msk-)|(?<=[\[;]\dmsk-)|(?<=[\[;]\d\dmsk-))"
)
SECRET = re.compile(
    r"gh[pousr]_[A-Za-z0-9]{16,}"
    r"|github_pat_\w{16,}"
    rf"|sk-{_STARTS_A_WORD}[\w-]{{20,}}"
    r"|://(?:[^\s/@\":]{0,99}:[^\s/@\"]{1,300}|\w{20,300})@",  # a password or token inside a URL
    re.ASCII,
)
# Control characters, line separators, direction overrides and lone surrogates. gh also rewrites
# the literal text of a control character's escape, which would defeat our deduplication.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
    r"|\\u00[0189][0-9a-fA-F]"
)
# Other tools grep for these anywhere in a comment, code span or not.
_TRIGGER = re.compile(r"(taking|blocked|resolved|manager-tick|R2 collision|needs-operator):+")


def redact(text: str) -> str:
    return SECRET.sub(lambda found: f"://{REDACTED}@" if found[0][0] == ":" else REDACTED, text)


def is_secret(name: str, value: str) -> bool:
    """Whether a variable holds a secret, by its name or by the look of its value."""
    name = name.upper()
    has_login = name.endswith("_PROXY") and "@" in value
    return bool(_SECRET_NAME.search(name) or has_login or SECRET.search(value))


def scrubber(environ: Mapping[str, str], keep: re.Pattern[str] | None = None) -> Scrub:
    """Makes a function that hides text shaped like a key, and the value of each secret variable.

    A value stays where it is only a part of a phrase that `keep` matches.
    """
    values = (v for name, v in environ.items() if len(v) >= _SHORTEST and is_secret(name, v))
    spellings = {form for value in values for form in _spellings(value)}
    secrets = sorted(spellings, key=lambda secret: (-len(secret), secret))

    def scrub(text: str) -> str:
        for secret in secrets:
            if secret in text:
                text = _without(secret, text, keep)
        for secret in secrets if _CUT in text else ():
            if secret[:_SHORTEST] in text:
                *cut, rest = text.split(_CUT)
                text = _CUT.join([*(_without_start(secret, part) for part in cut), rest])
        return redact(text)

    return scrub


def _spellings(secret: str) -> tuple[str, ...]:
    """A secret as it is, and as it stands inside an agent's JSON."""
    return secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]


def _without(secret: str, text: str, keep: re.Pattern[str] | None) -> str:
    phrases = [found.span() for found in keep.finditer(text)] if keep else []

    def shown(found: re.Match[str]) -> str:
        kept = any(start <= found.start() and found.end() <= end for start, end in phrases)
        return secret if kept else REDACTED

    return re.sub(re.escape(secret), shown, text)


def _without_start(secret: str, shortened: str) -> str:
    """Hides the first part of a secret at the end of a line that was shortened."""
    start = shortened.find(secret[:_SHORTEST], max(0, len(shortened) - len(secret)))
    while start >= 0 and not secret.startswith(shortened[start:]):
        start = shortened.find(secret[:_SHORTEST], start + 1)
    return shortened if start < 0 else shortened[:start] + REDACTED


def stands_for(posted: str, text: str) -> bool:
    """Whether `posted` is `text`, perhaps with some secrets hidden."""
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
    return line if len(line) <= limit else line[: limit - 1] + _CUT


def quote(text: str, limit: int = 80) -> str:
    """A code span that cannot end early, split a table, mention anyone or pass for protocol."""
    line = _TRIGGER.sub(r"\1 ", one_line(text, limit))
    line = line.replace("`", "'").replace("|", "¦").replace("needs-operator", "needs‑operator")
    return f"`{line or ' '}`"


def quote_some(texts: tuple[str, ...], most: int = 10) -> str:
    shown = ", ".join(quote(text) for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and more"
