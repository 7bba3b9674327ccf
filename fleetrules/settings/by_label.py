"""Settings for the issues that carry one label, written as `lane-budget[size:L]`."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fleetrules.model.rules import Assignment

SETTABLE = ("agent", "model", "lane-budget", "lane-timeout")


class LabelSetting(NamedTuple):
    """A valid one. `name` is the plain setting's, and `assignment` is how it was written."""

    name: str
    label: str
    value: Any
    assignment: Assignment

    @property
    def place(self) -> str:
        return self.assignment.place


def split_name(written: str) -> tuple[str, str | None]:
    """The plain name and the label, if there is one. A label may itself hold brackets."""
    name, bracket, rest = written.partition("[")
    return (name.strip(), rest[:-1].strip()) if bracket and rest.endswith("]") else (written, None)


def fold(label: str) -> str:
    """GitHub ignores a label's case, and the rules file is read with full-width forms narrowed."""
    return unicodedata.normalize("NFKC", label).casefold().strip()


def winners(
    ranked: Sequence[LabelSetting], labels: Iterable[str], plain_agent: str
) -> dict[str, LabelSetting]:
    """For each setting, the first of `ranked` that one of these labels selects."""
    carried = set(map(fold, labels))
    matching = [setting for setting in ranked if fold(setting.label) in carried]
    agents = {fold(setting.label): setting.value for setting in matching if setting.name == "agent"}
    agent = next(iter(agents.values()), plain_agent)
    found: dict[str, LabelSetting] = {}
    for setting in matching:
        # A label that sets both means its model for its own agent, which may have lost.
        if setting.name != "model" or agents.get(fold(setting.label), agent) == agent:
            found.setdefault(setting.name, setting)
    return found
