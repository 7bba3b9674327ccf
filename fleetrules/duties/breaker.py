"""Two different issues in a row that fail at once are the machine's fault, not theirs.

The machine then stops, but for one trial an hour, until a lane gets past its start.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise, takewhile

from fleetrules.duties import stops
from fleetrules.facts.draft import Draft
from fleetrules.model.attempt import Attempt

AT_ONCE_SECONDS = 3
TRIAL_INTERVAL = timedelta(hours=1)
# Older attempts may have been archived, which would join failures that a good start had parted.
FAILURES_REMEMBERED = timedelta(days=2)


def alarm(draft: Draft) -> str:
    return f"dispatch failing on {draft.settings.machine}"


def update(draft: Draft) -> None:
    if blameless := [attempt for attempt in _machines_fault(draft) if not attempt.excused]:
        needs = stops.stop(draft, alarm(draft))
        for attempt in blameless:
            draft.record(replace(attempt, excused=True), "excused", "R11", needs)
    elif has_recovered(draft):
        stops.lift(draft, alarm(draft))


def _machines_fault(draft: Draft) -> list[Attempt]:
    """The failing row from its first two different issues on; before, one failed alone."""
    row = latest_failures(draft)
    for index, (first, second) in enumerate(pairwise(row)):
        if first.issue != second.issue:
            return row[index:]
    return row if is_tripped(draft) else []


def is_tripped(draft: Draft) -> bool:
    text = alarm(draft)
    raised = text in draft.open_alarms or bool(stops.markers_for(draft, text))
    return raised and not has_recovered(draft)


def has_recovered(draft: Draft) -> bool:
    """Whether the latest lane got past its start."""
    history = _starts(draft)
    return bool(history) and not history[-1].failed_at_once


def next_trial_at(draft: Draft) -> datetime:
    if any(_undecided(draft, attempt) for attempt in draft.attempts()):
        return draft.now + TRIAL_INTERVAL
    failures = [attempt.ended_at for attempt in latest_failures(draft) if attempt.ended_at]
    return max(failures) + TRIAL_INTERVAL if failures else draft.now


def latest_failures(draft: Draft) -> list[Attempt]:
    """The latest attempts, as far back as each failed at once. Oldest first."""
    return list(takewhile(lambda attempt: attempt.failed_at_once, _starts(draft)[::-1]))[::-1]


def _starts(draft: Draft) -> list[Attempt]:
    """The attempts that tell whether this machine can start a lane, oldest first."""
    telling = [
        attempt
        for attempt in draft.attempts()
        if attempt.tried and not attempt.inherited and not _undecided(draft, attempt)
        # A dead login has a stop of its own.
        if not (attempt.cost == 0 and draft.settings.zero_cost_fails)
        if draft.now - _tried_at(attempt) < FAILURES_REMEMBERED
    ]
    # Within one second the order is unknown; a good start then speaks for the machine.
    return sorted(telling, key=lambda a: (_tried_at(a), not a.failed_at_once, a.issue))


def _tried_at(attempt: Attempt) -> datetime:
    return attempt.started_at or attempt.ended_at or attempt.claimed_at


def _undecided(draft: Draft, attempt: Attempt) -> bool:
    """Started so lately that it may still fail at once."""
    if attempt.inherited or attempt.turn or attempt.started_at is None:
        return False
    return timedelta() <= draft.now - attempt.started_at < timedelta(seconds=AT_ONCE_SECONDS)
