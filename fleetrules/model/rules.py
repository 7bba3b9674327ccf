"""The rules file, and the settings that come from outside it."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from fleetrules.model.trouble import Unknown

# Highest first.
Tier = Literal["command", "ledger", "variable", "config", "operator", "manager", "default"]

RULES_PATH = "docs/fleet/rules.md"


@dataclass(frozen=True, order=True)
class Assignment:
    """A setting as somebody wrote it, unchecked, and where."""

    name: str
    value: str
    tier: Tier = "command"
    place: str = "--set"


@dataclass(frozen=True)
class Rules:
    """The text of `rules.md` (None if it could not be read) and the settings that outrank it.

    `brief` is the project's `brief.md`, if it has one. `has_guard` is whether the checkout has the
    fleet's `scripts/fleet-claim-issue.sh`.
    """

    text: str | None
    path: str = RULES_PATH
    assignments: tuple[Assignment, ...] = ()
    unknowns: tuple[Unknown, ...] = ()
    brief: str | None = None
    brief_path: str = "docs/fleet/brief.md"
    has_guard: bool = False

    def with_setting(self, name: str, value: object) -> Self:
        """These rules with one setting overridden, written as it would be in a rule."""
        kept = (a for a in self.assignments if (a.name, a.tier) != (name, "command"))
        return replace(self, assignments=(*kept, Assignment(name, str(value))))
