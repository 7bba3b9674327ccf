"""The files that an agent's own settings name, without which it would run differently."""

import json
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress

from fleetrules.agents.reader import Json
from fleetrules.formats.text import BOM

_COMMANDS = ("command", "args", "notify")
_SCRIPTS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")


def parse(name: str, text: str) -> Json:
    with suppress(ValueError, RecursionError):
        text = text.removeprefix(BOM)
        return Json(tomllib.loads(text) if name.endswith(".toml") else json.loads(text))
    return Json()


def named_files(
    settings: Json, places: Mapping[str, str], key: str = ""
) -> Iterator[tuple[str, bool]]:
    """Each path, and whether it counts only if it can be run. `places` are `~` and variables.

    Permission rules name secrets, and so may a command's arguments, so of those only scripts count.
    """
    for name, inner in (*settings.items(), *((key, each) for each in settings)):
        yield from named_files(inner, places, name)
    if settings.text and key.endswith(("_file", "_json")):
        yield _expanded(settings.text, places), False
    elif key in _COMMANDS:
        with suppress(ValueError):
            paths = (_expanded(word.rstrip(";"), places) for word in shlex.split(settings.text))
            yield from ((p, not p.endswith(_SCRIPTS)) for p in paths if p.startswith("/"))


def _expanded(word: str, places: Mapping[str, str]) -> str:
    start = r"^(?:(~)|\$(\w+)|\$\{(\w+)\})(?=/)"
    return re.sub(start, lambda found: places.get(found[1] or found[2] or found[3], found[0]), word)
