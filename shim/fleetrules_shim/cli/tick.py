"""`tick`: one wake, as a scheduler runs it."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from returns.pipeline import is_successful

from fleetrules.formats import log_lines
from fleetrules.formats.text import scrubber
from fleetrules_shim import tick as ticking
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.system import log as logs
from fleetrules_shim.adapters.system.files import UnknownError
from fleetrules_shim.cli import keys
from fleetrules_shim.cli.common import add_checkout, required
from fleetrules_shim.cli.script import add_wake_flags


def tick_arguments(parser: ArgumentParser) -> None:
    add_checkout(parser)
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
    _load_env_files(options)
    if options.log:
        options.log.parent.mkdir(parents=True, exist_ok=True)
        # Say now if it cannot be written; later lines are best effort.
        options.log.open("ab").close()
    log = logs.Log(scrubber(os.environ), options.log)
    try:
        found = config.find_checkout(options.checkout)
    except UnknownError as error:
        log.failed(log_lines.unknown(error.unknown))
        code = 1
    else:
        code = ticking.tick(
            found, os.environ, log, dry_run=options.dry_run, post_status=not options.no_board
        )
    if options.log:
        logs.append(options.log, f"=== MANAGER TICK EXIT code={code} ===")
    return code


def _load_env_files(options: Namespace) -> None:
    """Into this process. A scheduler throws stderr away, so a failure also goes to the log."""
    for path in options.env_file:
        variables = keys.read(path)
        if not is_successful(variables) and options.log:
            options.log.parent.mkdir(parents=True, exist_ok=True)
            failure = log_lines.failed(log_lines.unknown(variables.failure()))
            logs.append(options.log, f"manager-tick: {failure}")
            logs.append(options.log, "=== MANAGER TICK EXIT code=1 ===")
        os.environ.update(required(variables))
