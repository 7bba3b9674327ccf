"""Keeps tokens out of everything that we write."""

from collections.abc import Callable, Mapping

from fleetrules.formats.quoting import REDACTED, redact

Scrub = Callable[[str], str]
_SECRET_NAMES = ("TOKEN", "SECRET", "PASSWORD", "API_KEY", "ACCESS_KEY")
_SHORTEST = 8  # anything shorter would also be found inside ordinary words


def scrubber(environ: Mapping[str, str]) -> Scrub:
    """Hides what looks like a token, and the value of every variable that is named like one."""
    named = (value for name, value in environ.items() if name.upper().endswith(_SECRET_NAMES))
    secrets = sorted((value for value in named if len(value) >= _SHORTEST), key=len, reverse=True)

    def scrub(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, REDACTED)
        return redact(text)

    return scrub
