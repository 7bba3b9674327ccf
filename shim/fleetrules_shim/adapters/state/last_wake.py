"""Keeps the last wake's result in `last-wake.json`.

Where that cannot be written, as on a full disk, an empty file says so: it needs no room.
"""

import os
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from fleetrules.formats import codec
from fleetrules.formats.text import Scrub, scrub_json
from fleetrules.wake.result import LastWake
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.system import files


class LastWakeFile:
    """`state` is None if the checkout's state folder is not known, or is another repository's."""

    def __init__(self, checkout: Path, state: Path | None) -> None:
        self._path = state and state / "last-wake.json"
        name = f"unrecorded-wake-{zlib.crc32(os.fsencode(checkout.resolve())):08x}"
        self._flags = [folder / name for folder in (state, config.config_path().parent) if folder]

    def read(self) -> LastWake | None:
        path = self._path
        return files.or_default(None, lambda: files.read_json(LastWake, path)) if path else None

    def write(self, result: LastWake, scrub: Scrub) -> None:
        if self._path is None:
            raise OSError("the state folder is not known")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        text = scrub_json(codec.to_json(result), scrub)
        files.write_atomically(self._path, f"{text}\n".encode(), durable=False)
        for flag in filter(os.path.exists, self._flags):
            with suppress(OSError):
                flag.unlink()

    def unrecorded_at(self) -> datetime | None:
        """When the last wake ran, if its result could not be written."""
        for flag in self._flags:
            with suppress(OSError):
                return datetime.fromtimestamp(flag.stat().st_mtime, UTC)
        return None

    def note_unrecorded(self, now: datetime) -> None:
        for flag in self._flags:
            with suppress(OSError):
                flag.parent.mkdir(parents=True, exist_ok=True)
                flag.touch()
                os.utime(flag, (now.timestamp(), now.timestamp()))
                return
