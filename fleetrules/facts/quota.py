"""What is left of each agent's subscription, by the latest readings that our lanes have seen."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from fleetrules.model.attempt import Attempt, Quota
from fleetrules.state import State, derived

_LONGEST_WINDOW = timedelta(days=32)  # a later reset is misread


class Reading(NamedTuple):
    """One window's reading. It is `waived` if the operator has since ended the pause for it."""

    attempt: Attempt
    quota: Quota
    read_at: datetime
    waived: bool


@derived
def readings(state: State) -> list[Reading]:
    """The latest reading of each window of each agent, unless that window has reset since."""
    every = (reading for attempt in state.attempts() for reading in _read_by(state, attempt))
    in_order = sorted(every, key=lambda reading: (reading.read_at, reading.quota.used_percent))
    latest = {(reading.attempt.agent, reading.quota.window): reading for reading in in_order}
    return [latest[key] for key in sorted(latest) if state.now < latest[key].quota.resets_at]


def past_the_reserve(state: State) -> dict[str, list[Reading]]:
    """For each agent, the readings that leave the operator less than `quota-reserve`."""
    found: dict[str, list[Reading]] = {}
    reserve = state.settings.quota_reserve
    for reading in readings(state) if reserve else ():
        if 100 - reading.quota.used_percent < reserve and not reading.waived:
            found.setdefault(reading.attempt.agent, []).append(reading)
    return found


def in_words(quota: Quota) -> str:
    return f"{quota.used_percent}% of its {quota.window} window is used"


def _read_by(state: State, attempt: Attempt) -> Iterator[Reading]:
    lane, resumed_at = state.lane(attempt), attempt.resumed_at
    if turn := attempt.turn or lane.turn:
        found, read_at = turn.quota, turn.ended_at
    elif progress := lane.progress or attempt.progress:
        found, read_at = progress.quota, progress.active_at or attempt.claimed_at
    else:
        return
    # A running lane reads on, so the operator's word covers it until its turn ends.
    waived = resumed_at is not None and (turn is None or read_at <= resumed_at)
    for quota in found:
        if quota.resets_at <= read_at + _LONGEST_WINDOW:
            yield Reading(attempt, quota, read_at, waived)
