"""Tells the site what a turn has done so far: soon when it spends, and otherwise now and then."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from fleetrules.agents.meter import Meter
from fleetrules.formats.quoting import Scrub
from fleetrules.model.turn import Progress, Turn
from fleetrules_shim.adapters.supervisor.changes import WorktreeWatch
from fleetrules_shim.adapters.system.clock import Clock

_SPENDING_SECONDS, _ACTIVITY_SECONDS = 0.2, 2.0


class Reporter:
    def __init__(
        self, meter: Meter, worktree: WorktreeWatch, scrub: Scrub, tell: Callable[[Progress], None]
    ) -> None:
        self._meter, self._worktree, self._scrub, self._tell = meter, worktree, scrub, tell
        self._told, self._tried_at = Progress(), -_ACTIVITY_SECONDS
        self._active_at: datetime | None = None
        self._active = False

    def read(self, line: str) -> None:
        """The meter gets the line as it came: hiding a secret could spoil the figure beside it."""
        self._active |= bool(self._meter.read(line))

    def report_if_due(self, seconds: float) -> None:
        waited = seconds - self._tried_at
        if waited < _SPENDING_SECONDS:
            return
        progress, told = self._progress(), self._told
        spent = (progress.cost, progress.tokens) != (told.cost, told.tokens)
        if spent or (progress != told and waited >= _ACTIVITY_SECONDS):
            self._tried_at = seconds
            self._send(progress)

    def report(self, turn: Turn | None = None) -> None:
        progress = self._progress()
        if turn and turn.cost is not None:
            progress = replace(progress, cost=turn.cost)
        if progress != self._told:
            self._send(progress)

    def _progress(self) -> Progress:
        if self._active:
            self._active, self._active_at = False, Clock().now()
        seen = self._meter.progress
        # Marked as shortened, which it may be, so that the start of a secret is hidden too.
        activity = self._scrub(f"{seen.activity}…").removesuffix("…")
        model = self._scrub(seen.model)
        return replace(
            seen,
            activity=activity,
            model=model,
            active_at=self._active_at,
            changed=self._worktree.seen_to_change,
        )

    def _send(self, progress: Progress) -> None:
        with suppress(OSError):
            self._tell(progress)
            self._told = progress
