"""Checks each field of an input against its annotation, at the moment when the input is built.

Without this, a wrong value would fail deep inside the planner, or quietly change a plan.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from typing import Any, Literal, get_args, get_origin

# Returns the value as it is to be kept. Raises TypeError or ValueError, with what was expected.
_Check = Callable[[Any], Any]
MAX_DECIMALS = 40  # of an amount in JSON; `Decimal(0.1)` has 55


class Checked:
    """The base of a frozen dataclass that refuses a wrong value.

    A list is kept as a tuple, a whole number of dollars as a Decimal, and a time in UTC and to the
    second, as JSON holds it.
    """

    __slots__ = ()

    def __post_init__(self) -> None:
        kind: type = type(self)
        for name, default, plain, check in _checks_of(kind):
            if (given := getattr(self, name)) is default or type(given) in plain:
                continue
            try:
                kept = check(given)
            except (TypeError, ValueError) as error:
                place = f"{kind.__name__}.{name}"
                raise type(error)(f"{place} must be {error}; it is {given!r:.80}") from None
            if kept is not given:
                object.__setattr__(self, name, kept)


@cache
def _checks_of(kind: Any) -> list[tuple[str, object, set[type], _Check]]:
    return [(f.name, f.default, _plain_types(f.type), _check_for(f.type)) for f in fields(kind)]


def _plain_types(kind: Any) -> set[type]:
    """The types whose values need no further look. Most fields have one, so this saves time."""
    members = get_args(kind) if type(None) in get_args(kind) else (kind,)
    return {each for each in members if type(each) is type} - {datetime, Decimal}


def _check_for(kind: Any) -> _Check:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return _one_of(parts)
    if origin is tuple:
        return _tuple_of(_check_for(parts[0]))  # every tuple of ours holds one type
    if type(None) in parts:
        [present] = (_check_for(part) for part in parts if part is not type(None))
        return lambda value: None if value is None else present(value)
    return {datetime: _time, Decimal: _money}.get(kind) or _instance_of(kind)


def _instance_of(kind: Any) -> _Check:
    lookalike = {int: bool, date: datetime}.get(kind, ())  # Python counts these as instances

    def check(value: Any) -> Any:
        if not isinstance(value, kind) or isinstance(value, lookalike):
            names = (each.__name__ for each in get_args(kind) or (kind,))
            raise TypeError(f"of type {' or '.join(names)}")
        return value

    return check


def _one_of(words: tuple[str, ...]) -> _Check:
    def check(value: Any) -> Any:
        if value not in words:
            raise ValueError(f"one of {', '.join(map(repr, words))}")
        return value

    return check


def _tuple_of(check_item: _Check) -> _Check:
    def check(value: Any) -> Any:
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
            raise TypeError("a tuple or a list")
        try:
            return tuple(map(check_item, value))
        except (TypeError, ValueError) as error:
            raise type(error)(f"a tuple or a list, with each item {error}") from None

    return check


def _time(value: Any) -> datetime:
    if not isinstance(value, datetime):
        raise TypeError("a datetime")
    if value.utcoffset() is None:
        raise ValueError("a time with a time zone, as datetime.now(UTC) gives")
    is_as_stored = value.tzinfo is UTC and not value.microsecond
    return value if is_as_stored else value.astimezone(UTC).replace(microsecond=0)


def _money(value: Any) -> Decimal:
    amount = Decimal(value) if type(value) is int else value
    if not isinstance(amount, Decimal):
        raise TypeError('a Decimal, such as Decimal("0.25")')
    if not amount.is_finite() or amount < 0:
        raise ValueError("an amount of zero or more")
    is_as_stored = len(f"{amount:f}".partition(".")[2]) <= MAX_DECIMALS
    return amount if is_as_stored else Decimal(f"{amount:.{MAX_DECIMALS}f}")
