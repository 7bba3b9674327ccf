"""Gives up claims of ours (R13), and keeps the labels in step with our claims (R1).

A claim that wins puts `fleet:claimed` on. It may also take labels off: `fleet:rework`, which buys
one turn, and under `claim-removes-ready` `fleet:ready`. The attempt records those before they come
off, so that they go back whatever happens in between.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from fleetrules.duties.draft import After, Draft
from fleetrules.facts import capacity, fate, repair, rework
from fleetrules.formats import protocol
from fleetrules.formats.protocol import Line
from fleetrules.model.actions import Label, Release
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import CLAIMED_LABEL, READY_LABEL, REWORK_LABEL
from fleetrules.state import State, true_time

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
        elif attempt.stage == "judged":
            if (found := fate.of_attempt(draft, attempt)).ending == "released":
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
    """Under `retry-dead-lanes`, release the claims of lanes that died."""
    if not draft.settings.retry_dead_lanes or draft.board.classic or draft.policy.unknowns:
        return
    for attempt in draft.attempts():
        dead = attempt.ending == "died" and not capacity.holds_slot(draft, attempt)
        if not (dead and draft.live_claims_of(attempt)) or draft.survey.is_finished_for(attempt):
            continue
        if will_retry(draft, attempt):
            release(draft, attempt, "the lane died, and `retry-dead-lanes` frees its issue")


def will_retry(state: State, attempt: Attempt) -> bool:
    """Whether a dead lane's claim is released. Work that is being repaired is not begun again."""
    is_repaired = attempt.repair or repair.standing(state, attempt.issue).due
    return (
        state.settings.retry_dead_lanes and not is_repaired and fate.may_be_retried(state, attempt)
    )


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
        # While our claim stands, no other machine can spend the label before we have put it on.
        if (claims := draft.live_claims_of(attempt)) and _is_owed_rework(attempt):
            attempt = _give_back(draft, attempt, [REWORK_LABEL], "rework back")
            needs = draft.recorded(attempt)
        needs = strike(draft, attempt.issue, claims, why, needs)
    worktree = draft.lane(attempt).worktree
    ended = attempt.moved(
        "ended",
        ending="died" if attempt.ending == "died" else "released" if attempt.tried else "withdrawn",
        ended_at=attempt.ended_at or true_time(draft),
        head=worktree.head if worktree else attempt.head,
        work=worktree or attempt.work,
    )
    draft.record(ended, "released", "R13", needs)


def release_unrecorded(draft: Draft, number: int, why: str) -> None:
    """Strike the claims of ours whose attempts are archived or lost."""
    issue, needs = draft.survey.issues[number], After()
    # The label goes back first, since nothing but the claim says that it is owed.
    for claim in rework.unrecorded_claims_that_took_ready(draft, number)[:1]:
        edited = rework.edited_since(draft, issue, issue.approved_at or claim.comment.created_at)
        if not (edited or issue.state == "gone" or issue.has_label(READY_LABEL)):
            needs = set_label(draft, number, READY_LABEL, present=True, needs=needs)
    strike(draft, number, draft.survey.claims_under_our_name(number), why, needs)


def strike(draft: Draft, issue: int, claims: Sequence[Line], why: str, needs: After) -> After:
    """Strike these claims through; then take the label off if no live claim remains."""
    for comment_id, body in protocol.struck_comments(claims, why):
        id = f"release #{issue} {comment_id}"
        needs = draft.add(
            Release(id=id, rule="R13", issue=issue, comment_id=comment_id, body=body, needs=needs)
        )
    if draft.survey.issues[issue].has_label(CLAIMED_LABEL) and not draft.live_claims(issue):
        needs = set_label(draft, issue, CLAIMED_LABEL, present=False, needs=needs)
    return needs


# Labels


def labels_taken_by(state: State, attempt: Attempt) -> tuple[str, ...]:
    """The labels that an attempt takes off as its claim wins."""
    issue = state.survey.issues[attempt.issue]
    takes = {
        REWORK_LABEL: attempt.rework and bool(rework.labelled(state, issue)),
        READY_LABEL: state.settings.claim_removes_ready and issue.has_label(READY_LABEL),
    }
    return tuple(sorted({*attempt.taken_labels, *(label for label in takes if takes[label])}))


def restore_labels(draft: Draft) -> None:
    """Set the labels of running lanes that lack them. A lane starts even if labelling failed."""
    for attempt in draft.attempts():
        active = attempt.stage in ("running", "judged") and not attempt.inherited
        ours = active and draft.live_claims_of(attempt)
        if ours and draft.survey.issues[attempt.issue].state == "open":
            set_claim_labels(draft, attempt.issue, attempt.taken_labels, ())


def set_claim_labels(draft: Draft, issue: int, taken: tuple[str, ...], needs: After) -> None:
    if not draft.survey.issues[issue].has_label(CLAIMED_LABEL):
        set_label(draft, issue, CLAIMED_LABEL, present=True, needs=needs)
    if READY_LABEL in taken and draft.survey.issues[issue].has_label(READY_LABEL):
        set_label(draft, issue, READY_LABEL, present=False, needs=needs)


def give_labels_back(draft: Draft) -> None:
    """Put `fleet:ready` back after a release, and `fleet:rework` if no attempt was used."""
    for attempt in draft.attempts():
        known = attempt.issue in draft.survey.issues
        if not (attempt.taken_labels and attempt.stage == "ended" and known):
            continue
        owed = {
            READY_LABEL: not draft.live_claims_of(attempt),
            REWORK_LABEL: _is_owed_rework(attempt),
        }
        if due := [label for label in attempt.taken_labels if owed.get(label)]:
            _give_back(draft, attempt, due, "labels back")


def _is_owed_rework(attempt: Attempt) -> bool:
    return REWORK_LABEL in attempt.taken_labels and (attempt.excused or not attempt.tried)


def _give_back(draft: Draft, attempt: Attempt, labels: Sequence[str], step: str) -> Attempt:
    """Put these labels on again, and store and return the attempt without them."""
    issue = draft.survey.issues[attempt.issue]
    # Putting a label on approves the body as it stands, and a later attempt has its own labels.
    superseded = draft.attempts_on(issue.number)[-1].key != attempt.key
    needs = draft.recorded(attempt)
    approved = rework.approved_at(draft, issue, attempt)
    still_open = {
        p.number for p in draft.survey.pull_requests_of(issue.number) if p.state == "open"
    }
    edited = rework.edited_since(draft, issue, approved)
    if not (superseded or issue.state == "gone" or edited):
        for label in labels:
            # A wake that was killed just after giving it back must not buy a second turn.
            if not (label == REWORK_LABEL and rework.was_claimed_again(draft, attempt)):
                # Set it even if it seems to be on: the reply to its removal may have been lost.
                number = issue.number
                if label == REWORK_LABEL and attempt.labelled_pull in still_open:
                    number = attempt.labelled_pull or number
                needs = set_label(draft, number, label, present=True, needs=needs)
    kept = tuple(label for label in attempt.taken_labels if label not in labels)
    attempt = replace(attempt, taken_labels=kept, lost_ready=edited and READY_LABEL in labels)
    draft.record(attempt, step, "R13", needs)
    return attempt


def set_label(draft: Draft, issue: int, name: str, *, present: bool, needs: After) -> After:
    id = f"{'label' if present else 'unlabel'} #{issue}"
    if name != CLAIMED_LABEL:
        id += f" {name}"
    rule = "R1" if present == (name == CLAIMED_LABEL) else "R13"
    return draft.add(Label(id=id, rule=rule, issue=issue, name=name, present=present, needs=needs))
