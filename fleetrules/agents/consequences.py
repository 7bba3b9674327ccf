"""Why a turn failed, and what follows: one table for presets, edda and a command alike."""

from typing import Literal, NamedTuple

from fleetrules.agents.causes import cause_of
from fleetrules.model.halt import HaltCause
from fleetrules.model.turn import Turn, TurnCause


class Consequence(NamedTuple):
    """A turn that is not `released` keeps its claim, and is reaped unless it delivered.

    The halt `failing` needs a second issue to fail likewise, with nothing changed by either.
    """

    words: str
    uses_attempt: bool
    released: Literal["always", "if it changed nothing", "never"]
    halt: HaltCause | None = None


CONSEQUENCES: dict[TurnCause, Consequence] = {
    "login": Consequence("login refused, no key or no credit", False, "always", "login"),
    "limit": Consequence("usage or rate limit", False, "always", "pause"),
    "outage": Consequence("provider's outage, or no network", False, "always", "pause"),
    "silence": Consequence("stall before any token", False, "always", "pause"),
    "evicted": Consequence("evicted", False, "always"),
    "unplaced": Consequence("no room at its site", False, "always", "failing"),
    "setup": Consequence("set-up failed", True, "always", "failing"),
    "budget": Consequence("over budget", True, "if it changed nothing"),
    "timeout": Consequence("timeout", True, "if it changed nothing"),
    "stall": Consequence("stall", True, "if it changed nothing"),
    "max_turns": Consequence("too many turns", True, "if it changed nothing"),
    "crash": Consequence("crash", True, "if it changed nothing", "failing"),
    "denied": Consequence("permission denied, and no delivery", True, "never"),
}
_BY_OUTCOME: dict[str, TurnCause] = {
    "timeout": "timeout",
    "budget_exceeded": "budget",
    "max_turns": "max_turns",
}


def diagnose(turn: Turn, *, zero_cost_fails: bool, delivered: bool) -> TurnCause | None:
    """None for a turn that did not fail. A supervisor of format 1 names no cause itself."""
    cause = turn.cause
    if cause == "denied" and delivered:
        cause = None
    if cause is None and (turn.exit_code or not turn.printed):
        stated = cause_of(turn.error) if turn.ran else None
        cause = stated or _BY_OUTCOME.get(turn.outcome, "crash")
    if was_free(turn) and zero_cost_fails and cause in (None, "crash"):
        return "login"  # R15: it is how a dead login shows when nothing else does
    return cause


def was_free(turn: Turn) -> bool:
    """Whether it cost exactly zero without a token used. Tokens at a price of zero are no alarm."""
    return turn.cost == 0 and not (turn.tokens and turn.tokens.total)


def consequence_of(turn: Turn | None) -> Consequence | None:
    """Of a turn that has been judged."""
    return CONSEQUENCES[turn.cause] if turn and turn.cause else None
