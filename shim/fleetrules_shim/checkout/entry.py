"""A checkout's entry: what is settled about it once, and kept in its git folder.

The entry moves with the checkout, and is the same from every shell. `config.toml` cannot hold it,
since that knows a checkout only by its path.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple

from fleetrules.stored.codec import wrong_version
from fleetrules_shim.system import files
from fleetrules_shim.system.files import UnknownError
from fleetrules_shim.system.git import own_git_dir

FILE = "fleetrules.json"
_VERSION = 1


class Entry(NamedTuple):
    """`id` names the folders that `install` gives it. `path` is where it was, read in `encoding`.

    `listed` says that `config.toml` had a table for that path. `branch` is the one on which
    `install` last ran, and None until that is known. `home` and `temporary` hold the default
    folders; they are empty until a wake has settled them.
    """

    id: str
    path: str
    encoding: str
    listed: bool = False
    branch: str | None = None
    home: str = ""
    temporary: str = ""


def read_entry(checkout: Path) -> Entry | None:
    folder = own_git_dir(checkout)
    found = folder and read_record(folder / FILE, **Entry.__annotations__)
    return Entry(**found) if found else None


def write_entry(checkout: Path, entry: Entry) -> None:
    """An exported copy has no git folder, and keeps no entry."""
    if (folder := own_git_dir(checkout)) and entry != read_entry(checkout):
        write_record(folder / FILE, entry._asdict())


def read_record(path: Path, /, **kinds: type | UnionType) -> dict[str, Any] | None:
    """The fields of a small JSON file, if it is there. The codec would slow every wake."""
    if not os.path.exists(path):
        return None
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(files.read_bytes(path)), dict):
            if (written := found.get("format_version", _VERSION)) != _VERSION:
                raise UnknownError(path, wrong_version(written, _VERSION))
            if all(name in found and isinstance(found[name], kinds[name]) for name in kinds):
                return {name: found[name] for name in kinds}
    raise UnknownError(path, "is damaged; delete it, and run: fleetrules install .")


def write_record(path: Path, fields: Mapping[str, object]) -> None:
    text = json.dumps({"format_version": _VERSION, **fields}, indent=2)
    files.write_atomically(path, f"{text}\n".encode())
