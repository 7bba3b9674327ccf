"""A turn: one run of an agent, how it is watched, and what it came to."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal

# Why a turn failed. `agents/consequences.py` says what follows from each.
TurnCause = Literal[
    "login",  # refused, no key, or no credit
    "limit",  # a usage or rate limit
    "outage",  # the provider's, or no network
    "silence",  # a stall before any output of the model
    "evicted",  # the site took the lane away
    "unplaced",  # the site never found room for the lane
    "setup",
    "budget",
    "timeout",
    "stall",
    "max_turns",
    "denied",  # the agent was refused a tool
    "crash",
]


@dataclass(frozen=True)
class Tokens:
    """What a model read and wrote. `input` leaves out what was `cached`."""

    input: int = 0
    cached: int = 0
    output: int = 0

    @property
    def total(self) -> int:
        return self.input + self.cached + self.output


@dataclass(frozen=True)
class Progress:
    """What a turn has been seen to do so far. It is all that is left of one that is stopped.

    `answered` is whether the model has said anything, and `changed` whether the worktree has moved.
    `activity` is the transcript's last line.
    """

    cost: Decimal | None = None
    tokens: Tokens | None = None
    model: str = ""
    answered: bool = False
    activity: str = ""
    active_at: datetime | None = None
    changed: bool = False


@dataclass(frozen=True)
class Turn:
    """What one run of the agent came to. `cost` and `tokens` are None when nothing measured them.

    `cut_short` says that it may have spent more than `cost`. `error` is the program's own reason,
    `resets_at` the end that it stated for a limit, and `denied` the tools that it was refused.
    """

    outcome: str
    exit_code: int
    ended_at: datetime
    cost: Decimal | None = None
    seconds: int = 0
    ran: bool = True
    printed: bool = True
    changed: bool = True
    error: str = ""
    cause: TurnCause | None = None
    tokens: Tokens | None = None
    model: str = ""
    cut_short: bool = False
    resets_at: datetime | None = None
    denied: tuple[str, ...] = ()
    pushed: bool = False


@dataclass(frozen=True)
class Price:
    """USD for a million tokens of one model."""

    model: str
    input: Decimal
    cached: Decimal
    output: Decimal

    def __str__(self) -> str:
        return f"{self.model}: {self.input:f}/{self.cached:f}/{self.output:f}"


@dataclass(frozen=True)
class Oversight:
    """How the supervisor is to run and watch a turn.

    `reader` is `edda`, `command` or a preset's name. `variables` are the patterns of the agent's
    environment; None is all of it. `setup` runs first. With `counts_pushes`, the turn says whether
    it `pushed` to the lane's branch.
    """

    reader: str = "edda"
    model: str = ""
    stall_timeout: int = 0
    prices: tuple[Price, ...] = ()
    variables: tuple[str, ...] | None = None
    setup: tuple[str, ...] = ()
    counts_pushes: bool = False
