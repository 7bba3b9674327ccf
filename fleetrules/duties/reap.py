"""Settles lanes that have ended (R3, R17): quietly if they delivered, else with one comment."""

from datetime import timedelta

from fleetrules.duties.draft import Draft, Needs
from fleetrules.facts import blockage
from fleetrules.formats import protocol
from fleetrules.model.actions import EndLane
from fleetrules.model.attempt import Attempt, Ending

_ORPHAN_GRACE = timedelta(minutes=2)
_LONGEST_WAIT_FOR_ROOM = timedelta(minutes=10)


def reap_lanes(draft: Draft) -> None:
    for attempt in draft.attempts():
        if attempt.settled or attempt.issue not in draft.survey.issues:
            continue
        if why := _why_it_must_end(draft, attempt):
            _end_lane(draft, attempt, why)
        elif attempt.stage in ("running", "judged") or _may_come_undone(attempt):
            _reap(draft, attempt)


def _may_come_undone(attempt: Attempt) -> bool:
    """An open pull request ends a lane only until it is closed unmerged."""
    return attempt.stage == "ended" and attempt.ending == "delivered"


def _why_it_must_end(draft: Draft, attempt: Attempt) -> str:
    lane = draft.lane(attempt)
    if not (lane.alive and attempt.started_at and draft.clock_is_sound):
        return ""
    age = draft.now - attempt.started_at
    if lane.waiting and age > _LONGEST_WAIT_FOR_ROOM:
        return "its site found no room for it in ten minutes"
    # Only a supervisor knows how long its lane has really run: the machine may have slept.
    if not lane.supervised and age > timedelta(seconds=attempt.timeout) + _ORPHAN_GRACE:
        return "it ran past its timeout"
    return ""


def _reap(draft: Draft, attempt: Attempt) -> None:
    lane, survey, number = draft.lane(attempt), draft.survey, attempt.issue
    needs: Needs = ()
    if lane.unknown or draft.unknown_for(number):
        return
    if draft.board.classic and lane.own_receipt:
        return  # the script wrote no receipts, and its test suite lays its own
    if attempt.stage != "ended" and not lane.receipt:
        if lane.alive is False:
            needs = _end_lane(draft, attempt, "none of its processes is alive")
        elif lane.alive or not survey.is_over_for(attempt):
            return

    pull = survey.delivery_of(attempt)
    if pull and pull.state == "merged":
        _end(draft, attempt, "merged", needs, pull.number)
    elif survey.is_over_for(attempt):
        _end(draft, attempt, "closed", needs, attempt.pull_request)
    elif pull:
        if attempt.pull_request != pull.number:
            _end(draft, attempt, "delivered", needs, pull.number)
    elif (
        not _may_have_delivered(draft, attempt)
        and (said := _say_died(draft, attempt, needs)) is not None
    ):
        _end(draft, attempt, "died", said, None)


def _may_have_delivered(draft: Draft, attempt: Attempt) -> bool:
    """Whether a delivery may be hidden from us. `lane died` cannot be taken back."""
    # The script noted no number, and its pull request may have been merged too long ago to show.
    unnamed = attempt.ending == "delivered" and attempt.pull_request is None
    # `trusted-authors` may be among what could not be read.
    return unnamed or bool(draft.policy.unknowns and draft.survey.any_pull_request(attempt.issue))


def _say_died(draft: Draft, attempt: Attempt, needs: Needs) -> Needs | None:
    if any(line.text.startswith(protocol.DIED) for line in draft.survey.blocked_since(attempt)):
        return needs
    worktree, settings = draft.lane(attempt).worktree, draft.settings
    own_words = blockage.agents_own_words(draft, attempt)
    claim_stands = bool(
        draft.live_claims_of(attempt) and (own_words or not settings.retry_dead_lanes)
    )
    denied = attempt.turn is not None and attempt.turn.cause == "denied"
    advice = blockage.how_to_allow(attempt) if denied else ""
    body = protocol.died(attempt, worktree, settings.identity, claim_stands, advice)
    subject = protocol.died_subject(worktree.head if worktree else None)
    return draft.post("reap", "R3", attempt.issue, subject, body, needs)


def _end(draft: Draft, attempt: Attempt, ending: Ending, needs: Needs, pull: int | None) -> None:
    worktree = draft.lane(attempt).worktree
    still_delivered = attempt.ending == "delivered" and ending != "died"
    ended = attempt.moved(
        "ended",
        ending=ending,
        ended_at=attempt.ended_at or draft.now,
        reaped_at=attempt.reaped_at if still_delivered else draft.now,
        head=worktree.head if worktree else attempt.head,
        pull_request=pull,
        reason=blockage.agents_own_words(draft, attempt) or attempt.reason,
    )
    draft.record(ended, ending, "R3", needs)


def _end_lane(draft: Draft, attempt: Attempt, why: str) -> Needs:
    id = f"end {attempt.key}"
    return draft.add(EndLane(id=id, rule="R17", issue=attempt.issue, attempt=attempt, why=why))
