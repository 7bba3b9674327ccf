"""The types of settings. Each parser raises ValueError with what it expects."""

import json
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from fleetrules.formats.text import parse_money

PLACEHOLDERS = ("issue", "lane", "brief", "cwd", "budget", "timeout")
PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z_]+)\}")
_NAME = r"\w[\w.-]{0,63}"


class ValueType(NamedTuple):
    description: str
    parse: Callable[[str], object]


def _money(text: str) -> Decimal:
    amount = parse_money(unicodedata.normalize("NFKC", text).removeprefix("$"))
    if amount is None:
        raise ValueError
    return amount


def _positive_money(text: str) -> Decimal:
    if not (amount := _money(text)):
        raise ValueError
    return amount


def _whole(least: int, most: int) -> ValueType:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ValueError
        return int(text)

    return ValueType(f"a whole number from {least} to {most:,}", parse)


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError
    return text.lower() == "true"


def _matching(pattern: str, description: str) -> ValueType:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError
        return text

    return ValueType(description, parse)


def _list_of(item: ValueType) -> ValueType:
    def parse(text: str) -> tuple[object, ...]:
        words = [] if text.lower() == "none" else re.split("[,，、]", text)
        return tuple(dict.fromkeys(item.parse(word.strip()) for word in words if word.strip()))

    return ValueType(f"a comma-separated list of {item.description}, or none", parse)


def _command(text: str) -> tuple[str, ...]:
    try:
        words = json.loads(text)
    except RecursionError:
        raise ValueError from None
    if not (isinstance(words, list) and words and words[0]):
        raise ValueError
    for word in words:
        if not isinstance(word, str) or "\x00" in word:
            raise ValueError
        if set(PLACEHOLDER.findall(word)) - set(PLACEHOLDERS):
            raise ValueError
    return tuple(words)


MONEY = ValueType("an amount in USD, such as 5 or 0.25", _money)
POSITIVE_MONEY = ValueType("an amount in USD above zero", _positive_money)
COUNT = _whole(0, 1000)
POSITIVE_COUNT = _whole(1, 1000)
SECONDS = _whole(0, 10_000_000)
POSITIVE_SECONDS = _whole(1, 100_000)
ISSUE_NUMBER = _whole(1, 999_999_999)
BOOLEAN = ValueType("true or false", _boolean)
NAME = _matching(_NAME, "a name of letters, digits, '.', '_' and '-'")
REPOSITORY = _matching(r"(?a)\w[\w-]*/(?!\.\.?$)[\w.-]+", "a repository, as owner/name")
PATH = _matching(r"[^\x00-\x1f]+", "a path")
GIT_REF = _matching(r"\w[\w./-]*", "a git ref, such as origin/main")
# Quotes and brackets mean that the list was written in another syntax, and would match no label.
LABELS = _list_of(_matching(r"[^\x00-\x1f\"'\[\]][^\x00-\x1f\"]{0,49}", "labels"))
NAMES = _list_of(_matching(_NAME, "machine names"))
LOGINS = _list_of(_matching(r"(?a)[\w-]+(\[bot\])?", "GitHub logins"))
COMMAND = ValueType(
    "a JSON array of strings, with no placeholders but "
    + ", ".join(f"{{{name}}}" for name in PLACEHOLDERS),
    _command,
)
