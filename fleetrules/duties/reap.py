"""Settles lanes that have ended (R3, R17): quietly if they delivered, else with one comment."""

from dataclasses import replace
from datetime import timedelta

from fleetrules.duties.draft import Draft, Needs
from fleetrules.facts import blockage, fate
from fleetrules.facts.clock import true_time
from fleetrules.formats import protocol
from fleetrules.holds import MOST_COMMENTS
from fleetrules.model.actions import EndLane
from fleetrules.model.attempt import Attempt, Ending
from fleetrules.model.lanes import Worktree

_ORPHAN_GRACE = timedelta(minutes=2)
_LONGEST_WAIT_FOR_ROOM = timedelta(minutes=10)


def reap_lanes(draft: Draft) -> None:
    for attempt in draft.attempts():
        if attempt.issue not in draft.survey.issues:
            continue
        if attempt.settled and _was_reopened(draft, attempt):
            attempt = replace(attempt, settled=False)
            draft.record(attempt, "reopened", "R3")
        if attempt.settled or draft.lane(attempt).unknown or draft.unknown_for(attempt.issue):
            continue
        if _was_overtaken(draft, attempt):
            _end(draft, attempt, "released", (), None)
        elif _is_unwanted(draft, attempt):
            _end(draft, attempt, "closed", _end_lane(draft, attempt, "its issue is closed"), None)
        elif why := _why_it_must_end(draft, attempt):
            _end_lane(draft, attempt, why)
        elif attempt.stage in ("running", "judged") or _may_come_undone(draft, attempt):
            _reap(draft, attempt)


def _was_reopened(draft: Draft, attempt: Attempt) -> bool:
    undelivered = attempt.ending in ("died", "closed") and not draft.survey.is_over_for(attempt)
    return undelivered and bool(draft.live_claims_of(attempt))


def _was_overtaken(draft: Draft, attempt: Attempt) -> bool:
    """State that is restored from a backup lacks the later attempt, whose lane this now is."""
    if attempt.stage != "running" or draft.lane(attempt).alive:
        return False
    ours = draft.survey.claims_of(attempt)
    if not ours or draft.live_claims_of(attempt):
        return False
    claims = draft.survey.claims_under_our_name(attempt.issue)
    return any(claim.place > ours[0].place for claim in claims)


def _is_unwanted(draft: Draft, attempt: Attempt) -> bool:
    if not draft.settings.stop_on_close or draft.policy.unknowns:  # it may be what is mistyped
        return False
    lane, survey = draft.lane(attempt), draft.survey
    closed = survey.issues[attempt.issue].state == "closed" and not survey.delivery_of(attempt)
    return bool(closed and attempt.stage == "running" and lane.alive and not lane.turn)


def _may_come_undone(draft: Draft, attempt: Attempt) -> bool:
    """A pull request can be closed unmerged or show up after the reap, and an issue be reopened."""
    if attempt.stage != "ended":
        return False
    pull, history = draft.survey.delivery_of(attempt), draft.attempts_on(attempt.issue)
    if any(a.claimed_at > attempt.claimed_at and (a.tried or a.pending) for a in history):
        # The issue is a later attempt's now; only the merge of this one's own delivery is news.
        merged = pull.number if pull and pull.state == "merged" else 0
        return attempt.ending == "delivered" and attempt.pull_request == merged
    if attempt.ending == "died":
        ours = pull and pull.branch == attempt.branch and not draft.live_claims(attempt.issue)
        return bool(pull and (ours or draft.live_claims_of(attempt)))
    return attempt.ending == "delivered" or (
        attempt.ending == "closed" and _was_reopened(draft, attempt)
    )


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
    lane, survey = draft.lane(attempt), draft.survey
    needs: Needs = ()
    if draft.board.classic and lane.own_receipt:
        return  # the script wrote no receipts, and its test suite lays its own
    if attempt.stage != "ended" and not lane.receipt:
        if lane.alive is False:
            needs = _end_lane(draft, attempt, "none of its processes is alive")
        elif lane.alive or not survey.is_over_for(attempt):
            return

    found = fate.decide(attempt, attempt.turn, fate.on_the_board(draft, attempt))
    ending, pull = found.ending, found.delivery.number if found.delivery else None
    if ending == "closed":
        _end(draft, attempt, ending, needs, attempt.pull_request)
    elif found.delivery:
        if (attempt.ending, attempt.pull_request) != (ending, pull):
            _end(draft, attempt, ending, needs, pull)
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
    if draft.survey.issues[attempt.issue].comment_count >= MOST_COMMENTS:
        return needs  # every wake would fail on it; the status and `report` still tell
    worktree = draft.lane(attempt).worktree or (Worktree(attempt.head) if attempt.head else None)
    settings = draft.settings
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
        ended_at=attempt.ended_at or true_time(draft),
        reaped_at=attempt.reaped_at if still_delivered else true_time(draft),
        head=worktree.head if worktree else attempt.head,
        pull_request=pull,
        reason=blockage.agents_own_words(draft, attempt) or attempt.reason,
    )
    draft.record(ended, ending, "R3", needs)


def _end_lane(draft: Draft, attempt: Attempt, why: str) -> Needs:
    id = f"end {attempt.key}"
    return draft.add(EndLane(id=id, rule="R17", issue=attempt.issue, attempt=attempt, why=why))
