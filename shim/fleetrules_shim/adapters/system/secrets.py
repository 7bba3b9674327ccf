"""Keeps tokens out of everything that we write."""

import json
from collections.abc import Callable, Mapping

from fleetrules.formats.quoting import REDACTED, redact

Scrub = Callable[[str], str]
_SECRET_NAMES = ("TOKEN", "SECRET", "PASSWORD", "API_KEY", "ACCESS_KEY")
_SHORTEST = 8  # anything shorter would also be found inside ordinary words
_CUT = "…"


def is_secret(name: str, value: str) -> bool:
    """By its name, or by its look, as a proxy's address with a password in it."""
    name = name.upper()
    named = name.endswith((*_SECRET_NAMES, "_KEY"))
    return named or (name.endswith("_PROXY") and "@" in value) or redact(value) != value


def scrubber(environ: Mapping[str, str]) -> Scrub:
    """Hides what looks like a token, and the value of every variable that is named like one."""
    named = (value for name, value in environ.items() if name.upper().endswith(_SECRET_NAMES))
    spellings = {form for value in named if len(value) >= _SHORTEST for form in _spellings(value)}
    secrets = sorted(spellings, key=len, reverse=True)

    def scrub(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, REDACTED)
        for secret in secrets if _CUT in text else ():
            if secret[:_SHORTEST] in text:
                *cut, rest = text.split(_CUT)
                text = _CUT.join([*(_without_start(secret, part) for part in cut), rest])
        return redact(text)

    return scrub


def _spellings(secret: str) -> tuple[str, ...]:
    """As it is, and as it stands inside an agent's JSON."""
    return secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]


def _without_start(secret: str, shortened: str) -> str:
    """A line that was shortened may end in the first part of a secret."""
    start = shortened.find(secret[:_SHORTEST], max(0, len(shortened) - len(secret)))
    while start >= 0 and not secret.startswith(shortened[start:]):
        start = shortened.find(secret[:_SHORTEST], start + 1)
    return shortened if start < 0 else shortened[:start] + REDACTED
