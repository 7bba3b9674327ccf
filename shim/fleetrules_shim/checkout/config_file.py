"""`config.toml`: each checkout's table, `[defaults]` and `[pool]`, as settings with their lines."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import platformdirs

from fleetrules.formats.codec import wrong_version
from fleetrules.formats.text import BOM
from fleetrules.model.rules import Assignment, Tier, split_setting
from fleetrules.rules.settings import TABLE
from fleetrules_shim.system import files
from fleetrules_shim.system.files import UnknownError

CONFIG_VERSION = 1
_Table = tuple[str, ...]
_MAX_PARTS = 20  # tomllib takes memory by the square of a dotted key's parts; ours have three
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(rf"(?m)^[ \t[]*+(?:{_KEY_PART}\.[ \t]*+){{{_MAX_PARTS}}}")


def config_path() -> Path:
    return platformdirs.user_config_path("fleetrules", appauthor=False) / "config.toml"


class ConfigFile:
    """The user's file, which may be absent. Raises UnknownError if it is not of this shape."""

    def __init__(self) -> None:
        self.path = path = config_path()
        self._text = files.read_text(path, optional=True).removeprefix(BOM)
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

    def checkouts(self) -> list[Path]:
        return list(map(Path, self._checkouts))

    def lists(self, checkout: Path) -> bool:
        return bool(self.entry_of(checkout))

    def entry_of(self, checkout: Path) -> str:
        """The checkout's key, or nothing if it has no entry."""
        return key if (key := key_for(checkout, self._checkouts)) in self._checkouts else ""

    def own_settings(self, checkout: Path) -> tuple[Assignment, ...]:
        key = key_for(checkout, self._checkouts)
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
        def place(name: str) -> str:
            line = self._lines.get((*table, name))
            return f"{self.path}:{line}" if line else str(self.path)

        return tuple(Assignment(n, _as_text(n, v), tier, place(n)) for n, v in values.items())

    @cached_property
    def _lines(self) -> dict[_Table, int]:
        return dict(_keys_by_line(self._text.splitlines()))


def notify_command_alone(checkout: Path) -> tuple[Assignment, ...]:
    """That one setting, from a `config.toml` that has a mistake elsewhere."""
    lines = _LONG_KEY.sub("#", files.text_or_empty(config_path())).splitlines()
    name = "notify-command"
    numbers = dict(_keys_by_line(lines))
    key = key_for(checkout, {table[1]: 0 for table in numbers if len(table) == 3})
    if number := numbers.get(("checkouts", key, name)) or numbers.get(("defaults", name)):
        for end in range(number, number + 20):  # its array may span lines
            with suppress(ValueError, KeyError, RecursionError):
                value = tomllib.loads("\n".join(lines[number - 1 : end]))[name]
                return (Assignment(name, _as_text(name, value), "config"),)
    return ()


def key_for(checkout: Path, checkouts: Mapping[str, Any]) -> str:
    """The checkout's key in `config.toml`, however the path is spelled there."""
    if (usual := _resolved(checkout)) in checkouts:
        return usual
    wanted = os.path.normcase(usual)
    spelled = (key for key in checkouts if os.path.normcase(_resolved(Path(key))) == wanted)
    return next(spelled, usual)


def _resolved(path: Path) -> str:
    with suppress(ValueError):  # this locale cannot encode it
        return path.resolve().as_posix()
    return path.as_posix()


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
