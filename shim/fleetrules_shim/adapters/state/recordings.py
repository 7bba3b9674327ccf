"""Each real wake's inputs, plan and outcome, for `replay`. The oldest are dropped first."""

import gzip
import os
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from fleetrules.formats.text import Scrub, decode, parse_time, scrub_json
from fleetrules.model.trouble import Unknown
from fleetrules.stored import codec
from fleetrules_shim.system import files
from fleetrules_shim.system.files import UnknownError, or_raise

if TYPE_CHECKING:
    from fleetrules import Recording

MAX_TOTAL_BYTES = 48_000_000
_MAX_COUNT = 14 * 288
_SUFFIX = ".json.gz"


class Recordings:
    """Some recorded wakes. Each pass over them reads one file at a time."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __iter__(self) -> "Iterator[Recording | Unknown]":
        for path in self.paths:
            try:
                yield read(path)
            except UnknownError as error:
                yield error.unknown


def save(state: Path, recording: "Recording", scrub: Scrub) -> None:
    folder = state / "wakes"
    folder.mkdir(exist_ok=True)
    sizes = {e.name: e.stat().st_size for e in os.scandir(folder) if e.name.endswith(_SUFFIX)}
    stamp = _stamp(recording.board.taken_at)
    name = f"{stamp}-{sum(name.startswith(stamp) for name in sizes):02}{_SUFFIX}"
    text = scrub_json(codec.to_json(recording, indent=None), scrub)
    data = gzip.compress(text.encode(), compresslevel=6)
    files.write_atomically(folder / name, data, durable=False)

    total, count = sum(sizes.values()) + len(data), len(sizes) + 1
    for oldest in sorted(sizes):
        if total <= MAX_TOTAL_BYTES and count <= _MAX_COUNT:
            break
        (folder / oldest).unlink()
        total, count = total - sizes[oldest], count - 1


def find(state: Path, wake: str) -> Path:
    """The file of a wake: `last`, or the latest that began by the time that `wake` names."""
    folder = state / "wakes"
    recorded = sorted(folder.glob(f"*{_SUFFIX}"))
    if wake != "last":
        time = parse_time(wake) or parse_time(f"{wake}Z")
        if time is None:
            raise UnknownError(wake, "not 'last', a file, or a time such as 2026-09-05T17:18:26Z")
        recorded = [path for path in recorded if path.name.partition("-")[0] <= _stamp(time)]
    if not recorded:
        by = "" if wake == "last" else f" by {wake}"
        raise UnknownError(folder, f"no wake is recorded{by}")
    return recorded[-1]


def since(state: Path, time: datetime | None) -> Recordings:
    """The wakes that began at a time or after it, oldest first."""
    folder, first = state / "wakes", _stamp(time) if time else ""
    try:
        names = sorted(os.listdir(folder))
    except FileNotFoundError:
        names = []
    except OSError as error:
        raise UnknownError(folder, error.strerror or str(error)) from error
    return Recordings([folder / n for n in names if n.endswith(_SUFFIX) and n >= first])


def read(path: Path) -> "Recording":
    from fleetrules import Recording  # it brings the planner, which a wake loads later

    return or_raise(codec.from_json(Recording, read_document(path), str(path)))


def read_document(path: Path) -> str:
    """The JSON text of a snapshot or a recording, packed or not."""
    content = files.read_bytes(path, codec.MAX_CHARACTERS)
    if content.startswith(b"\x1f\x8b"):
        try:
            content = zlib.decompressobj(wbits=31).decompress(content, codec.MAX_CHARACTERS + 1)
        except zlib.error as error:
            raise UnknownError(path, f"cannot be unpacked: {error}") from error
    return or_raise(decode(content, str(path)))


def _stamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y%m%dT%H%M%SZ}"
