"""Other people's text, made harmless before we repeat it."""

import re

REDACTED = "[redacted]"
SECRET = re.compile(
    r"gh[pousr]_[A-Za-z0-9]{16,}"
    r"|github_pat_\w{16,}"
    r"|sk-(?<![A-Za-z0-9]sk-)[\w-]{20,}"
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


def one_line(text: str, limit: int = 300) -> str:
    """One printable line without secrets, cut to `limit` characters."""
    line = redact(_UNPRINTABLE.sub(" ", text[: 4 * limit + 400])).strip()
    return line if len(line) <= limit else line[: limit - 1] + "…"


def quote(text: str, limit: int = 80) -> str:
    """A code span that cannot end early, split a table, mention anyone or pass for protocol."""
    line = _TRIGGER.sub(r"\1 ", one_line(text, limit))
    line = line.replace("`", "'").replace("|", "¦").replace("needs-operator", "needs‑operator")
    return f"`{line or ' '}`"


def quote_some(texts: tuple[str, ...], most: int = 10) -> str:
    shown = ", ".join(quote(text) for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and more"
