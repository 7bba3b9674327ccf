"""What verbs share: refusing, opening a checkout, `--since`, and JSON output."""

import json
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from fleetrules.formats.text import one_line, parse_time, scrub_json, scrubber
from fleetrules.model.rules import Assignment
from fleetrules.stored import codec
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.checkout import config
from fleetrules_shim.checkout.config_file import ConfigFile
from fleetrules_shim.checkout.finding import find_checkout
from fleetrules_shim.system import files
from fleetrules_shim.tick import describe_bug

_WAKE_WAIT_SECONDS = 120


class Refusal(Exception):
    """A verb cannot go on. `main` prints the message as one line, and exits with 1."""


def print_error(error: Exception) -> None:
    """Say in one line, with secrets hidden, why a verb gave up."""
    if isinstance(error, Refusal):
        reason = str(error)
    elif isinstance(error, OSError):
        reason = files.describe(error)
    else:
        reason = f"internal error: {describe_bug(error)}"
    print(f"fleetrules: {one_line(scrubber(os.environ)(reason), 1000)}", file=sys.stderr)


def open_config(options: Namespace, overrides: Sequence[Assignment] = ()) -> config.LocalConfig:
    """Open the checkout as a wake would, with the keys."""
    return config.open_with_keys(find_checkout(options.checkout), os.environ, overrides)


def open_machine(options: Namespace) -> Machine:
    """Open the checkout for reading. Refuse a state folder that is another repository's."""
    machine = Machine(open_config(options), writes=False)
    if wrong := machine.wrong_repository():
        raise Refusal(str(wrong))
    return machine


def listed_checkouts(file: ConfigFile) -> list[Path]:
    if not file.checkouts():
        raise Refusal(f"{file.path} lists no checkout; run fleetrules init in each")
    return file.checkouts()


@contextmanager
def between_wakes(machine: Machine) -> Iterator[None]:
    """Hold the wake's lock, as every verb that writes must. Wait for a running wake to end."""
    with machine.locked(_WAKE_WAIT_SECONDS) as ours:
        if not ours:
            raise Refusal(f"a wake has been running for over {_WAKE_WAIT_SECONDS} s; try again")
        yield


def parse_since(text: str, now: datetime) -> datetime:
    """The time that `--since` means. Refuse text that is no date, time or age."""
    if age := re.fullmatch(r"([0-9]{1,4})([mhdw])", text):
        minutes = {"m": 1, "h": 60, "d": 1440, "w": 10080}[age[2]]
        return now - timedelta(minutes=int(age[1]) * minutes)
    time = parse_time(text) or parse_time(f"{text}Z") or parse_time(f"{text}T00:00Z")
    if time is None:
        raise Refusal(f"--since {text}: not a date (2026-09-05), a UTC time or an age (12h, 7d)")
    return time


def print_json(value: object = None, **more: object) -> None:
    """Print one JSON object: `format_version`, the fields of `value`, and `more`."""
    document: dict[str, Any] = {"format_version": codec.format_of(type(value))}
    document |= (codec.to_plain(value) or {}) | codec.to_plain(more)
    # ASCII only: board text must not carry an escape code to a terminal, even inside JSON.
    print(scrub_json(json.dumps(document, indent=2), scrubber(os.environ)))
