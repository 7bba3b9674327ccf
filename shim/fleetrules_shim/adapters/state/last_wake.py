"""Keeps the last wake's result in `last-wake.json`.

A wake that does not know its state folder keeps it beside `config.toml`. Where neither can be
written, as on a full disk, an empty file says so: it needs no room.
"""

import os
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from fleetrules.formats.text import Scrub, scrub_json
from fleetrules.stored import codec
from fleetrules.wake.result import LastWake
from fleetrules_shim.checkout.config_file import beside_config
from fleetrules_shim.system import files


class LastWakeFile:
    """`state` is None if the checkout's state folder is not known, or is another repository's."""

    def __init__(self, checkout: Path, state: Path | None) -> None:
        self._spare = beside_config("last-wake", checkout).with_suffix(".json")
        self._path = state / "last-wake.json" if state else self._spare
        flag = beside_config("unrecorded-wake", checkout)
        self._flags = [state / flag.name, flag] if state else [flag]

    def read(self) -> LastWake | None:
        usual, spare = map(_read, (self._path, self._spare))
        if spare and usual:  # the spare one's wake read no board
            return replace(usual, at=spare.at, failures=spare.failures, needs=spare.needs)
        return spare or usual

    def write(self, result: LastWake, scrub: Scrub) -> None:
        files.make_private(self._path.parent)
        text = scrub_json(codec.to_json(result), scrub)
        files.write_atomically(self._path, f"{text}\n".encode(), durable=False)
        for outdated in filter(os.path.exists, {*self._flags, self._spare} - {self._path}):
            with suppress(OSError):
                outdated.unlink()

    def unrecorded_at(self) -> datetime | None:
        """When the last wake ran, if its result could not be written."""
        for flag in self._flags:
            with suppress(OSError):
                return datetime.fromtimestamp(flag.stat().st_mtime, UTC)
        return None

    def note_unrecorded(self, now: datetime) -> None:
        for flag in self._flags:
            with suppress(OSError):
                files.make_private(flag.parent)
                flag.touch()
                os.utime(flag, (now.timestamp(), now.timestamp()))
                return


def _read(path: Path) -> LastWake | None:
    return files.or_default(None, lambda: files.read_json(LastWake, path))
