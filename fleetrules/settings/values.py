"""The types of settings. Each parser raises ValueError with what it expects."""

import json
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from fleetrules.formats.text import parse_money
from fleetrules.model.turn import Price

PLACEHOLDERS = ("issue", "lane", "brief", "cwd", "budget", "timeout", "checkout", "model")
PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z_]+)\}")
_NAME = r"\w[\w.-]{0,63}"
_RATES = ("input", "cached", "output")
_MODEL = r"\w[\w.:/@+\[\]-]{0,199}"


class ValueType(NamedTuple):
    description: str
    parse: Callable[[str], object]
    is_json: bool = False


class AgentChoice(NamedTuple):
    agent: str
    model: str = ""

    def __str__(self) -> str:
        return f"{self.agent}:{self.model}" if self.model else self.agent


class AgentArguments(NamedTuple):
    agent: str
    words: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.agent}: {json.dumps(self.words, ensure_ascii=False)}"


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


def _json(text: str) -> Any:
    try:
        return json.loads(text, parse_float=Decimal, parse_int=Decimal)
    except (RecursionError, ArithmeticError):
        raise ValueError from None


def _json_items(text: str) -> list[tuple[str, Any]]:
    if not isinstance(found := _json(text), dict):
        raise ValueError
    return sorted(found.items())


def _words(words: object) -> tuple[str, ...]:
    if not isinstance(words, list) or any(not isinstance(w, str) or "\x00" in w for w in words):
        raise ValueError
    return tuple(words)


def _command(text: str) -> tuple[str, ...]:
    words = _words(_json(text))
    placeholders = {name for word in words for name in PLACEHOLDER.findall(word)}
    if not (words and words[0] and placeholders.issubset(PLACEHOLDERS)):
        raise ValueError
    return words


def _plain_command(text: str) -> tuple[str, ...]:
    words = _words(_json(text))
    if not (words and words[0]):
        raise ValueError
    return words


def _agent_arguments(text: str) -> tuple[AgentArguments, ...]:
    return tuple(AgentArguments(agent, _words(words)) for agent, words in _json_items(text))


def _agent_choice(text: str) -> AgentChoice:
    if not (found := re.fullmatch(f"({_NAME})(?::({_MODEL}))?", text)):
        raise ValueError
    return AgentChoice(found[1], found[2] or "")


def _price(model: str, rates: object) -> Price:
    if isinstance(rates, dict) and {"input", "output"} <= rates.keys() <= set(_RATES):
        rates = [rates.get(name, rates["input"]) for name in _RATES]
    if not isinstance(rates, list) or len(rates) != len(_RATES):
        raise ValueError
    return Price(model, *(_money(str(rate)) for rate in rates))


def _prices(text: str) -> tuple[Price, ...]:
    return tuple(_price(model, rates) for model, rates in _json_items(text))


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
    is_json=True,
)
PLAIN_COMMAND = ValueType("a JSON array of strings", _plain_command, is_json=True)
RUNNER = _matching("edda|direct", "edda or direct")
MODEL = _matching(_MODEL, "a model's name, as its agent spells it")
AGENT_CHOICES = _list_of(ValueType("agents, each `name` or `name:model`", _agent_choice))
AGENT_ARGUMENTS = ValueType(
    "a JSON object with an array of strings for each agent", _agent_arguments, is_json=True
)
PRICES = ValueType(
    'a JSON object with {"input": 1, "cached": 0.1, "output": 4} for each model',
    _prices,
    is_json=True,
)
VARIABLES = _list_of(_matching(r"[\w*()]+", "variable names, with * for any run of characters"))
