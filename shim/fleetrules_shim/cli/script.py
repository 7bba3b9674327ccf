"""The module that `manager-tick.sh` runs, with its checkout and then the script's own flags."""

import argparse
import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path


def add_wake_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="read everything, write nothing")
    parser.add_argument("--no-board", action="store_true", help="do not post the status comment")


def exit_code(work: Callable[[], int]) -> int:
    """Run `work`, and flush its output. Ctrl+C, a closed pipe and a full disk end it quietly."""
    try:
        try:
            return work()
        finally:  # also after `--help`, or Python's own flush would fail, and exit with 120
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
    except OSError:  # as in `fleetrules plan | head`; nothing more can be said
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        return 1
    except KeyboardInterrupt:
        return 130


def main(checkout: str, *flags: str) -> int:
    parser = argparse.ArgumentParser(
        prog="manager-tick.sh",
        description="One wake of the fleet's manager. Exit 0 is a clean wake, 1 a failure.",
        epilog="example: sh scripts/fleet/manager-tick.sh --dry-run",
        allow_abbrev=False,
    )
    add_wake_flags(parser)
    options = parser.parse_args(flags)

    # Imported here, so that they come after `gc.disable` and a usage error need not wait.
    from fleetrules.formats.text import scrubber
    from fleetrules_shim.system import files
    from fleetrules_shim.system.log import Log
    from fleetrules_shim.tick import tick

    folder, log = Path(files.native_path(checkout, os.environ)), Log(scrubber(os.environ))
    return tick(folder, os.environ, log, dry_run=options.dry_run, post_status=not options.no_board)


if __name__ == "__main__":
    # A wake is short, and has flushed all that it wrote. Collecting garbage while importing, and
    # taking the interpreter apart afterwards, would cost it a quarter of its own time.
    gc.disable()
    os._exit(exit_code(lambda: main(*sys.argv[1:])))
