"""How a module adds its verbs to the command line, and the flags that several verbs share."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

from fleetrules.formats.text import parse_time
from fleetrules.model.rules import Assignment, split_setting
from fleetrules_shim.cli.refusal import Refusal


class Verbs:
    def __init__(self, parser: ArgumentParser) -> None:
        self._parsers = parser.add_subparsers(title="verbs", metavar="VERB", required=True)

    def add(
        self,
        example: str,
        run: Callable[[Namespace], int],
        summary: str,
        *,
        view: bool = False,
        checkout: bool = True,
    ) -> ArgumentParser:
        """The example's first word names the verb. A view takes `--json`."""
        verb = self._parsers.add_parser(
            example.split(maxsplit=1)[0],
            help=summary,
            description=summary,
            epilog=f"example: fleetrules {example}",
            allow_abbrev=False,
        )
        verb.set_defaults(run=run, set=[], source=None, rules_file=None, env_file=[])
        if checkout:
            verb.add_argument(
                "--checkout", type=Path, default=Path(), metavar="DIR", help="default: here"
            )
        if view:
            verb.add_argument("--json", action="store_true", help="print JSON, for programs")
        return verb


def add_issue(verb: ArgumentParser) -> None:
    verb.add_argument("issue", type=issue_number, metavar="N")


def add_from(verb: ArgumentParser) -> None:
    verb.add_argument("--from", dest="source", type=Path, metavar="FILE", help="a saved snapshot")


def add_set(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--set", action="append", type=setting, metavar="NAME=VALUE", help="try a setting"
    )


def add_rules(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--rules",
        dest="rules_file",
        type=Path,
        metavar="FILE",
        help="try this in place of rules.md, with the brief.md beside it",
    )


def add_since(verb: _ActionsContainer) -> None:
    verb.add_argument("--since", metavar="WHEN", help="a UTC date or time, or an age: 12h, 7d")


def issue_number(text: str) -> int:
    digits = text.removeprefix("#")
    if not (digits.isdecimal() and 0 < int(digits) < 10**9):
        raise ArgumentTypeError(f"{text!r} is not an issue number")
    return int(digits)


def setting(text: str) -> Assignment:
    if (parts := split_setting(text)) is None:
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    name, value = parts
    return Assignment(name.strip().removeprefix("manager."), value)


def since(text: str, now: datetime) -> datetime:
    if age := re.fullmatch(r"([0-9]{1,4})([mhdw])", text):
        minutes = {"m": 1, "h": 60, "d": 1440, "w": 10080}[age[2]]
        return now - timedelta(minutes=int(age[1]) * minutes)
    time = parse_time(text) or parse_time(f"{text}Z") or parse_time(f"{text}T00:00Z")
    if time is None:
        raise Refusal(f"--since {text}: not a date (2026-09-05), a UTC time or an age (12h, 7d)")
    return time
