"""Which of our lanes hold a slot, and how an issue's attempts add up."""

from datetime import datetime, timedelta

from fleetrules.facts.draft import Draft
from fleetrules.model.attempt import Attempt

_MAX_BACK_OFF = timedelta(days=365)


def running(draft: Draft) -> list[Attempt]:
    return [attempt for attempt in draft.attempts() if holds_slot(draft, attempt)]


def holds_slot(draft: Draft, attempt: Attempt) -> bool:
    lane = draft.lane(attempt)
    if lane.alive is not None:
        return lane.alive and lane.turn is None
    return awaits_receipt(draft, attempt) and may_still_run(draft, attempt)


def awaits_receipt(draft: Draft, attempt: Attempt) -> bool:
    return attempt.stage in ("running", "judged") and not draft.lane(attempt).receipt


def may_still_run(draft: Draft, attempt: Attempt) -> bool:
    """The best guess about a lane whose processes we never recorded, such as the script's."""
    return not _is_moot(draft, attempt) and draft.now <= deadline(draft, attempt)


def is_overdue(draft: Draft, attempt: Attempt) -> bool:
    """Whether a lane that we cannot watch has stayed without a receipt for too long."""
    unwatched = draft.lane(attempt).alive is None and awaits_receipt(draft, attempt)
    late = draft.clock_is_sound and draft.now > deadline(draft, attempt)
    return unwatched and late and not _is_moot(draft, attempt)


def deadline(draft: Draft, attempt: Attempt) -> datetime:
    since = attempt.ended_at or attempt.started_at or attempt.claimed_at
    return since + 2 * timedelta(seconds=attempt.timeout or draft.settings.lane_timeout)


def _is_moot(draft: Draft, attempt: Attempt) -> bool:
    survey = draft.survey
    return (
        attempt.settled
        or survey.is_finished(attempt.issue)
        or bool(survey.trusted_pull_request(attempt.issue))
    )


def tries(draft: Draft, issue: int) -> list[Attempt]:
    """The attempts on an issue that got as far as a lane, since the operator last cleared it."""
    return [a for a in draft.attempts_on(issue) if a.tried and not (a.cleared or a.settled)]


def attempts_used(draft: Draft, issue: int) -> int:
    return sum(not attempt.excused for attempt in tries(draft, issue))


def is_exhausted(draft: Draft, issue: int) -> bool:
    over = all(attempt.stage == "ended" for attempt in draft.attempts_on(issue))
    return over and attempts_used(draft, issue) >= draft.settings.max_attempts


def free_again_at(draft: Draft, issue: int) -> datetime | None:
    history = tries(draft, issue)
    if not history or history[-1].ended_at is None:
        return None
    seconds = draft.settings.retry_after * 2 ** max(0, attempts_used(draft, issue) - 1)
    return history[-1].ended_at + timedelta(seconds=min(seconds, _MAX_BACK_OFF.total_seconds()))
