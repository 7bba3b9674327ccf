"""The rules file, and the settings that come from outside it."""

import json
import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from typing import Any, Literal, NamedTuple, Self

from fleetrules.model.attempt import Price
from fleetrules.model.checked import Checked
from fleetrules.model.trouble import Unknown

# Where a setting can come from. An earlier tier outranks a later one. `default` is `[defaults]`.
Tier = Literal["command", "ledger", "variable", "config", "operator", "manager", "default"]

RULES_PATH = "docs/fleet/rules.md"
MAX_RULES_LENGTH = 1_000_000  # characters
_DURATIONS = ("timeout", "interval", "after")  # the ends of these settings' names
# A label in brackets may contain `=`, as in `agent[size=L] = claude`.
_NAME_AND_VALUE = re.compile(r"([^=\[]*+(?:\[.*?\]\s*+|\[[^=]*+)?)=(.*)", re.DOTALL)


@dataclass(frozen=True, order=True)
class Assignment(Checked):
    """A setting as somebody wrote it, unchecked, and where."""

    name: str
    value: str
    tier: Tier = "command"
    place: str = "--set"


@dataclass(frozen=True)
class Rules(Checked):
    """The text of `rules.md` (None if it could not be read) and the settings that outrank it.

    `brief` is the project's `brief.md`, if it has one. `has_guard` is whether the checkout has the
    fleet's `scripts/fleet-claim-issue.sh`, and `paused` whether it has `FLEET_PAUSE`. `read_from`
    is the branch that has `text`, if the checkout is on another, where the file differs. `name`
    is what a patch calls the file, if that is not `path`.
    """

    text: str | None
    path: str = RULES_PATH
    assignments: tuple[Assignment, ...] = ()
    unknowns: tuple[Unknown, ...] = ()
    brief: str | None = None
    brief_path: str = "docs/fleet/brief.md"
    has_guard: bool = False
    paused: bool = False
    read_from: str = ""
    name: str = ""

    def with_setting(self, name: str, value: object) -> Self:
        """These rules with one setting overridden.

        The name is a rule's (`max-lanes`, `manager.max-lanes`) or Python's (`max_lanes`). The value
        is text as in a rule, or a Python value; None empties a setting that can be empty. Like the
        text, it is checked only by a plan, whose `failures` name a bad one.
        """
        plain, bracket, label = name.strip().removeprefix("manager.").partition("[")
        name = plain.replace("_", "-") + bracket + label
        if isinstance(value, timedelta) and not plain.rstrip().endswith(_DURATIONS):
            raise ValueError(f"{name} is no length of time, so it takes no timedelta")
        kept = (a for a in self.assignments if (a.name, a.tier) != (name, "command"))
        return replace(self, assignments=(*kept, Assignment(name, _as_text(value))))


class AgentArguments(NamedTuple):
    agent: str
    words: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.agent}: {json.dumps(self.words, ensure_ascii=False)}"


def split_setting(text: str) -> tuple[str, str] | None:
    """The two sides of `name = value`, or None if the text has no `=`."""
    found = _NAME_AND_VALUE.fullmatch(text)
    return (found[1].strip(), found[2].strip()) if found else None


def _as_text(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case timedelta():
            return _as_text(value.total_seconds())
        case float() if value.is_integer():
            return str(int(value))
        case Decimal():
            return f"{value:f}"
        case Mapping():
            return json.dumps(dict(value), ensure_ascii=False, default=str)
        case Set():
            return _as_text(sorted(map(str, value)))
        case [Price(), *_]:
            return _as_text({p.model: [p.input, p.cached, p.output] for p in value})
        case [AgentArguments(), *_]:
            return _as_text(dict(value))
        case list() | tuple() | Iterator():
            return json.dumps([str(item) for item in value], ensure_ascii=False)
    return str(value)
