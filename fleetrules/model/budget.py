"""Money that has been measured."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from fleetrules.model.trouble import Unknown


@dataclass(frozen=True)
class Cost:
    """One line of a day's cost file, in USD."""

    day: date
    amount: Decimal


@dataclass(frozen=True)
class Budget:
    """The lines of the cost files. The cap is a setting, and reservations follow from the lanes."""

    costs: tuple[Cost, ...] = ()
    unknowns: tuple[Unknown, ...] = ()
