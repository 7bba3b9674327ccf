"""`--set` and `--rules`: checked once, then applied to any number of snapshots."""

import os
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from fleetrules import Rules, Snapshot
from fleetrules.rules import precedence
from fleetrules_shim.adapters.system import files
from fleetrules_shim.cli.refusal import Refusal, required


def from_flags(options: Namespace) -> Callable[[Snapshot], Snapshot] | None:
    """None if neither flag is given. Raises Refusal for whatever would fail a wake."""
    if not flags_given(options):
        return None
    for assignment in options.set:
        required(precedence.parse(assignment))
    proposed = _read_rules(options.rules_file) if options.rules_file else None

    def what_if(seen: Snapshot) -> Snapshot:
        if proposed:
            seen = seen.with_rules(*proposed)
        for assignment in options.set:
            seen = seen.with_setting(assignment.name, assignment.value)
        return seen

    return what_if


def flags_given(options: Namespace) -> str:
    given = {"--rules": options.rules_file, "--set": options.set}
    return " and ".join(flag for flag, value in given.items() if value)


def _read_rules(file: Path) -> tuple[str, str | None]:
    """Its text and its brief. Problems are cited here, where the files' own names are known."""
    text, beside = files.read_text(file), file.parent / "brief.md"
    brief = files.read_text(beside) if os.path.lexists(beside) else None
    rules = Rules(text, str(file), brief=brief, brief_path=str(beside))
    if problems := precedence.resolve(rules).unknowns:
        raise Refusal("; ".join(map(str, problems)))
    return text, brief
