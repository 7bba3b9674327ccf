"""Which checkout `run` wakes next: each at its interval, and all again when a lane ends."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from fleetrules.model.board import EPOCH
from fleetrules.model.lanes import Lanes

# A wake may fail, or meet the timer's, and leave an ended lane unsettled. It gets these further
# wakes, and then waits for the interval: nothing that a lane does can make `run` spin.
_RETRIES = (timedelta(seconds=15), timedelta(seconds=60))
# A lane that fails at once is settled by its own wake, which starts nothing in its place.
_AFTER_A_FAILURE = timedelta(seconds=10)


@dataclass
class _Seat:
    woken_at: datetime  # or first seen
    interval: timedelta = timedelta()
    last_start: datetime = EPOCH
    is_called: bool = True
    ended: dict[str, int] = field(default_factory=dict)  # for each attempt, the retries it has had
    over: set[str] | None = None  # the attempts that were seen to be over


class Rota:
    """Times are the wall clock's, which goes on while a laptop sleeps."""

    def __init__(self) -> None:
        self._seats: dict[str, _Seat] = {}
        self._round_at: datetime | None = None

    def see(self, checkouts: Mapping[str, tuple[Lanes, int]], now: datetime) -> None:
        """Take in each checkout's lanes and interval, as they are now."""
        self._seats = {name: self._seats.get(name) or _Seat(now) for name in checkouts}
        for name, (lanes, interval) in checkouts.items():
            seat, starts = self._seats[name], (a.started_at for a in lanes.attempts if a.started_at)
            seat.interval = timedelta(seconds=interval)
            seat.last_start = max([seat.last_start, *starts])
            ended = _ended_lanes(lanes)
            if not ended <= seat.ended.keys():
                self._begin_round()
            over = ended | {attempt.key for attempt in lanes.attempts if attempt.judged_at}
            if seat.over is not None and over - seat.over - ended:
                self._round_at = self._round_at or now + _AFTER_A_FAILURE
            seat.over = over
            seat.ended = {key: seat.ended.get(key, 0) for key in ended}
            for key, tries in seat.ended.items():
                is_due = tries < len(_RETRIES) and now - seat.woken_at >= _RETRIES[tries]
                if is_due and not seat.is_called:
                    seat.is_called, seat.ended[key] = True, tries + 1

        if self._round_at and now >= self._round_at:
            self._begin_round()

    def _begin_round(self) -> None:
        """A freed slot may be any checkout's."""
        self._round_at = None
        for seat in self._seats.values():
            seat.is_called = True

    def due_at(self, name: str, now: datetime) -> datetime:
        seat = self._seats[name]
        is_due = seat.is_called or now < seat.woken_at  # the clock was set back
        return now if is_due else max(now, seat.woken_at + seat.interval)

    def next(self, now: datetime) -> str | None:
        """Of those that are due, the one that started a lane longest ago.

        One that has missed a whole interval goes first, or many lanes' ends could starve it.
        """

        def rank(name: str) -> tuple[bool, datetime, bool]:
            seat = self._seats[name]
            is_starved = seat.woken_at < now - 2 * seat.interval
            since = seat.woken_at if is_starved else seat.last_start
            return not is_starved, since, not seat.is_called

        return min((n for n in self._seats if self.due_at(n, now) <= now), key=rank, default=None)

    def wakes(self, name: str, now: datetime) -> None:
        self._seats[name].woken_at, self._seats[name].is_called = now, False


def _ended_lanes(lanes: Lanes) -> set[str]:
    """The lanes that a wake has to settle, or to end."""
    seen = (run.lane for run in lanes.runs() if run.attempt.stage in ("running", "judged"))
    return {
        lane.attempt for lane in seen if lane.receipt or lane.alive is False or lane.is_orphaned
    }
