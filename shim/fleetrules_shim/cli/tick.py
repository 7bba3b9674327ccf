"""`tick`: one wake, as a scheduler runs it."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fleetrules.formats import log_lines
from fleetrules.formats.text import scrubber
from fleetrules_shim import tick as shim
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.system.files import UnknownError
from fleetrules_shim.adapters.system.log import Log, append
from fleetrules_shim.cli import keys
from fleetrules_shim.cli.common import add_flags
from fleetrules_shim.cli.script import add_wake_flags

_EXIT_LINE = "=== MANAGER TICK EXIT code={} ==="


def tick_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout")
    add_wake_flags(parser)
    parser.add_argument(
        "--log", type=Path, metavar="FILE", help="append the output and the exit line"
    )
    parser.add_argument(
        "--env-file",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="NAME=value lines that only their owner can read, if the file exists",
    )


def tick(options: Namespace) -> int:
    _load_env_files(options.env_file, options.log)
    if options.log:
        options.log.parent.mkdir(parents=True, exist_ok=True)
        # Fail now if the log cannot be written: later writes to it fail in silence.
        options.log.open("ab").close()
    log = Log(scrubber(os.environ), options.log)
    try:
        checkout = config.find_checkout(options.checkout)
    except UnknownError as error:
        log.failed(log_lines.unknown(error.unknown))
        code = 1
    else:
        code = shim.tick(
            checkout, os.environ, log, dry_run=options.dry_run, post_status=not options.no_board
        )
    if options.log:
        append(options.log, _EXIT_LINE.format(code))
    return code


def _load_env_files(paths: list[Path], log_file: Path | None) -> None:
    """Add the files' variables to this process's environment.

    A scheduler throws stderr away, so a failure is also written to the log.
    """
    try:
        for path in paths:
            os.environ.update(keys.read(path))
    except UnknownError as error:
        if log_file:
            log_file.parent.mkdir(parents=True, exist_ok=True)
            append(log_file, f"manager-tick: {log_lines.failed(log_lines.unknown(error.unknown))}")
            append(log_file, _EXIT_LINE.format(1))
        raise
