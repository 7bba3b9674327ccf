"""What every view prints for `--json`, and shows while it waits for the board."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fleetrules.formats import codec
from fleetrules.formats.text import scrubber


def print_json(value: object = None, **more: object) -> None:
    document: dict[str, Any] = {"format_version": codec.FORMAT_VERSION}
    document |= (codec.to_plain(value) or {}) | codec.to_plain(more)
    # ASCII only: board text must not carry an escape code to a terminal, even inside JSON.
    print(scrubber(os.environ)(json.dumps(document, indent=2)))


@contextmanager
def progress() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from fleetrules_shim.cli.views import screen

    with screen.console(sys.stderr).status("Reading the board…"):
        yield
