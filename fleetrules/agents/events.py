"""The JSON that an agent prints, read without trusting its shape or its size."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice

from fleetrules.formats.text import parse_money

# A parsed value takes many times the memory of its text.
_MOST_VALUES = 50_000
_LONGEST_DOCUMENT = 4 << 20
_LINE_OVERHEAD = 64
_MOST_TOKENS = 10**12
_DECODER = json.JSONDecoder(parse_float=Decimal)
_OPENING = re.compile(r"\s*+(?=[{\[])")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_OUTSIDE_STRINGS = re.compile(r"(?:[\s\d{}\[\],:.eE+-]|true|false|null)*+")


class Json:
    """A value from an agent. What is missing, or of another type, reads as empty."""

    def __init__(self, value: object = None) -> None:
        self.value = value

    def __getitem__(self, key: str) -> "Json":
        return Json(self.value.get(key) if isinstance(self.value, dict) else None)

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __iter__(self) -> Iterator["Json"]:
        return map(Json, self.value if isinstance(self.value, list) else ())

    def __bool__(self) -> bool:
        return bool(self.value)

    def items(self) -> list[tuple[str, "Json"]]:
        return [(key, self[key]) for key in self.value] if isinstance(self.value, dict) else []

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def count(self) -> int:
        return self.value if type(self.value) is int and 0 < self.value < _MOST_TOKENS else 0

    @property
    def money(self) -> Decimal | None:
        figure = str(self.value) if type(self.value) in (int, Decimal, str) else ""
        return parse_money(figure.removeprefix("$")) if len(figure) < 100 else None

    @property
    def time(self) -> datetime | None:
        """From seconds since 1970."""
        return datetime.fromtimestamp(self.count, UTC) if 0 < self.count < 10**10 else None


def parse(text: str) -> Json:
    """The object or array that the text starts with; empty if there is none."""
    return next(_in_a_row(text), Json())


def _in_a_row(text: str) -> Iterator[Json]:
    """A program that prints no line ends leaves several on one line."""
    if not text.startswith(("{", "[")) or _has_too_many_values(text):
        return
    end = 0
    with suppress(ValueError, RecursionError, ArithmeticError):
        while opening := _OPENING.match(text, end):
            value, end = _DECODER.raw_decode(text, opening.end())
            yield Json(value)


def _has_too_many_values(text: str) -> bool:
    """Commas and brackets in a string, such as a file that the model writes, make no values."""
    marks = sum(map(text.count, ",[{"))
    strings = islice(_STRING.finditer(text), _MOST_VALUES)
    while marks > _MOST_VALUES and (string := next(strings, None)):
        marks -= sum(text.count(mark, *string.span()) for mark in ",[{")
    return marks > _MOST_VALUES


class Documents:
    """Finds the JSON objects among other lines: on one line or many, alone or in an array."""

    def __init__(self) -> None:
        self._open: list[str] = []
        self._size = self._depth = 0

    def read(self, line: str) -> list[Json]:
        """The objects that this line, which is stripped, completes."""
        if not (self._open or line.startswith(("{", "["))):
            return []
        found = list(_in_a_row(line))
        if (self._open or not any(found)) and (gathered := self._gather(line)):
            found = [gathered]
        return [each for one in found for each in (one, *one) if isinstance(each.value, dict)]

    def _gather(self, line: str) -> Json:
        opens = line.startswith(("{", "["))
        if not self._open or (opens and not self._open[-1].endswith(("[", ",", ":"))):
            self._open, self._size, self._depth = [], 0, 0
        self._size += len(line) + _LINE_OVERHEAD
        fits = self._size <= _LONGEST_DOCUMENT and line.count('"') <= _MOST_VALUES
        if not (fits and _OUTSIDE_STRINGS.fullmatch(bare := _STRING.sub("", line))):
            self._open = []
            return Json()
        self._open.append(line)
        self._depth += sum(map(bare.count, "{[")) - sum(map(bare.count, "}]"))
        if self._depth > 0:
            return Json()
        whole, self._open = "".join(self._open), []
        return parse(whole)
