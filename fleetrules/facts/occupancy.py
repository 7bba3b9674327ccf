"""Which of our lanes hold a slot, and how an issue's attempts add up."""

from datetime import datetime, timedelta

from fleetrules.model.attempt import Attempt
from fleetrules.state import State, derived

_MAX_BACK_OFF = timedelta(days=365)


@derived
def slots_used(state: State) -> int:
    running = sum(holds_slot(state, attempt) for attempt in state.attempts())
    return running + sum(attempt.pending for attempt in state.starting)


def holds_slot(state: State, attempt: Attempt) -> bool:
    lane = state.lane(attempt)
    if lane.unknown:
        return attempt.stage == "running"
    if lane.alive is not None:
        return lane.alive and lane.turn is None
    return awaits_receipt(state, attempt) and may_still_run(state, attempt)


def awaits_receipt(state: State, attempt: Attempt) -> bool:
    return attempt.stage in ("running", "judged") and not state.lane(attempt).receipt


def may_still_run(state: State, attempt: Attempt) -> bool:
    """The best guess about a lane whose processes we never recorded, such as the script's."""
    return not _is_moot(state, attempt) and state.now <= deadline(state, attempt)


def is_overdue(state: State, attempt: Attempt) -> bool:
    """Whether a lane that we cannot watch has stayed without a receipt for too long."""
    lane = state.lane(attempt)
    unwatched = lane.alive is None and not lane.unknown and awaits_receipt(state, attempt)
    late = state.clock_is_sound and state.now > deadline(state, attempt)
    return unwatched and late and not _is_moot(state, attempt)


def deadline(state: State, attempt: Attempt) -> datetime:
    since = attempt.ended_at or attempt.started_at or attempt.claimed_at
    return since + 2 * timedelta(seconds=attempt.timeout or state.settings.lane_timeout)


def _is_moot(state: State, attempt: Attempt) -> bool:
    survey = state.survey
    return attempt.settled or survey.is_over_for(attempt) or bool(survey.delivery_of(attempt))


def tries(state: State, issue: int) -> list[Attempt]:
    """The attempts on an issue that got as far as a lane, since the operator last cleared it."""
    return [a for a in state.attempts_on(issue) if a.tried and not (a.cleared or a.settled)]


def attempts_used(state: State, issue: int) -> int:
    return sum(not attempt.excused for attempt in tries(state, issue))


def is_exhausted(state: State, issue: int) -> bool:
    over = all(attempt.stage == "ended" for attempt in state.attempts_on(issue))
    return over and attempts_used(state, issue) >= state.settings.max_attempts


def free_again_at(state: State, issue: int) -> datetime | None:
    history = tries(state, issue)
    if not history or history[-1].ended_at is None:
        return None
    seconds = state.settings.retry_after * 2 ** max(0, attempts_used(state, issue) - 1)
    return history[-1].ended_at + timedelta(seconds=min(seconds, _MAX_BACK_OFF.total_seconds()))
