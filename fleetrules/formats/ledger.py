"""The settings among the decisions that `edda ask` prints."""

import json

from returns.result import Failure, Result, Success

from fleetrules.formats.text import BOM
from fleetrules.model.rules import Assignment
from fleetrules.model.trouble import Unknown

MAX_DECISIONS = 1000
PLACE = "the ledger (edda ask)"
_PREFIX = "fleet.manager."


def parse_ledger(text: str) -> Result[tuple[Assignment, ...], Unknown]:
    try:
        decisions = json.loads(text.removeprefix(BOM))["decisions"]
        if not isinstance(decisions, list):
            raise TypeError("decisions")
        if len(decisions) >= MAX_DECISIONS:
            reason = f"has {MAX_DECISIONS} decisions or more, so some may have been cut off"
            return Failure(Unknown(PLACE, reason))
        return Success(
            tuple(
                Assignment(
                    key.removeprefix(_PREFIX), _text(row["value"]), "ledger", f"ledger {key}"
                )
                for row in sorted(decisions, key=_decided_at)
                if (key := row["key"]).startswith(_PREFIX)
                and row.get("is_active") is True
                and (row.get("governance") or {}).get("status") == "ratified"
            )
        )
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return Failure(Unknown(PLACE, "did not print an object with a list of decisions"))


def _decided_at(row: dict[str, object]) -> str:
    """Of two settings for different labels, the one that was decided first wins."""
    return str(row.get("ts") or "")


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
