"""Two different issues in a row that fail at once are the machine's fault, not theirs.

The machine then stops, but for one trial an hour, until a lane gets past its start.
"""

from datetime import datetime, timedelta
from itertools import pairwise, takewhile

from fleetrules.facts import halts
from fleetrules.model.attempt import Attempt
from fleetrules.state import State

AT_ONCE_SECONDS = 3
TRIAL_INTERVAL = timedelta(hours=1)
# Older attempts may have been archived, which would join failures that a good start had parted.
FAILURES_REMEMBERED = timedelta(days=2)


def alarm(state: State) -> str:
    return f"dispatch failing on {state.settings.machine}"


def machines_fault(state: State) -> list[Attempt]:
    """The failing row from its first two different issues on; before, one failed alone."""
    row = latest_failures(state)
    for index, (first, second) in enumerate(pairwise(row)):
        if first.issue != second.issue:
            return row[index:]
    return row if is_tripped(state) else []


def is_tripped(state: State) -> bool:
    text = alarm(state)
    raised = text in state.open_alarms or bool(halts.markers_for(state, text))
    return raised and not has_recovered(state)


def has_recovered(state: State) -> bool:
    """Whether the latest lane got past its start."""
    history = _starts(state)
    return bool(history) and not history[-1].failed_at_once


def next_trial_at(state: State) -> datetime:
    if any(_undecided(state, attempt) for attempt in state.attempts()):
        return state.now + TRIAL_INTERVAL
    failures = [attempt.ended_at for attempt in latest_failures(state) if attempt.ended_at]
    return max(failures) + TRIAL_INTERVAL if failures else state.now


def latest_failures(state: State) -> list[Attempt]:
    """The latest attempts, as far back as each failed at once. Oldest first."""
    return list(takewhile(lambda attempt: attempt.failed_at_once, _starts(state)[::-1]))[::-1]


def _starts(state: State) -> list[Attempt]:
    """The attempts that tell whether this machine can start a lane, oldest first."""
    telling = [
        attempt
        for attempt in state.attempts()
        if attempt.tried and not attempt.inherited and not _undecided(state, attempt)
        # A dead login has a stop of its own.
        if not (attempt.cost == 0 and state.settings.zero_cost_fails)
        if state.now - _tried_at(attempt) < FAILURES_REMEMBERED
    ]
    # Within one second the order is unknown; a good start then speaks for the machine.
    return sorted(telling, key=lambda a: (_tried_at(a), not a.failed_at_once, a.issue))


def _tried_at(attempt: Attempt) -> datetime:
    return attempt.started_at or attempt.ended_at or attempt.claimed_at


def _undecided(state: State, attempt: Attempt) -> bool:
    """Started so lately that it may still fail at once."""
    if attempt.inherited or attempt.turn or attempt.started_at is None:
        return False
    return timedelta() <= state.now - attempt.started_at < timedelta(seconds=AT_ONCE_SECONDS)
