"""Which checkout `run` wakes next: each at its interval, and all again when a lane ends."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from fleetrules.model.board import EPOCH
from fleetrules.model.lanes import Lanes

# A wake may fail, or meet the timer's, and leave an ended lane unsettled. It gets these further
# wakes, and then waits for the interval: nothing that a lane does can make `run` spin.
_RETRIES = (timedelta(seconds=15), timedelta(seconds=60))
# A lane that fails at once is settled by its own wake, which starts nothing in its place.
_AFTER_A_FAILURE = timedelta(seconds=10)


class Outlook(NamedTuple):
    """A checkout just now. With `has_queue`, its last wake left issues that wait for their turn."""

    lanes: Lanes
    interval: int
    has_queue: bool = False


@dataclass
class _Schedule:
    woken_at: datetime  # or first seen
    interval: timedelta = timedelta()
    last_start: datetime = EPOCH
    is_called: bool = True
    has_work: bool = False
    ended: dict[str, int] = field(default_factory=dict)  # for each attempt, the retries it has had
    over: set[str] | None = None  # the attempts that were seen to be over


class Rota:
    """Times are the wall clock's, which goes on while a laptop sleeps."""

    def __init__(self) -> None:
        self._schedules: dict[str, _Schedule] = {}
        self._round_at: datetime | None = None

    def see(self, checkouts: Mapping[str, Outlook], now: datetime) -> None:
        """Take in each checkout as it is now."""
        self._schedules = {name: self._schedules.get(name) or _Schedule(now) for name in checkouts}
        for name, (lanes, interval, has_queue) in checkouts.items():
            each, starts = (
                self._schedules[name],
                (a.started_at for a in lanes.attempts if a.started_at),
            )
            each.interval = timedelta(seconds=interval)
            each.last_start = max([each.last_start, *starts])
            ended = _ended_lanes(lanes)
            each.has_work = has_queue or bool(ended)
            if not ended <= each.ended.keys():
                self._begin_round()
            over = ended | {attempt.key for attempt in lanes.attempts if attempt.judged_at}
            if each.over is not None and over - each.over - ended:
                self._round_at = self._round_at or now + _AFTER_A_FAILURE
            each.over = over
            each.ended = {key: each.ended.get(key, 0) for key in ended}
            for key, tries in each.ended.items():
                is_due = tries < len(_RETRIES) and now - each.woken_at >= _RETRIES[tries]
                if is_due and not each.is_called:
                    each.is_called, each.ended[key] = True, tries + 1

        if self._round_at and now >= self._round_at:
            self._begin_round()

    def _begin_round(self) -> None:
        """A freed slot may be any checkout's."""
        self._round_at = None
        for each in self._schedules.values():
            each.is_called = True

    def due_at(self, name: str, now: datetime) -> datetime:
        each = self._schedules[name]
        is_due = each.is_called or now < each.woken_at  # the clock was set back
        return now if is_due else max(now, each.woken_at + each.interval)

    def next(self, now: datetime) -> str | None:
        """Of those that are due, the one that started a lane longest ago.

        Those that had nothing to start or settle come last, or a freed lane would wait for them
        all. One that has missed a whole interval goes first, or many lanes' ends could starve it.
        """

        def rank(name: str) -> tuple[bool, bool, datetime, bool, datetime]:
            each = self._schedules[name]
            is_starved = each.woken_at < now - 2 * each.interval
            is_idle = not (is_starved or each.has_work)
            waits_since = each.woken_at if is_starved or is_idle else EPOCH
            return not is_starved, is_idle, waits_since, not each.is_called, each.last_start

        return min(
            (n for n in self._schedules if self.due_at(n, now) <= now), key=rank, default=None
        )

    def wakes(self, name: str, now: datetime) -> None:
        self._schedules[name].woken_at, self._schedules[name].is_called = now, False


def _ended_lanes(lanes: Lanes) -> set[str]:
    """The lanes that a wake has to settle, or to end."""
    seen = (run.lane for run in lanes.runs() if run.attempt.stage in ("running", "judged"))
    return {
        lane.attempt for lane in seen if lane.receipt or lane.alive is False or lane.is_orphaned
    }
