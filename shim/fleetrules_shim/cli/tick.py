"""`tick`: one wake, as a scheduler runs it."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fleetrules.formats import log_lines
from fleetrules.formats.text import scrubber
from fleetrules.model.trouble import Failed
from fleetrules_shim import tick as shim
from fleetrules_shim.checkout import config, keys
from fleetrules_shim.cli.common import add_flags
from fleetrules_shim.cli.script import add_wake_flags
from fleetrules_shim.system import files
from fleetrules_shim.system.files import UnknownError
from fleetrules_shim.system.log import Log, append

EXIT_LINE = "=== MANAGER TICK EXIT code={} ==="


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
    unusable = _prepare(options.env_file, options.log)
    log = Log(scrubber(os.environ), options.log)
    try:
        checkout = config.find_checkout(options.checkout)
    except UnknownError as error:
        log.failed(log_lines.unknown(error.unknown))
    else:
        if unusable:
            shim.fail_early(checkout, os.environ, log, unusable, dry_run=options.dry_run)
        else:
            post_status = not options.no_board
            shim.tick(checkout, os.environ, log, dry_run=options.dry_run, post_status=post_status)
    code = 1 if log.failures else 0
    if options.log:
        append(options.log, EXIT_LINE.format(code))
    return code


def _prepare(env_files: list[Path], log_file: Path | None) -> Failed | None:
    """Open the log, and add the files' variables to this process's environment."""
    try:
        if log_file:
            log_file.parent.mkdir(parents=True, exist_ok=True)
            log_file.open("ab").close()  # later writes to it fail in silence
        for path in env_files:
            os.environ.update(keys.read(path))
    except UnknownError as error:
        return log_lines.unknown(error.unknown)
    except OSError as error:
        return Failed("could not use a file", files.describe(error))
    return None
