"""The one JSON codec. It is versioned, strict about types, and ignores unknown keys.

A document's `format_version` is its type's `FORMAT`, which is 1 unless the type says otherwise.
"""

import functools
import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from types import UnionType
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin

from returns.result import Failure, Result, Success

from fleetrules.formats.text import BOM, format_time, parse_time
from fleetrules.model.checked import MAX_DECIMALS
from fleetrules.model.markers import Marker, Resume
from fleetrules.model.trouble import Unknown, explains_failure

if TYPE_CHECKING:
    from cattrs import Converter

MAX_CHARACTERS = 64_000_000
# The ends of the names of fields that are added to a time, where a huge number would overflow.
_DURATIONS, _MAX_SECONDS = ("timeout", "seconds"), 10**9
# Tools read these keys of every marker, whatever its kind.
_OF_EVERY_MARKER = {"after": [0, 0], "agent": "", "reason": "", "issue": 0, "remedy": ""}
_Value = TypeVar("_Value")


def to_plain(value: object) -> Any:
    """Convert a value to dicts, lists and scalars. Money and UTC times become strings."""
    return _converter().unstructure(value)


def format_of(kind: type) -> int:
    return getattr(kind, "FORMAT", 1)


def warm_up(kind: type, *, to_read: bool = False) -> None:
    """Build a type's encoder ahead of time, since the first use of a type is slow."""
    _converter().get_unstructure_hook(kind)
    if to_read:
        _converter().get_structure_hook(kind)


def to_json(value: object, *, indent: int | None = 2) -> str:
    """A snapshot or a plan as JSON with a `format_version`."""
    document = {"format_version": format_of(type(value)), **to_plain(value)}
    text = json.dumps(document, indent=indent, ensure_ascii=False)
    # A lone surrogate, from a file name or from the board, cannot be written as UTF-8.
    return text.encode("utf-8", "backslashreplace").decode()


@explains_failure
def from_json(kind: type[_Value], text: str, place: str = "JSON") -> Result[_Value, Unknown]:
    """Read a `Snapshot`, `Plan` or `Recording`. A failure names `place` and the bad value."""
    from cattrs import BaseValidationError, transform_error

    if len(text) > MAX_CHARACTERS:
        return Failure(Unknown(place, f"longer than the limit of {MAX_CHARACTERS:,} characters"))
    try:
        document = json.loads(text.removeprefix(BOM))
    except json.JSONDecodeError as error:
        return Failure(Unknown(f"{place}:{error.lineno}", f"not JSON ({error.msg})"))
    except (ValueError, RecursionError):
        return Failure(Unknown(place, "not JSON that can be read: too deep, or a huge number"))
    version = document.get("format_version") if isinstance(document, dict) else None
    if version is None:
        return Failure(Unknown(place, "has no format_version, so fleetrules did not write it"))
    if type(version) is not int or not 1 <= version <= format_of(kind):
        return Failure(Unknown(place, wrong_version(version, format_of(kind))))
    converter = _converter(upgrades=True) if version < format_of(kind) else _converter()
    try:
        return Success(converter.structure(document, kind))
    except (BaseValidationError, LookupError, TypeError) as error:  # the last two in an upgrade
        return Failure(Unknown(place, f"not a valid {kind.__name__}: {transform_error(error)[0]}"))


def wrong_version(found: object, known: int) -> str:
    """Why a file with this `format_version` cannot be read, and the remedy."""
    is_later = type(found) is int and found > known
    remedy = "upgrade fleetrules" if is_later else f"write the number {known}, without quotes"
    return f"has format_version {found!r:.20}, and this fleetrules reads {known}; {remedy}"


