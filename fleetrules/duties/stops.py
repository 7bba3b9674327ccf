"""The two things that stop a whole machine: a dead agent login (R11, R15), and the breaker.

A stop is marked locally first. It holds while its alarm is unposted or open.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import takewhile

from fleetrules.facts.draft import Draft, Needs
from fleetrules.model.attempt import Attempt
from fleetrules.model.lanes import Marker

AT_ONCE_SECONDS = 3
TRIAL_INTERVAL = timedelta(hours=1)
# Older attempts may have been archived, which would join failures that a good start had parted.
ROW_MEMORY = timedelta(days=2)


def relogin_alarm(draft: Draft) -> str:
    return f"relogin {draft.settings.agent} on {draft.settings.machine}"


def breaker_alarm(draft: Draft) -> str:
    return f"dispatch failing on {draft.settings.machine}"


def stop(draft: Draft, alarm: str) -> Needs:
    if any(marker.text == alarm for marker in draft.marked("stop")):
        return ()
    earlier = draft.survey.alarms_named(alarm)
    # If the alarm is open already it stands for this stop too; else only a new one does.
    after = earlier[-1].place if earlier and alarm not in draft.open_alarms else (0, 0)
    return draft.mark(Marker("stop", alarm, after), "R11", present=True)


def is_posted(draft: Draft, marker: Marker) -> bool:
    return any(line.place > marker.after for line in draft.survey.alarms_named(marker.text))


def lift_resolved(draft: Draft) -> None:
    for marker in draft.marked("stop"):
        if is_posted(draft, marker) and marker.text not in draft.open_alarms:
            draft.mark(marker, "R11", present=False)


def login_stop(draft: Draft) -> str | None:
    """The alarm that keeps this machine from dispatching until a person resolves it."""
    marked = [m.text for m in draft.marked("stop") if m.text.startswith("relogin ")]
    if marked:
        return marked[0]
    return relogin_alarm(draft) if relogin_alarm(draft) in draft.open_alarms else None


def update_breaker(draft: Draft) -> None:
    """Two different issues in a row that fail at once are the machine's fault, not theirs."""
    row = failing_row(draft)
    second = next((i for i in range(1, len(row)) if row[i].issue != row[i - 1].issue), None)
    if second is not None:
        blameless = [attempt for attempt in row[second - 1 :] if not attempt.excused]
    else:
        blameless = [attempt for attempt in row if not attempt.excused and is_tripped(draft)]
    if blameless:
        needs = stop(draft, breaker_alarm(draft))
        for attempt in blameless:
            draft.record(replace(attempt, excused=True), "excused", "R11", needs)
    elif has_recovered(draft):
        for marker in draft.marked("stop"):
            if marker.text == breaker_alarm(draft):
                draft.mark(marker, "R11", present=False)


def is_tripped(draft: Draft) -> bool:
    alarm = breaker_alarm(draft)
    raised = alarm in draft.open_alarms or any(m.text == alarm for m in draft.marked("stop"))
    return raised and not has_recovered(draft)


def has_recovered(draft: Draft) -> bool:
    """Whether the latest lane got past its start."""
    history = _starts(draft)
    return bool(history) and not history[-1].failed_at_once


def next_trial_at(draft: Draft) -> datetime:
    if any(_undecided(draft, attempt) for attempt in draft.attempts()):
        return draft.now + TRIAL_INTERVAL
    failures = [attempt.ended_at for attempt in failing_row(draft) if attempt.ended_at]
    return max(failures) + TRIAL_INTERVAL if failures else draft.now


def failing_row(draft: Draft) -> list[Attempt]:
    """The latest attempts, as far back as each failed at once. Oldest first."""
    return list(takewhile(lambda attempt: attempt.failed_at_once, _starts(draft)[::-1]))[::-1]


def _starts(draft: Draft) -> list[Attempt]:
    """The attempts that tell whether this machine can start a lane, oldest first."""
    telling = [
        attempt
        for attempt in draft.attempts()
        if attempt.tried and not attempt.inherited and not _undecided(draft, attempt)
        if not (attempt.failed and attempt.cost == 0)  # a dead login has a stop of its own
        if draft.now - _tried_at(attempt) < ROW_MEMORY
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
