"""All that a wake can ask for, and the machine that asks one request at a time.

A wake's steps are generators that yield requests. A request that can fail answers with a `Result`.
"""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from returns.result import Result

from fleetrules.model.attempt import Attempt, Worktree
from fleetrules.model.board import Board, GitHubError
from fleetrules.model.lanes import Budget, Lane, Lanes, Pool
from fleetrules.model.rules import Rules
from fleetrules.model.trouble import Failed, Unknown

if TYPE_CHECKING:  # a wake loads these only after its first request
    from fleetrules.model.actions import Action, Dispatch
    from fleetrules.snapshot import Recording

Answer = TypeVar("Answer")
Value = TypeVar("Value")


class Request(Generic[Answer]):
    """Something that only the outside world can do. Its parameter is the type of its answer."""


Steps = Generator[Request[Any], Any, Value]


def ask(request: Request[Answer]) -> Steps[Answer]:
    answer: Answer = yield request
    return answer


class StateMachine(Generic[Value]):
    """Runs steps one request at a time. Dropping the machine kills its wake.

    `result` is set once there is no next request.
    """

    result: Value

    def __init__(self, steps: Steps[Value]) -> None:
        self._steps = steps
        self._request: Request[Any] | None = None
        self.tell(None)

    def next_request(self) -> Request[Any] | None:
        return self._request

    def tell(self, answer: object) -> None:
        try:
            self._request = self._steps.send(answer)
        except StopIteration as end:
            self._request, self.result = None, end.value


class Sighting(NamedTuple):
    """What a site found of one attempt's lane, before any conclusion is drawn.

    `lane.started_at` is None if no supervisor has recorded itself for the attempt. The sizes are
    the log's now, and when our supervisor had written its EXIT line.
    """

    lane: Lane
    unreadable: Unknown | None = None
    log_size: int = 0
    log_size_at_exit: int = 0


class Readiness(NamedTuple):
    """Where new lanes go, and what stands in their way there. The paths are the site's own.

    With `has_preflight`, the site has costlier checks to make before anything is claimed.
    """

    lane_root: str
    brief_folder: str
    checkout: str
    site: str = ""
    foreign_folders: tuple[int, ...] = ()
    missing_programs: tuple[str, ...] = ()
    unknowns: tuple[Unknown, ...] = ()
    has_preflight: bool = False
    private_clones: tuple[int, ...] = ()


class Members(NamedTuple):
    """The pool's caps, each other checkout's lanes, and what of these could not be read."""

    caps: Pool
    others: tuple[Lanes, ...] = ()
    unknowns: tuple[Unknown, ...] = ()


# Reads


class ReadClock(Request[datetime]):
    pass


class IsPaused(Request[bool]):
    """Whether `FLEET_PAUSE` is there."""


class LoadState(Request[Lanes]):
    """Load the stored attempts and markers, without looking at their lanes."""


@dataclass(eq=False)
class ReadArchive(Request[tuple[Attempt, ...]]):
    """Load the archived attempts on these issues, leaving out any that cannot be read."""

    issues: frozenset[int]


@dataclass(eq=False)
class ReadCosts(Request[Budget]):
    """Read these days' cost files. An unreadable one is an unknown of the issue given with it."""

    days: Mapping[date, int | None]


@dataclass(eq=False)
class SightLanes(Request[tuple[Sighting, ...]]):
    """Look at these attempts' lanes. The answer has one sighting for each, in the same order."""

    attempts: tuple[Attempt, ...]


@dataclass(eq=False)
class InspectWorktree(Request[Worktree | None]):
    attempt: Attempt


@dataclass(eq=False)
class ReadBoard(Request[Result[Board, GitHubError]]):
    """Read the ready issues, the board issue, those with rival pull requests, and `issues`."""

    issues: frozenset[int]


@dataclass(eq=False)
class ReadRules(Request[Rules]):
    """Read the rules. With `offline`, ask no ledger and fetch nothing."""

    offline: bool


@dataclass(eq=False)
class CheckSite(Request[Readiness]):
    """Check whether lanes for these issues could start, and whether these programs are there."""

    issues: frozenset[int]
    programs: tuple[str, ...]


@dataclass(eq=False)
class Preflight(Request[tuple[Unknown, ...]]):
    """Run the site's costlier checks, and answer with whatever would make these agents fail."""

    agents: tuple[str, ...]
    base_branch: str


class ReadPool(Request[Members | None]):
    """Look at the pool's other checkouts. The answer is None outside a pool."""


# Waits and effects


class LockPool(Request[bool]):
    """Wait a while for the lock without which no checkout of the pool starts a lane."""


class UnlockPool(Request[None]):
    """Give up that lock, if we hold it. The end of the wake's process does so too."""


@dataclass(eq=False)
class Wait(Request[None]):
    """Wait `seconds`. With `attempts`, count from the last one's start, and stop once all end."""

    seconds: float
    attempts: tuple[Attempt, ...] = ()


@dataclass(eq=False)
class Perform(Request[Result[int | None, str | GitHubError]]):
    """Do any action but `Confirm` and `Dispatch`. Answer with a new comment's id, if known."""

    action: "Action"


@dataclass(eq=False)
class ExpectLanes(Request[None]):
    """Warn the site that these lanes may start. It may get ready, but must leave no trace."""

    attempts: tuple[Attempt, ...]


@dataclass(eq=False)
class PrepareLane(Request[Result[tuple[str, ...], str]]):
    """Make the brief and, unless in `classic` mode, the worktree. Answer with warnings."""

    dispatch: "Dispatch"
    classic: bool


@dataclass(eq=False)
class StartLane(Request[Result[datetime, str]]):
    """Start the lane, at most once however often this is asked. Answer with its start time."""

    dispatch: "Dispatch"
    now: datetime


@dataclass(eq=False)
class CancelStart(Request[Result[None, str]]):
    """Make sure that the attempt never starts. Fail if it has started, or may have."""

    attempt: Attempt


@dataclass(eq=False)
class Notify(Request[Result[None, str]]):
    """Tell a person this text, with a link to the issue, or to the board issue for 0."""

    text: str
    issue: int


@dataclass(eq=False)
class Print(Request[None]):
    """Print one line: a failure, a note, or with `to_stdout` a result."""

    message: str | Failed
    to_stdout: bool = False


@dataclass(eq=False)
class CloseBooks(Request[Result[tuple[str, ...], str]]):
    """Store what a wake leaves besides its attempts. Answer with warnings.

    `attempts` and `rulings` go into the script's tables. `repository` is the one that the state
    folder serves, if this wake could tell. History from before `forget_before` is dropped.
    `cap` is the daily budget, if the wake could read it, and `cap_is_ruled` if the rules set it.
    """

    recording: "Recording"
    attempts: tuple[Attempt, ...]
    rulings: tuple[tuple[int, int], ...]
    repository: str | None
    forget_before: datetime | None
    cap: Decimal | None = None
    cap_is_ruled: bool = True
