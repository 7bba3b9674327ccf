"""The verbs of `fleetrules`, and their flags."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from fleetrules.formats.quoting import one_line
from fleetrules.model.rules import Assignment, split_setting
from fleetrules_shim.adapters.system import files
from fleetrules_shim.adapters.system.secrets import scrubber
from fleetrules_shim.cli import acting, logs, looking
from fleetrules_shim.cli.refusal import Refusal
from fleetrules_shim.cli.script import add_wake_flags
from fleetrules_shim.cli.setup import env_file, schedule
from fleetrules_shim.cli.setup import verbs as setup
from fleetrules_shim.tick import describe_bug


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows pipe would use the ANSI code page
            stream.reconfigure(encoding="utf-8", errors="replace")
    options = build_parser().parse_args(argv)
    try:
        env_file.load(options)
        code: int = options.run(options)
    except BrokenPipeError:  # as in `fleetrules plan | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    except Refusal as refusal:
        return _give_up(str(refusal))
    except OSError as error:
        return _give_up(files.describe(error))
    except Exception as error:
        return _give_up(f"internal error: {describe_bug(error)}")
    return code


def _give_up(reason: str) -> int:
    print(f"fleetrules: {one_line(scrubber(os.environ)(reason), 1000)}", file=sys.stderr)
    return 1


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fleetrules",
        description="The manager of a fleet of AI coding agents. Run it inside the checkout.",
        epilog="example: fleetrules plan",
        allow_abbrev=False,
    )
    verbs = parser.add_subparsers(title="verbs", metavar="VERB", required=True)

    def verb(
        example: str, run: Callable[[argparse.Namespace], int], summary: str, *, view: bool = False
    ) -> argparse.ArgumentParser:
        name = example.split()[0]
        added = verbs.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"example: fleetrules {example}",
            allow_abbrev=False,
        )
        added.set_defaults(run=run, set=[], source=None, env_file=[])
        if name not in ("demo", "install", "uninstall"):
            added.add_argument(
                "--checkout", type=Path, default=Path(), metavar="DIR", help="default: here"
            )
        if view:
            added.add_argument("--json", action="store_true", help="print JSON, for programs")
        return added

    verb("demo", acting.demo, "watch a small fleet work, in a temporary folder")
    install = verb(
        "install . --repo acme/app --board 1 --machine desk --agent claude",
        setup.install,
        "put the tick script into a checkout",
    )
    install.add_argument("checkout", type=Path, metavar="CHECKOUT")
    install.add_argument("--repo", metavar="OWNER/NAME", help="the repository")
    install.add_argument("--board", metavar="N", help="the issue for status and alarms")
    install.add_argument("--machine", metavar="NAME", help="this machine's name in the fleet")
    install.add_argument("--agent", metavar="NAME", help="run this agent's preset, without edda")
    uninstall = verb("uninstall .", acting.uninstall, "put back the script that install replaced")
    uninstall.add_argument("checkout", type=Path, nargs="?", default=Path(), metavar="CHECKOUT")
    tick = verb("tick --log manager.log", acting.tick, "run one wake")
    add_wake_flags(tick)
    tick.add_argument(
        "--log", type=Path, metavar="FILE", help="append the output and the exit line"
    )
    tick.add_argument(
        "--env-file",
        action="append",
        type=Path,
        metavar="FILE",
        help="NAME=value lines that only their owner can read, if the file exists",
    )

    plan = verb(
        "plan --set max-lanes=8",
        looking.plan,
        "what a wake would do now, and why not the rest",
        view=True,
    )
    why = verb("why 7", looking.why, "why one issue starts or waits", view=True)
    why.add_argument("issue", type=_issue, metavar="N")
    for view in (plan, why):
        view.add_argument(
            "--from", dest="source", type=Path, metavar="FILE", help="a saved snapshot"
        )
    snapshot = verb(
        "snapshot --out wake.json", looking.snapshot, "save the four inputs of a plan", view=True
    )
    snapshot.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")
    replay = verb("replay last", looking.replay, "plan a recorded wake again, offline", view=True)
    replay.add_argument("wake", metavar="WAKE", help="last, a UTC time, or a recording's file")
    rules = verb(
        "rules", looking.rules, "each setting's value and source; exit 1 on a bad one", view=True
    )
    for view in (plan, why, rules):
        view.add_argument(
            "--set", action="append", type=_setting, metavar="NAME=VALUE", help="try a setting"
        )
    verb("lanes", looking.lanes, "what runs on this machine", view=True)
    log = verb("logs 7 --follow", logs.logs, "a lane's latest turn, as a transcript", view=True)
    log.add_argument("issue", type=_issue, metavar="N")
    log.add_argument("--follow", "-f", action="store_true", help="go on until the turn ends")
    log.add_argument("--raw", action="store_true", help="the bytes, terminal codes and all")
    report = verb(
        "report --since 24h", looking.report, "past attempts, and what they cost", view=True
    )
    report.add_argument("--since", metavar="WHEN", help="a UTC date or time, or an age: 12h, 7d")
    verb("doctor", looking.doctor, "check programs, login, board, rules and leftovers", view=True)
    timer = verb(
        "schedule systemd",
        setup.schedule,
        "print a systemd timer, launchd job or cron line",
        view=True,
    )
    timer.add_argument("kind", nargs="?", choices=schedule.KINDS, help="default: this system's own")
    timer.add_argument("--out", type=Path, metavar="DIR", help="write the files there instead")

    stop = verb("stop 7", acting.stop, "end a lane and write its receipt")
    release = verb(
        "release 7", acting.release, "release our claim, and clear attempts and back-off"
    )
    for command in (stop, release):
        command.add_argument("issue", type=_issue, metavar="N")
    resolve = verb('resolve "relogin pi on desk"', acting.resolve, "resolve one open alarm, or all")
    resolve.add_argument("text", nargs="?", metavar="TEXT")
    pruning = verb(
        "prune --yes", prune, "list the worktrees of finished issues that can go", view=True
    )
    pruning.add_argument("--yes", action="store_true", help="remove them; their branches stay")
    return parser


def prune(options: argparse.Namespace) -> int:
    from fleetrules_shim.cli import pruning  # it loads rich, which a wake has no use for

    return pruning.prune(options)


def _issue(text: str) -> int:
    digits = text.removeprefix("#")
    if not (digits.isdecimal() and 0 < int(digits) < 10**9):
        raise argparse.ArgumentTypeError(f"{text!r} is not an issue number")
    return int(digits)


def _setting(text: str) -> Assignment:
    if (parts := split_setting(text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    name, value = parts
    return Assignment(name.strip().removeprefix("manager."), value)