@functools.cache
def _converter(upgrades: bool = False) -> "Converter":
    # Imported on first use: planning needs no codec, and cattrs is the slowest of our imports.
    from cattrs import Converter

    converter = Converter(unstruct_collection_overrides={tuple: list})
    converter.register_structure_hook(int, _whole_number)
    for scalar in (str, bool):
        converter.register_structure_hook(scalar, _require_type)
    converter.register_structure_hook(Decimal, _from_string(_parse_decimal))
    converter.register_structure_hook(date, _from_string(date.fromisoformat))
    converter.register_structure_hook(datetime, _from_string(parse_time))
    converter.register_unstructure_hook(Decimal, lambda amount: f"{amount:f}")
    converter.register_unstructure_hook(date, date.isoformat)
    converter.register_unstructure_hook(datetime, format_time)

    # By default cattrs would take a string for a list, and a list for an object of defaults.
    converter.register_structure_hook_factory(
        _is_tuple, lambda kind: _requiring(list, _tuple_hook(converter, get_args(kind)))
    )
    converter.register_structure_hook_factory(
        is_dataclass, lambda kind: _requiring(dict, _fields_hook(converter, kind, upgrades))
    )
    converter.register_structure_hook_factory(_is_tagged, lambda kind: _tag_hook(converter, kind))
    converter.register_unstructure_hook_func(
        lambda kind: kind in (Marker, Resume),
        lambda marker: _OF_EVERY_MARKER | converter.unstructure(vars(marker)),
    )
    return converter


def _is_tuple(kind: Any) -> bool:
    return get_origin(kind) is tuple


def _is_tagged(kind: Any) -> bool:
    """Whether this is a union, such as `Action`, whose members differ by one field."""
    is_union = isinstance(kind, UnionType)
    return kind == Marker or (is_union and all(hasattr(each, "type") for each in get_args(kind)))


def _tag_hook(converter: "Converter", union: Any) -> Callable[[Any, Any], Any]:
    tag = "kind" if union == Marker else "type"
    members = {getattr(member, tag): member for member in get_args(union)}
    return lambda value, _: converter.structure(value, members[value[tag]])


def _fields_hook(converter: "Converter", kind: Any, upgrades: bool) -> Callable[[Any, Any], Any]:
    from cattrs.gen import make_dict_structure_fn, override

    seconds = (f.name for f in fields(kind) if f.type is int and f.name.endswith(_DURATIONS))
    bounded: dict[str, Any] = dict.fromkeys(seconds, override(struct_hook=_duration))
    build = make_dict_structure_fn(kind, converter, **bounded)
    if upgrades:
        from fleetrules.stored.upgrade import FROM_FORMAT_1  # it would delay gh's head start

        if step := FROM_FORMAT_1.get(kind.__name__):
            return lambda value, _: step(value, lambda upgraded: build(upgraded, kind))
    return build


def _whole_number(value: Any, _: Any) -> Any:
    if abs(_require_type(value, int)) >= 2**63:
        raise ValueError(value)
    return value


def _duration(value: Any, _: Any) -> Any:
    if abs(_require_type(value, int)) > _MAX_SECONDS:
        raise ValueError(value)
    return value


def _tuple_hook(converter: "Converter", items: tuple[Any, ...]) -> Callable[[Any, Any], Any]:
    kind = list[items[0]]  # type: ignore[valid-type]  # every tuple of ours holds one type
    as_list = converter.get_structure_hook(kind)

    def structure(value: list[Any], _: Any) -> tuple[Any, ...]:
        if items[-1] is not ... and len(value) != len(items):
            raise ValueError(value)
        return tuple(as_list(value, kind))

    return structure


def _requiring(shape: type, hook: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Wrap a structuring hook so that it refuses a JSON value of any type but `shape`."""
    return lambda value, kind: hook(_require_type(value, shape), kind)


def _require_type(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(value)
    return value


def _from_string(parse: Callable[[str], Any]) -> Callable[[Any, Any], Any]:
    def structure(value: Any, _: Any) -> Any:
        if (parsed := parse(_require_type(value, str))) is None:
            raise ValueError(value)
        return parsed

    return structure


def _parse_decimal(text: str) -> Decimal | None:
    whole, _, fraction = text.partition(".")
    plain = (whole + fraction).isascii() and (whole + fraction).isdigit()
    return Decimal(text) if plain and len(whole) <= 12 and len(fraction) <= MAX_DECIMALS else None
