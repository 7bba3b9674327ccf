"""Gives up claims of ours (R13)."""

from collections.abc import Sequence
from datetime import timedelta

from fleetrules.duties import labels
from fleetrules.duties.draft import Draft, Needs
from fleetrules.facts import blockage, fate, occupancy
from fleetrules.facts.clock import true_time
from fleetrules.formats import protocol
from fleetrules.formats.protocol import Line
from fleetrules.model.actions import Release
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import CLAIMED_LABEL

# How long a claim that GitHub acknowledged may stay out of our reads before we give it up.
_CLAIM_SHOWS_WITHIN = timedelta(minutes=10)


def release_failed(draft: Draft) -> None:
    """Release the failed turns whose consequence says so, and finish the releases already begun."""
    for attempt in draft.attempts():
        if attempt.issue not in draft.survey.issues:
            continue
        if attempt.stage == "releasing":
            why = "the attempt is over" if attempt.tried else "no lane was started for it"
            release(draft, attempt, why)
        elif attempt.stage == "judged" and (found := fate.of(draft, attempt)).ending == "released":
            release(draft, attempt, _why_released(found))
        elif _landed_late(draft, attempt):
            release(draft, attempt, "it reached the board after we had given it up")


def _why_released(found: fate.Fate) -> str:
    if found.consequence and found.consequence.released == "always":
        return f"the turn failed ({found.consequence.words}); its work is kept"
    return "the dispatch failed and changed nothing"


def _landed_late(draft: Draft, attempt: Attempt) -> bool:
    given_up = attempt.stage == "ended" and not attempt.tried
    return given_up and not draft.board.classic and bool(draft.live_claims_of(attempt))


def release_dead(draft: Draft) -> None:
    if not draft.settings.retry_dead_lanes or draft.board.classic or draft.policy.unknowns:
        return
    for attempt in draft.attempts():
        dead = attempt.ending == "died" and not occupancy.holds_slot(draft, attempt)
        if not (dead and draft.live_claims_of(attempt)) or draft.survey.is_over_for(attempt):
            continue
        if not blockage.agents_own_words(draft, attempt):  # another turn would say the same
            release(draft, attempt, "the lane died, and `retry-dead-lanes` frees its issue")


def drop_void_claims(draft: Draft) -> None:
    """End the attempts whose claim never landed, was deleted, or was struck by somebody."""
    for attempt in draft.attempts():
        known = attempt.issue in draft.survey.issues
        if not (attempt.pending and known) or draft.live_claims_of(attempt):
            continue
        if draft.survey.claims_of(attempt):
            release(draft, attempt, "it was struck through")
        elif attempt.stage == "intended" and attempt.claim_id is None:
            draft.record(attempt.moved("ended", ending="unposted"), "unposted", "R1")
        elif draft.now > attempt.claimed_at + _CLAIM_SHOWS_WITHIN:
            release(draft, attempt, "it vanished")


def release(draft: Draft, attempt: Attempt, why: str) -> None:
    if attempt.stage != "releasing":
        attempt = attempt.moved("releasing")
        draft.record(attempt, "releasing", "R13")
    needs = draft.recorded(attempt)
    if not draft.board.classic:  # the stub of classic mode can edit nothing
        needs = strike(draft, attempt.issue, draft.live_claims_of(attempt), why, needs)
    worktree = draft.lane(attempt).worktree
    ended = attempt.moved(
        "ended",
        ending="died" if attempt.ending == "died" else "released" if attempt.tried else "withdrawn",
        ended_at=attempt.ended_at or true_time(draft),
        head=worktree.head if worktree else attempt.head,
    )
    draft.record(ended, "released", "R13", needs)


def strike(draft: Draft, issue: int, claims: Sequence[Line], why: str, needs: Needs) -> Needs:
    """Strike these claims through; then take the label off if no live claim remains."""
    for comment_id, body in protocol.releases(claims, why):
        id = f"release #{issue} {comment_id}"
        needs = draft.add(
            Release(id=id, rule="R13", issue=issue, comment_id=comment_id, body=body, needs=needs)
        )
    if draft.survey.issues[issue].has_label(CLAIMED_LABEL) and not draft.live_claims(issue):
        needs = labels.set_label(draft, issue, CLAIMED_LABEL, present=False, needs=needs)
    return needs
