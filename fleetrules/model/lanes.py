"""What this machine knows about its own work: its lanes, its spending and its halts."""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Literal, NamedTuple

from fleetrules.model.attempt import Attempt, Progress, Turn, Worktree, agent_and_model
from fleetrules.model.checked import Checked
from fleetrules.model.markers import Marker, Resume
from fleetrules.model.trouble import Unknown


@dataclass(frozen=True)
class Lane(Checked):
    """What was seen of the lane of the attempt whose key is `attempt`.

    `alive` is None when we hold no record of the processes that run there; `supervised` is whether
    its supervisor is alive. `waiting` is the site's reason why it has yet to run.
    """

    attempt: str
    receipt: bool = False  # its files say that it has ended
    own_receipt: bool = False  # our supervisor wrote them
    alive: bool | None = None
    started_at: datetime | None = None
    turn: Turn | None = None
    worktree: Worktree | None = None
    progress: Progress | None = None
    supervised: bool = True
    waiting: str = ""
    unknown: bool = False  # the lane could not be looked at, so it may be running

    @property
    def is_orphaned(self) -> bool:
        """Whether its agent runs on, with nothing to meter it or time it out."""
        return bool(self.alive) and not self.supervised


class Run(NamedTuple):
    """An attempt joined with its lane, which may show what no wake has stored yet.

    One that is not `ours` is another checkout's, in the same pool.
    """

    attempt: Attempt
    lane: Lane
    started_at: datetime | None
    turn: Turn | None
    progress: Progress | None
    ours: bool

    @classmethod
    def of(cls, attempt: Attempt, lane: Lane | None = None, *, ours: bool = True) -> "Run":
        lane = lane or Lane(attempt.key)
        started_at, turn = attempt.started_at or lane.started_at, attempt.turn or lane.turn
        return cls(attempt, lane, started_at, turn, attempt.progress or lane.progress, ours)

    @property
    def meter(self) -> Turn | Progress:
        """What the lane is known to have spent: by its result, or else so far."""
        return self.turn or self.progress or Progress()


@dataclass(frozen=True, order=True)
class Charge(Checked):
    """What an attempt that started `at` this time counts against a cap."""

    at: datetime
    amount: Decimal


@dataclass(frozen=True)
class Pool(Checked):
    """The caps over all of a person's checkouts, and what the other checkouts have used of them.

    `turns` are the attempts, without their words, that show whether an agent is paused, and
    `resumed` the markers that have ended a pause. With `busy`, another checkout is starting lanes,
    so this one must not.
    """

    max_lanes: int | None = None
    daily_budget: Decimal | None = None
    lanes: int = 0  # that the other checkouts hold
    charges: tuple[Charge, ...] = ()
    turns: tuple[Attempt, ...] = ()
    resumed: tuple[Resume, ...] = ()
    busy: bool = False

    @property
    def charged(self) -> Decimal:
        return sum((charge.amount for charge in self.charges), Decimal(0))


@dataclass(frozen=True)
class Lanes(Checked):
    """This machine's attempts, what became of their lanes, and what it is able to start.

    `host` tells this state folder from any other, even under the same identity.
    `missing_program` names a program that is not installed; no lane starts while it is set.
    `missing_agents` are not installed either, and hold only the lanes that need them.
    `site` is where new lanes go, and `lane_root`, `state_folder` and `checkout` are paths there.
    `foreign_folders` are the issues whose lane folder exists but is not our worktree, and
    `private_clones` those whose folder was made for the sandbox, and so stays in it.
    `last_cap` is the daily budget that the last wake kept to, and `last_cap_was_ruled` says that
    the rules file had set it.
    """

    attempts: tuple[Attempt, ...] = ()
    seen: tuple[Lane, ...] = ()
    markers: tuple[Marker, ...] = ()
    collisions: tuple[tuple[int, int], ...] = ()  # each issue ruled on, and the pull request kept
    last_status: str = ""  # the last wake's status line
    host: str = ""
    state_folder: str = "."
    lane_root: str = "."
    foreign_folders: tuple[int, ...] = ()
    missing_program: str | None = None
    unknowns: tuple[Unknown, ...] = ()
    missing_agents: tuple[str, ...] = ()
    checkout: str = "."
    site: str = ""
    private_clones: tuple[int, ...] = ()
    last_cap: Decimal | None = None
    pool: Pool | None = None
    last_cap_was_ruled: bool = True

    def runs(self) -> list[Run]:
        """Each attempt with its lane, which is empty if none was seen."""
        seen = {lane.attempt: lane for lane in self.seen}
        return [Run.of(attempt, seen.get(attempt.key)) for attempt in self.attempts]


@dataclass(frozen=True)
class Cost(Checked):
    """One line of a day's cost file, in USD."""

    day: date
    amount: Decimal


@dataclass(frozen=True)
class Budget(Checked):
    """The lines of the cost files. The cap is a setting, and reservations follow from the lanes."""

    costs: tuple[Cost, ...] = ()
    unknowns: tuple[Unknown, ...] = ()


# login: a person must log in. pause: the provider must answer again.
# reserve: a window of the agent's subscription must reset.
# failing: different issues have failed in a row, so the machine is blamed.
HaltCause = Literal["login", "pause", "reserve", "failing"]


class Halt(NamedTuple):
    """A stop on new lanes through `agent`, or on the whole machine if that is None.

    From `trial_at`, if it is set, one lane may start to test whether the cause has passed. With a
    `model`, only that model of the agent is halted; the empty name is the agent's own choice.
    """

    cause: HaltCause
    agent: str | None
    reason: str = ""
    alarm: str = ""
    trial_at: datetime | None = None
    on_trial: bool = False
    model: str | None = None

    @property
    def subject(self) -> str:
        """What is halted, as `fallback-agents` would name it."""
        return agent_and_model(self.agent or "", self.model)

    @property
    def is_pause(self) -> bool:
        """Whether it ends by itself, so that a fallback may stand in meanwhile."""
        return self.cause in ("pause", "reserve")

    def holds_at(self, now: datetime) -> bool:
        return self.trial_at is None or self.on_trial or now < self.trial_at
