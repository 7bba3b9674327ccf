"""Lets go of finished attempts, so that a wake's work does not grow with the fleet's age."""

from dataclasses import replace
from datetime import timedelta

from fleetrules.duties.draft import Draft
from fleetrules.facts import pauses
from fleetrules.facts.breaker import FAILURES_REMEMBERED
from fleetrules.model.actions import Archive
from fleetrules.model.attempt import Attempt

_LATE_CLAIM = timedelta(hours=1)  # how long we look out for a claim that seemed not to land


def tidy(draft: Draft) -> None:
    for attempt in draft.attempts() if draft.clock_is_sound else ():
        if attempt.stage != "ended":
            continue
        if not attempt.settled:
            if _is_settled(draft, attempt):
                draft.record(replace(attempt, settled=True), "settled", "R3")
        elif _is_history(draft, attempt):
            id, needs = f"archive {attempt.key}", draft.recorded(attempt)
            draft.add(Archive(id=id, rule="R3", issue=attempt.issue, attempt=attempt, needs=needs))


def _is_settled(draft: Draft, attempt: Attempt) -> bool:
    if not attempt.tried:
        return not attempt.taken_labels and draft.now - attempt.claimed_at > _LATE_CLAIM
    lane = draft.lane(attempt)
    return draft.survey.is_over_for(attempt) and not (lane.alive or lane.unknown)


def _is_history(draft: Draft, attempt: Attempt) -> bool:
    """Neither the budget nor a halt needs it any more."""
    if not attempt.tried:
        return True
    if attempt.turn and attempt.turn.resets_at and pauses.is_remembered(draft, attempt.turn):
        return False
    old = draft.now - (attempt.ended_at or attempt.claimed_at) > FAILURES_REMEMBERED
    return old and (attempt.booked or attempt.cost is None)
