"""What the last read learned, so that the next one asks only for what changed.

It can be deleted at any time; one that is damaged or of another version is ignored.
"""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

from fleetrules_shim.adapters.github.shape import PAGES, Shape
from fleetrules_shim.adapters.system import files

_VERSION = 4


@dataclass
class Cache:
    """`threads` maps an issue's number to the fields of its `Thread`.

    They hold only for the same `repository_id`, `viewer` and `trusted`. `contested` and `edited`
    are the issues that the last read had to ask about in a second request. `page_ends` is that
    of `Pulls`.
    """

    repository_id: int | None = None
    viewer: str = ""
    trusted: list[str] = field(default_factory=list)
    threads: dict[str, Any] = field(default_factory=dict)
    next_author: int = 0
    contested: list[int] = field(default_factory=list)
    edited: list[int] = field(default_factory=list)
    page_ends: dict[str, str] = field(default_factory=dict)
    page: int = PAGES[-1]
    grows_in: int = 0
    lacks: list[str] = field(default_factory=list)
    lacks_on: str = ""

    def shape(self, today: date) -> Shape:
        """A server may have been upgraded, so what it lacks is found out anew each day."""
        lacks = self.lacks if self.lacks_on == today.isoformat() else ()
        return Shape(self.page, self.grows_in, frozenset(lacks))

    def with_shape(self, shape: Shape, today: date) -> "Cache":
        lacks, day = sorted(shape.lacks), today.isoformat() if shape.lacks else ""
        return replace(self, page=shape.page, grows_in=shape.grows_in, lacks=lacks, lacks_on=day)


def load(path: Path) -> Cache:
    header, _, body = files.read_bytes(path).value_or(b"").partition(b"\n")
    return Cache(**json.loads(body)) if header == _header(body) else Cache()


def save(path: Path, cache: Cache) -> None:
    body = json.dumps(vars(cache), separators=(",", ":")).encode()
    with suppress(OSError):
        files.write_atomically(path, _header(body) + b"\n" + body, durable=False)


def _header(body: bytes) -> bytes:
    return json.dumps({"format_version": _VERSION, "crc32": zlib.crc32(body)}).encode()
