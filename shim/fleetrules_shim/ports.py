"""All that a wake needs of the world. The demo and the simulation bring some of their own.

A method that writes to this machine raises OSError when it cannot.
"""

from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple, Protocol

from returns.result import Result

from fleetrules.model.actions import Dispatch
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board, GitHubError
from fleetrules.model.budget import Budget
from fleetrules.model.lanes import Lanes, Marker
from fleetrules.model.rules import Rules

# The id of the comment that was posted, if the reply gives one.
Written = Result[int | None, GitHubError]


class BoardPort(Protocol):
    """The board."""

    def read(self, issues: set[int]) -> Board:
        """The ready issues, the board issue, the contested ones and these."""

    def post(self, issue: int, body: str) -> Written: ...
    def edit(self, comment_id: int, body: str) -> Written: ...
    def label(self, issue: int, name: str, *, present: bool) -> Written: ...


class RuleBook(Protocol):
    """The rules file, the ledger and the machine's own settings."""

    def read(self, *, offline: bool) -> Rules:
        """`offline` asks no ledger and fetches nothing."""

    def append(self, line: str) -> None: ...


class Store(Protocol):
    """The state folder."""

    def load(self) -> Lanes: ...

    def budget(self, days: Mapping[date, int | None]) -> Budget:
        """The costs of these days. A day that cannot be read is unknown for the issue given."""

    def save(self, attempt: Attempt) -> None: ...
    def archive(self, attempt: Attempt) -> None: ...
    def book(self, day: date, amount: Decimal) -> None: ...
    def mark(self, marker: Marker, *, present: bool) -> None: ...


class LaneSite(Protocol):
    """Where the lanes run."""

    def is_paused(self) -> bool: ...

    def observe(self, lanes: Lanes) -> Lanes:
        """Add what the receipts, processes and worktrees show."""

    def with_worktree(self, lanes: Lanes, attempt: Attempt) -> Lanes:
        """Add what one more attempt's worktree shows."""

    def prepare(self, dispatch: Dispatch, *, classic: bool) -> Result[None, str]:
        """Make the worktree and write the brief."""

    def launch(self, dispatch: Dispatch, now: datetime) -> Result[datetime, str]:
        """Start the lane, at most once for an attempt however often this is called."""

    def cancel(self, attempt: Attempt) -> bool:
        """Make sure that the attempt never starts. False if it has."""

    def wait(self, attempts: list[Attempt], seconds: float) -> None:
        """Return early if all of these lanes end."""

    def end(self, attempt: Attempt, why: str) -> None: ...
    def forget(self, attempt: Attempt) -> None: ...


class Clock(Protocol):
    def now(self) -> datetime: ...
    def sleep(self, seconds: float) -> None: ...


class Ports(NamedTuple):
    board_port: BoardPort
    rulebook: RuleBook
    store: Store
    site: LaneSite
    clock: Clock
