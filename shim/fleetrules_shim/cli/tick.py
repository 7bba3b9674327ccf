"""`tick`: one wake, as a scheduler runs it."""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from fleetrules.formats import log_lines
from fleetrules.formats.text import scrubber
from fleetrules.model.trouble import Failed
from fleetrules_shim import tick as shim
from fleetrules_shim.checkout import keys
from fleetrules_shim.checkout.finding import find_checkout
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.cli.script import add_wake_flags
from fleetrules_shim.system import files
from fleetrules_shim.system.files import UnknownError
from fleetrules_shim.system.log import Log, append

EXIT_LINE = "=== MANAGER TICK EXIT code={} ==="


def command_for(checkout: Path) -> list[str]:
    """The command that wakes a checkout, whatever the folder and Python's variables are."""
    return [
        sys.executable,
        "-E",
        "-P",
        "-m",
        "fleetrules_shim",
        "tick",
        "--checkout",
        str(checkout),
    ]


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
        help="in place of keys.env: NAME=value lines that only their owner can read",
    )


def tick(options: Namespace) -> int:
    unusable = _open_log(options.log)
    log = Log(scrubber(os.environ), options.log)
    try:
        checkout = find_checkout(options.checkout)
    except UnknownError as error:
        log.failed(log_lines.unknown(error.unknown))
        if options.checkout.is_absolute() and not options.dry_run:  # as `run` and timers name it
            with suppress(OSError):
                keys.load(os.environ, options.env_file)
            shim.conclude(options.checkout, os.environ, log, None, None)
    else:
        if unusable:
            shim.fail_early(checkout, os.environ, log, unusable, dry_run=options.dry_run)
        else:
            shim.tick(
                checkout,
                os.environ,
                log,
                dry_run=options.dry_run,
                post_status=not options.no_board,
                env_files=options.env_file,
            )
    code = 1 if log.failures else 0
    if options.log:
        append(options.log, EXIT_LINE.format(code))
    return code


def _open_log(log_file: Path | None) -> Failed | None:
    try:
        if log_file:
            log_file.parent.mkdir(parents=True, exist_ok=True)
            log_file.open("ab").close()  # later writes to it fail in silence
    except OSError as error:
        return log_lines.file_unusable(files.describe(error))
    return None
