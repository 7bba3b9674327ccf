"""The arguments that several verbs take."""

from argparse import ArgumentTypeError, _ActionsContainer
from pathlib import Path
from typing import Any

from fleetrules.model.rules import Assignment, split_setting


def _issue_number(text: str) -> int:
    digits = text.removeprefix("#")
    if not (digits.isdecimal() and 0 < int(digits) < 10**9):
        raise ArgumentTypeError(f"{text!r} is not an issue number")
    return int(digits)


def _assignment(text: str) -> Assignment:
    if (parts := split_setting(text)) is None:
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    name, value = parts
    return Assignment(name.strip().removeprefix("manager."), value)


_FLAGS: dict[str, dict[str, Any]] = {
    "issue": {"type": _issue_number, "metavar": "N"},
    "issues": {"type": _issue_number, "metavar": "N", "nargs": "+"},
    "--checkout": {"type": Path, "default": Path(), "metavar": "DIR", "help": "default: here"},
    "--all": {"action": "store_true", "help": "every checkout in config.toml, from any folder"},
    "--json": {"action": "store_true", "help": "print JSON, for programs"},
    "--from": {"dest": "source", "type": Path, "metavar": "FILE", "help": "a saved snapshot"},
    "--since": {"metavar": "WHEN", "help": "a UTC date or time, or an age: 12h, 7d"},
    "--set": {
        "action": "append",
        "default": [],
        "type": _assignment,
        "metavar": "NAME=VALUE",
        "help": "try a setting",
    },
    "--rules": {
        "dest": "rules_file",
        "type": Path,
        "metavar": "FILE",
        "help": "try this in place of rules.md, with the brief.md beside it",
    },
}


def add_flags(parser: _ActionsContainer, *names: str) -> None:
    for name in names:
        parser.add_argument(name, **_FLAGS[name])
