"""The interfaces through which a wake reaches the world.

The demo and the simulation replace some of them. A call that can fail returns a `Result`; a read
that can fail in part lists that part among the `unknowns` of its value.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple, Protocol

from returns.result import Result

from fleetrules import (
    Attempt,
    Board,
    Budget,
    Failed,
    GitHubError,
    Lanes,
    Marker,
    Rules,
    Unknown,
    Worktree,
)
from fleetrules.wake.requests import CloseBooks, Readiness, Sighting

if TYPE_CHECKING:
    from fleetrules import Dispatch

Done = Result[None, str]
Warnings = Result[tuple[str, ...], str]
Written = Result[int | None, GitHubError]  # the id of the comment, if the reply gives one


class BoardPort(Protocol):
    """The repository's issues and pull requests."""

    def read(self, issues: set[int]) -> Result[Board, GitHubError]: ...
    def post(self, issue: int, body: str) -> Written: ...
    def edit(self, comment_id: int, body: str) -> Written: ...
    def label(self, issue: int, name: str, *, present: bool) -> Written: ...


class RuleBook(Protocol):
    """What the operator has set: the rules file, the ledger, the machine's settings, the pause."""

    def read(self, *, offline: bool) -> Rules: ...
    def is_paused(self) -> bool: ...
    def append(self, line: str) -> Done: ...


class Store(Protocol):
    """The state folder."""

    def load(self) -> Lanes: ...
    def budget(self, days: Mapping[date, int | None]) -> Budget: ...
    def save(self, attempt: Attempt) -> Done: ...
    def archive(self, attempt: Attempt) -> Done: ...
    def book(self, day: date, amount: Decimal) -> Done: ...
    def mark(self, marker: Marker, *, present: bool) -> Done: ...
    def close_books(self, books: CloseBooks) -> Warnings: ...


class LaneSite(Protocol):
    """Where lanes run: this machine, or a cluster. `wake/requests.py` says what each must do."""

    def sight(self, attempts: Sequence[Attempt]) -> tuple[Sighting, ...]: ...
    def worktree(self, attempt: Attempt) -> Worktree | None: ...
    def readiness(self, issues: Collection[int], wanted: Sequence[str]) -> Readiness: ...
    def preflight(self) -> tuple[Unknown, ...]: ...
    def expect(self, attempts: Sequence[Attempt]) -> None: ...
    def prepare(self, dispatch: "Dispatch", *, classic: bool) -> Warnings: ...
    def launch(self, dispatch: "Dispatch", now: datetime) -> Result[datetime, str]: ...
    def cancel(self, attempt: Attempt) -> Done: ...
    def wait(self, attempts: Sequence[Attempt], seconds: float) -> None: ...
    def end(self, attempt: Attempt, why: str) -> Done: ...
    def forget(self, attempt: Attempt) -> Done: ...


class Notifier(Protocol):
    def notify(self, text: str, issue: int) -> Done: ...


class Clock(Protocol):
    def now(self) -> datetime: ...
    def sleep(self, seconds: float) -> None: ...


class WakeLog(Protocol):
    """The wake's output: results, notes and FAILED lines."""

    def out(self, line: str) -> None: ...
    def note(self, line: str) -> None: ...
    def failed(self, failure: Failed) -> None: ...


class Ports(NamedTuple):
    board: BoardPort
    rulebook: RuleBook
    store: Store
    site_for: Callable[[Attempt | None], LaneSite]  # for None, the site of new lanes
    notifier: Notifier
    clock: Clock
    log: WakeLog
