"""`config.toml`: each checkout's table, `[defaults]` and `[pool]`, as settings with their lines."""

import json
import os
import re
import tomllib
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import platformdirs

from fleetrules.formats.text import BOM
from fleetrules.model.rules import Assignment, Tier, split_setting
from fleetrules.rules.settings import TABLE
from fleetrules.stored.codec import wrong_version
from fleetrules_shim.system import files
from fleetrules_shim.system.files import UnknownError

CONFIG_VERSION = 1
_Table = tuple[str, ...]
_MAX_PARTS = 20  # tomllib takes memory by the square of a dotted key's parts; ours have three
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(rf"(?m)^[ \t[]*+(?:{_KEY_PART}\.[ \t]*+){{{_MAX_PARTS}}}")


def config_path() -> Path:
    return platformdirs.user_config_path("fleetrules", appauthor=False) / "config.toml"


def beside_config(name: str, folder: Path) -> Path:
    """A file about a folder that may be gone, in the one place that every wake can find."""
    return config_path().with_name(f"{name}-{zlib.crc32(os.fsencode(folder.resolve())):08x}")


class ConfigFile:
    """The user's file, which may be absent. Raises UnknownError if it is not of this shape."""

    def __init__(self, *, absent: bool = False) -> None:
        self.path = path = config_path()
        self._text = "" if absent else files.read_text(path, optional=True).removeprefix(BOM)
        if found := _LONG_KEY.search(self._text):
            line = self._text.count("\n", 0, found.start()) + 1
            raise UnknownError(f"{path}:{line}", f"a key has more than {_MAX_PARTS} parts")
        try:
            document = tomllib.loads(self._text)
            json.dumps(document, default=str)  # as its values will be, however deep or huge
        except (ValueError, RecursionError) as error:
            raise UnknownError(path, f"not TOML: {error}") from error
        if (version := document.pop("format_version", CONFIG_VERSION)) != CONFIG_VERSION:
            raise UnknownError(path, wrong_version(version, CONFIG_VERSION))
        self._checkouts, self._pool = document.pop("checkouts", {}), document.pop("pool", None)
        self._defaults = document.pop("defaults", {})
        tables: list[object] = [
            self._checkouts,
            self._defaults,
            {} if self._pool is None else self._pool,
        ]
        tables += self._checkouts.values() if isinstance(self._checkouts, dict) else ()
        if document or not all(isinstance(table, dict) for table in tables):
            where = 'a [checkouts."<path>"] table, or under [defaults] or [pool]'
            raise UnknownError(path, f"every setting belongs in {where}")
        for key in self._checkouts:
            if not _path_of(key).root:
                raise UnknownError(self._place("checkouts", key), f"{key} must be a whole path")

    def checkouts(self) -> list[Path]:
        return list(dict.fromkeys(map(_path_of, self._checkouts)))

    def tables(self) -> list[tuple[Assignment, ...]]:
        return [self._settings(v, ("checkouts", k), "config") for k, v in self._checkouts.items()]

    def lists(self, checkout: Path) -> bool:
        return bool(self.key_of(checkout))

    def key_of(self, checkout: Path) -> str:
        """The checkout's key as it is spelt, or nothing. Two tables for it raise UnknownError."""
        key, *others = _keys_for(checkout, self._checkouts) or [""]
        if others:
            reason = f"is a second table for {key}; move its settings into the first"
            raise UnknownError(self._place("checkouts", others[0]), reason)
        return key

    def own_settings(self, checkout: Path) -> tuple[Assignment, ...]:
        key = self.key_of(checkout)
        return self._settings(self._checkouts.get(key, {}), ("checkouts", key), "config")

    def settings(self, checkout: Path) -> tuple[Assignment, ...]:
        defaults = self._settings(self._defaults, ("defaults",), "default")
        return (*self.own_settings(checkout), *defaults)

    @property
    def pool(self) -> tuple[Assignment, ...] | None:
        return None if self._pool is None else self._settings(self._pool, ("pool",), "config")

    def _settings(
        self, values: Mapping[str, Any], table: _Table, tier: Tier
    ) -> tuple[Assignment, ...]:
        place = partial(self._place, *table)
        return tuple(Assignment(n, _as_text(n, v), tier, place(n)) for n, v in values.items())

    def _place(self, *key: str) -> str:
        line = self._lines.get(key)
        return f"{self.path}:{line}" if line else str(self.path)

    @cached_property
    def _lines(self) -> dict[_Table, int]:
        return dict(_keys_by_line(self._text.splitlines()))


def notify_command_alone(checkout: Path) -> tuple[Assignment, ...]:
    """That one setting, from a `config.toml` that has a mistake elsewhere."""
    lines = _LONG_KEY.sub("#", files.text_or_empty(config_path())).splitlines()
    name = "notify-command"
    numbers = dict(_keys_by_line(lines))
    keys = _keys_for(checkout, (table[1] for table in numbers if len(table) == 3))
    places = (*(("checkouts", key, name) for key in keys), ("defaults", name))
    if number := next(filter(None, map(numbers.get, places)), 0):
        for end in range(number, number + 20):  # its array may span lines
            with suppress(ValueError, KeyError, RecursionError):
                value = tomllib.loads("\n".join(lines[number - 1 : end]))[name]
                return (Assignment(name, _as_text(name, value), "config"),)
    return ()


def _keys_for(checkout: Path, keys: Iterable[str]) -> list[str]:
    """The keys that name this checkout, however they spell its path."""
    wanted = _path_of(str(checkout))
    return [k for k in keys if (path := _path_of(k)) == wanted or files.same_path(path, wanted)]


def _path_of(key: str) -> Path:
    path = Path(files.native_path(key, os.environ))
    if path.parts[:1] == ("~",):
        path = files.home(os.environ).joinpath(*path.parts[1:])
    with suppress(ValueError):  # this locale cannot encode it
        return path.resolve() if path.root else path
    return path


def _as_text(name: str, value: object) -> str:
    if isinstance(value, list) and not (name in TABLE and TABLE[name].type.is_json):
        return ",".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _keys_by_line(lines: list[str]) -> Iterator[tuple[_Table, int]]:
    """Each table and key with its line's number, since tomllib keeps no positions."""
    table: _Table = ()
    for number, line in enumerate(lines, start=1):
        if line.lstrip().startswith("["):
            with suppress(tomllib.TOMLDecodeError, RecursionError):  # it is a part of an array
                inner, table = tomllib.loads(line), ()
                while isinstance(inner, dict) and inner:
                    [(name, inner)] = inner.items()
                    table += (name,)
                yield table, number
        # A quoted key may itself hold `=`, as in `"agent[size=L]" = "pi"`.
        elif found := split_setting(line.replace('"', "").replace("'", "")):
            yield (*table, found[0]), number
