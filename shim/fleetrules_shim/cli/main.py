"""The `fleetrules` command: the table of verbs. Only the chosen verb's module is loaded.

To add a verb, add a row. For the verb `why`, the row's module defines `why(options)`, which
returns the exit code, and `why_arguments(parser)` if the verb takes any.
"""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from fleetrules_shim.cli.script import exit_code

# The verb with the arguments of its example, its module, and its help. In the order of --help.
_VERBS = (
    ("demo", "demo", "watch a small fleet work, in a temporary folder"),
    ("init --agent claude", "init", "set this checkout and its repository up for a fleet"),
    ("run", "run", "wake now, then at each interval and whenever an agent ends"),
    (
        "install . --repo acme/app --board 1 --machine desk --agent claude",
        "install",
        "the local part of init: the tick script and the settings",
    ),
    ("uninstall .", "install", "put back the script that install replaced"),
    ("doctor", "doctor.main", "check programs, login, board, rules and leftovers"),
    ("schedule systemd", "schedule", "print an entry for this system's scheduler, or a CronJob"),
    ("plan --set max-lanes=8", "plan", "what a wake would do now, and why not the rest"),
    ("snapshot --out wake.json", "plan", "save the board, rules and state, to try changes on"),
    ("replay --since 7d --set max-lanes=8", "replay", "plan recorded wakes again, offline"),
    ("why 7", "why", "why one issue starts or waits"),
    ("rules", "rules", "each setting's value and source; exit 1 on a bad one"),
    ("lanes", "report", "what runs on this machine"),
    ("report --since 24h", "report", "what needs a person, what was delivered, and its cost"),
    ("logs 7 --follow", "logs", "a lane's latest turn, as a transcript"),
    ("tick --log manager.log", "tick", "run one wake: start ready issues, and settle ended ones"),
    ("stop 7 8", "stop", "stop running agents; their work is kept"),
    ("release 7 8", "stop", "give up our claims, so that the issues can start again"),
    ('resolve "relogin pi on desk"', "stop", "resolve one alarm or end one agent's pause, or all"),
    ("prune --yes", "prune", "list the worktrees of finished issues that can go"),
    ("sandbox -- npm test", "sandbox", "run a command in a lane's sandbox, as to log in"),
    ("pod", "pod", "not for people: run a lane inside its Kubernetes Job"),
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a verb and return its exit code. Without `argv`, a `tick` ends the process itself."""
    if argv is None and sys.argv[1:2] == ["tick"]:
        gc.disable()  # as fast as `script.py`, which says why
        os._exit(exit_code(lambda: _run(sys.argv[1:])))
    return exit_code(lambda: _run(sys.argv[1:] if argv is None else argv))


def _run(argv: Sequence[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows pipe would use the ANSI code page
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        options = parse_arguments(argv)
        code: int = options.run(options)
    except BrokenPipeError:
        raise
    except Exception as error:
        # Imported here, since it loads the whole shim, which must come after `gc.disable`.
        from fleetrules_shim.cli.common import print_error

        print_error(error)
        return 1
    return code


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # slow, and no wake needs it

        print(f"fleetrules {version('fleetrules')}")
        parser.exit()


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. `run` in the result is the chosen verb's function."""
    parser = argparse.ArgumentParser(
        prog="fleetrules",
        description="The manager of a fleet of AI coding agents. Run it inside the checkout.",
        epilog="example: fleetrules plan",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="print the version")
    verbs = parser.add_subparsers(title="verbs", metavar="VERB", required=True)
    chosen = next((word for word in argv if not word.startswith("-")), None)
    for example, module_name, summary in _VERBS:
        name, epilog = example.split()[0], f"example: fleetrules {example}"
        verb = verbs.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        if name == chosen:
            module = importlib.import_module(f"fleetrules_shim.cli.{module_name}")
            verb.set_defaults(run=getattr(module, name))
            if add_arguments := getattr(module, f"{name}_arguments", None):
                add_arguments(verb)
    return parser.parse_args(argv)
