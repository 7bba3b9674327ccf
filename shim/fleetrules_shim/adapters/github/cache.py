"""What the last read learned, so that the next one asks only for what changed.

It can be deleted at any time; one that is damaged or of another version is ignored.
"""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fleetrules_shim.adapters.system import files

_VERSION = 2


@dataclass
class Cache:
    """`threads` maps an issue's number to {"until": time, "comments": {id: node or None}}.

    Every edit before `until` is in it. A comment without a protocol line is only its id.
    `contested` and `edited` are the issues that the last read had to ask for in a second request.
    """

    repository: str
    viewer: str = ""
    threads: dict[str, Any] = field(default_factory=dict)
    contested: list[int] = field(default_factory=list)
    edited: list[int] = field(default_factory=list)


def load(path: Path, repository: str) -> Cache:
    header, _, body = files.read_bytes(path).value_or(b"").partition(b"\n")
    if header == _header(body):
        cache = Cache(**json.loads(body))
        if cache.repository == repository:
            return cache
    return Cache(repository)


def save(path: Path, cache: Cache) -> None:
    body = json.dumps(vars(cache), separators=(",", ":")).encode()
    with suppress(OSError):
        files.write_atomically(path, _header(body) + b"\n" + body, durable=False)


def _header(body: bytes) -> bytes:
    return json.dumps({"format_version": _VERSION, "crc32": zlib.crc32(body)}).encode()
