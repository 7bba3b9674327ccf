"""Decides which worktrees of finished issues may be removed without losing any work."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from fleetrules.board.survey import Survey
from fleetrules.formats.text import one_line
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board
from fleetrules.model.lanes import Lane, Lanes
from fleetrules.rules.settings import Settings

Reason = Literal[
    "running", "foreign", "in_use", "locked", "unreadable", "submodules", "changed", "unpushed"
]
_MAX_NAMED = 3


@dataclass(frozen=True)
class Folder:
    """What was seen in a lane's folder. `fault` is why git could not say.

    `unpushed` are the commits that neither a branch of origin nor a merged pull request has. In
    a private clone they are looked for on every ref and in the stash. `ignored` are the loose files
    that git ignores, such as `.env`.
    """

    issue: int
    path: str
    size: int = 0
    ours: bool = True
    in_use: bool = False
    locked: bool = False
    submodules: bool = False
    changed: tuple[str, ...] = ()
    unpushed: tuple[str, ...] = ()
    fault: str = ""
    ignored: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ruling:
    """Whether to keep a worktree: with no `reason`, it may be removed. `size` is in bytes.

    `remedy` is the command that removes it, where nothing would be lost but only force will do.
    Its `ignored` files may exist nowhere else, so they are `saved_in` a folder before it goes.
    """

    issue: int
    path: str
    size: int
    reason: Reason | None = None
    detail: str = ""
    remedy: str = ""
    ignored: tuple[str, ...] = ()
    saved_in: str = ""


class Pruning:
    """Rules on lanes' folders. `past` are the archived attempts, which a wake no longer reads."""

    def __init__(
        self, settings: Settings, board: Board, lanes: Lanes, past: Iterable[Attempt] = ()
    ) -> None:
        self._settings, self._now = settings, board.taken_at
        self._survey = Survey(board, settings)
        self._running = {r.attempt.issue for r in lanes.runs() if self._may_run(r.attempt, r.lane)}
        self._merged = [a for a in (*lanes.attempts, *past) if a.ending == "merged"]

    def is_finished(self, issue: int) -> bool:
        return self._survey.is_finished(issue)

    def merged_pulls(self, issue: int) -> set[int]:
        """The issue's merged pull requests. Their commits are safe without a branch on origin."""
        pulls = self._survey.pull_requests_of(issue)
        on_board = {pull.number for pull in pulls if pull.state == "merged" and not pull.repository}
        # The board lacks old merged pull requests that no closing keyword links to their issue.
        recorded = {a.pull_request for a in self._merged if a.issue == issue and a.pull_request}
        return on_board | recorded

    def rule_on(self, folder: Folder) -> Ruling:
        """Decide whether to keep the folder of a finished issue."""
        reasons: tuple[tuple[Reason, object, str], ...] = (
            ("running", folder.issue in self._running, "its lane may still be running"),
            ("foreign", not folder.ours, "it is not a worktree of this checkout"),
            ("in_use", folder.in_use, "this command runs inside it"),
            ("locked", folder.locked, "it is locked (git worktree unlock)"),
            ("unreadable", folder.fault, one_line(folder.fault)),
            ("changed", folder.changed, f"not committed: {_first_few(folder.changed)}"),
            ("unpushed", folder.unpushed, f"not on origin: {_first_few(folder.unpushed)}"),
            ("submodules", folder.submodules, "it has submodules, which need force"),
        )
        found = ((reason, detail) for reason, holds, detail in reasons if holds)
        reason, detail = next(found, (None, ""))
        by_force = f"git worktree remove --force {shlex.quote(folder.path)}"
        remedy = by_force if reason == "submodules" else ""
        if remedy and folder.ignored:
            detail += f"; first save {_first_few(folder.ignored)}"
        return Ruling(
            folder.issue, folder.path, folder.size, reason, detail, remedy, folder.ignored
        )

    def _may_run(self, attempt: Attempt, lane: Lane) -> bool:
        if lane.alive is not None:
            return lane.alive
        if attempt.pending:
            return True
        if lane.receipt or attempt.stage not in ("running", "judged"):
            return False
        # We know none of its processes, so only time can tell.
        timeout = timedelta(seconds=attempt.timeout or self._settings.lane_timeout)
        return self._now <= (attempt.started_at or attempt.claimed_at) + 2 * timeout


def _first_few(items: tuple[str, ...]) -> str:
    more = " and more" if len(items) > _MAX_NAMED else ""
    return ", ".join(one_line(item, 60) for item in items[:_MAX_NAMED]) + more
