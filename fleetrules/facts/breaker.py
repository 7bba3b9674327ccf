"""When different issues in a row fail without achieving anything, the machine is to blame.

It then halts, but for one trial an hour, until a lane changes something or ends another way.
"""

from datetime import datetime, timedelta
from itertools import pairwise, takewhile

from fleetrules.facts import fate
from fleetrules.model.attempt import Attempt
from fleetrules.model.halt import Halt
from fleetrules.state import State, derived

TRIAL_INTERVAL = timedelta(hours=1)
# Older attempts may have been archived, which would join failures that a good lane had parted.
FAILURES_REMEMBERED = timedelta(days=2)


def alarm(state: State) -> str:
    return f"dispatch failing on {state.settings.machine}"


def halt(state: State) -> Halt | None:
    if not is_tripped(state):
        return None
    failures = latest_failures(state)
    ends = [attempt.ended_at for attempt in failures if attempt.ended_at]
    since = _tried_at(failures[-1]) if failures else state.now - FAILURES_REMEMBERED
    on_trial = bool(state.starting) or any(
        _is_undecided(state, attempt) and _tried_at(attempt) > since for attempt in state.attempts()
    )
    reason = failures[-1].reason if failures else ""
    trial_at = max(ends) + TRIAL_INTERVAL if ends else state.now
    return Halt("failing", None, reason, alarm(state), trial_at, on_trial)


def machines_fault(state: State) -> list[Attempt]:
    """The latest failures, from the first two of different issues on.

    An issue that failed repeatedly before any other joined it did so for reasons of its own.
    """
    failures = latest_failures(state)
    return _from_two_issues_on(failures) or (failures if is_tripped(state) else [])


def is_tripped(state: State) -> bool:
    text = alarm(state)
    raised = text in state.open_alarms or any(m.text == text for m in state.marked("stop"))
    return raised and not has_recovered(state)


def has_recovered(state: State) -> bool:
    """Whether a lane has done well, and no two issues have failed since it started."""
    failures = latest_failures(state)
    return len(failures) < len(_telling(state)) and not _from_two_issues_on(failures)


def latest_failures(state: State) -> list[Attempt]:
    """The latest attempts, as far back as each failed without achieving anything. Oldest first."""
    latest = takewhile(lambda each: each[1], reversed(_telling(state)))
    return [attempt for attempt, _ in latest][::-1]


def _from_two_issues_on(failures: list[Attempt]) -> list[Attempt]:
    pairs = enumerate(pairwise(failures))
    return next((failures[at:] for at, (one, other) in pairs if one.issue != other.issue), [])


@derived
def _telling(state: State) -> list[tuple[Attempt, bool]]:
    """The attempts that tell whether lanes can work here, oldest first, and whether each failed."""
    telling = []
    for attempt in state.attempts():
        recent = state.now - _tried_at(attempt) < FAILURES_REMEMBERED
        if attempt.inherited or not (attempt.tried and recent) or _is_undecided(state, attempt):
            continue
        found = fate.of(state, attempt)
        # A dead login, a provider's trouble or an eviction says nothing about the machine.
        if found.blames_machine or not found.consequence or found.consequence.uses_attempt:
            telling.append((attempt, found.blames_machine))
    # Within one second the order is unknown; a good lane then speaks for the machine.
    return sorted(telling, key=lambda each: (_tried_at(each[0]), not each[1], each[0].issue))


def _is_undecided(state: State, attempt: Attempt) -> bool:
    """Whether the attempt runs, and has changed and delivered nothing yet."""
    if attempt.stage != "running" or attempt.inherited:
        return False
    progress = state.lane(attempt).progress
    return not (progress and progress.changed) and not fate.of(state, attempt).delivery


def _tried_at(attempt: Attempt) -> datetime:
    return attempt.started_at or attempt.ended_at or attempt.claimed_at
