"""All that a wake can ask for, and the machine that asks one request at a time."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from returns.result import Result

from fleetrules.model.actions import Action, Dispatch
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board, GitHubError
from fleetrules.model.lanes import Budget, Lane, Lanes, Worktree
from fleetrules.model.rules import Rules
from fleetrules.model.trouble import Failed, Unknown

# Steps are generators that yield requests. This runs them one request at a time.

Answer = TypeVar("Answer")
Value = TypeVar("Value")


class Request(Generic[Answer]):
    """Something that only the outside world can do. Its parameter is the type of its answer."""


Steps = Generator[Request[Any], Any, Value]


def ask(request: Request[Answer]) -> Steps[Answer]:
    answer: Answer = yield request
    return answer


class StateMachine(Generic[Value]):
    """`result` is set once there is no next request. To drop a machine is to kill its wake."""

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


# All that a wake can ask for: reads, waits, and effects. What can fail answers with a `Result`.

if TYPE_CHECKING:
    from fleetrules.wake.cycle import Recording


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


# Reads


class ReadClock(Request[datetime]):
    pass


class IsPaused(Request[bool]):
    """Whether `FLEET_PAUSE` is there."""


class LoadState(Request[Lanes]):
    """The stored attempts and markers, without a look at their lanes."""


@dataclass(eq=False)
class ReadCosts(Request[Budget]):
    """A day that cannot be read is unknown for the issue given with it."""

    days: Mapping[date, int | None]


@dataclass(eq=False)
class SightLanes(Request[tuple[Sighting, ...]]):
    """One sighting for each attempt, in their order."""

    attempts: tuple[Attempt, ...]


@dataclass(eq=False)
class InspectWorktree(Request[Worktree | None]):
    attempt: Attempt


@dataclass(eq=False)
class ReadBoard(Request[Result[Board, GitHubError]]):
    """The ready issues, the board issue, the contested ones, and these."""

    issues: frozenset[int]


@dataclass(eq=False)
class ReadRules(Request[Rules]):
    """`offline` asks no ledger and fetches nothing."""

    offline: bool


@dataclass(eq=False)
class CheckSite(Request[Readiness]):
    """Whether lanes for these issues could start, and whether these programs are there."""

    issues: frozenset[int]
    programs: tuple[str, ...]


class Preflight(Request[tuple[Unknown, ...]]):
    """What would make every start fail."""


# Waits


@dataclass(eq=False)
class Wait(Request[None]):
    """With `attempts`, it counts from the last one's start, and ends early once all have ended."""

    seconds: float
    attempts: tuple[Attempt, ...] = ()


# Effects


@dataclass(eq=False)
class Perform(Request[Result[int | None, str]]):
    """Any action but `Confirm` and `Dispatch`. A new comment answers with its id, if it has one."""

    action: Action


@dataclass(eq=False)
class ExpectLanes(Request[None]):
    """These will start if their claims win. A site may get ready, but must leave no trace."""

    attempts: tuple[Attempt, ...]


@dataclass(eq=False)
class PrepareLane(Request[Result[tuple[str, ...], str]]):
    """Make the brief and, unless in `classic` mode, the worktree. It answers with warnings."""

    dispatch: Dispatch
    classic: bool


@dataclass(eq=False)
class StartLane(Request[Result[datetime, str]]):
    """At most once for an attempt, however often it is asked. It answers with the start's time."""

    dispatch: Dispatch
    now: datetime


@dataclass(eq=False)
class CancelStart(Request[Result[None, str]]):
    """Make sure that the attempt never starts. It fails if it has, or may have."""

    attempt: Attempt


@dataclass(eq=False)
class Notify(Request[Result[None, str]]):
    """Tell a person this text, with a link to the issue."""

    text: str
    issue: int


@dataclass(eq=False)
class Report(Request[None]):
    """One line for the log: a failure, a note, or with `to_stdout` a result."""

    message: str | Failed
    to_stdout: bool = False


@dataclass(eq=False)
class CloseBooks(Request[Result[tuple[str, ...], str]]):
    """Keep what a wake leaves besides its attempts. It answers with warnings.

    `attempts` and `rulings` go into the script's tables. `repository` is the one that the state
    folder serves, if this wake could tell. History from before `forget_before` is dropped.
    """

    recording: "Recording"
    attempts: tuple[Attempt, ...]
    rulings: tuple[tuple[int, int], ...]
    repository: str | None
    forget_before: datetime | None
