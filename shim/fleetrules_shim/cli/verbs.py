"""The flags that several verbs share."""

import re
from argparse import ArgumentParser, ArgumentTypeError, _ActionsContainer
from datetime import datetime, timedelta
from pathlib import Path

from fleetrules.formats.text import parse_time
from fleetrules.model.rules import Assignment, split_setting
from fleetrules_shim.cli.refusal import Refusal


def add_checkout(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--checkout", type=Path, default=Path(), metavar="DIR", help="default: here"
    )


def add_checkout_and_json(parser: ArgumentParser) -> None:
    add_checkout(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")


def add_issue(parser: ArgumentParser) -> None:
    parser.add_argument("issue", type=issue_number, metavar="N")


def add_from(parser: ArgumentParser) -> None:
    parser.add_argument("--from", dest="source", type=Path, metavar="FILE", help="a saved snapshot")


def add_set(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=setting,
        metavar="NAME=VALUE",
        help="try a setting",
    )


def add_rules(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--rules",
        dest="rules_file",
        type=Path,
        metavar="FILE",
        help="try this in place of rules.md, with the brief.md beside it",
    )


def add_since(parser: _ActionsContainer) -> None:
    parser.add_argument("--since", metavar="WHEN", help="a UTC date or time, or an age: 12h, 7d")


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
