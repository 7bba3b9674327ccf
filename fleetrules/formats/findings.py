"""What reading `rules.md` has found so far."""

from dataclasses import dataclass, field

from fleetrules.formats.rule_rows import Row
from fleetrules.model.rules import Assignment
from fleetrules.model.trouble import Unknown


@dataclass
class Findings:
    path: str
    assignments: list[Assignment] = field(default_factory=list)
    lookalikes: list[Assignment] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    warnings: list[Unknown] = field(default_factory=list)

    def refuse(self, row: Row, reason: str) -> None:
        """Withhold dispatch: going on could spend more than the operator meant to allow."""
        self.unknowns.append(Unknown(row.place(self.path), reason))

    def warn(self, row: Row, reason: str) -> None:
        self.warnings.append(Unknown(row.place(self.path), reason))
