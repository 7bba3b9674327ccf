"""Keeps an issue's labels in step with our claim on it (R1).

A claim that wins puts `fleet:claimed` on. It may also take labels off: `fleet:rework`, which buys
one turn, and under `claim-removes-ready` `fleet:ready`. The attempt notes those before they come
off, so that they go back whatever happens in between.
"""

from dataclasses import replace

from fleetrules.duties.draft import Draft, Needs
from fleetrules.facts import approval, rework
from fleetrules.model.actions import Label
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import CLAIMED_LABEL, READY_LABEL, REWORK_LABEL
from fleetrules.state import State


def taken_by(state: State, attempt: Attempt) -> tuple[str, ...]:
    """The labels that an attempt takes off as its claim wins."""
    issue = state.survey.issues[attempt.issue]
    wanted = [REWORK_LABEL] * attempt.rework + [READY_LABEL] * state.settings.claim_removes_ready
    return tuple(sorted({*attempt.taken_labels, *filter(issue.has_label, wanted)}))


def restore(draft: Draft) -> None:
    """A lane goes ahead even if these labels could not be set; a later wake makes up for it."""
    for attempt in draft.attempts():
        active = attempt.stage in ("running", "judged") and not attempt.inherited
        ours = active and draft.live_claims_of(attempt)
        if ours and draft.survey.issues[attempt.issue].state == "open":
            show_claim(draft, attempt.issue, attempt.taken_labels, ())


def show_claim(draft: Draft, issue: int, taken: tuple[str, ...], needs: Needs) -> None:
    if not draft.survey.issues[issue].has_label(CLAIMED_LABEL):
        set_label(draft, issue, CLAIMED_LABEL, present=True, needs=needs)
    if READY_LABEL in taken and draft.survey.issues[issue].has_label(READY_LABEL):
        set_label(draft, issue, READY_LABEL, present=False, needs=needs)


def give_back(draft: Draft) -> None:
    """`fleet:ready` goes back with the release, and `fleet:rework` if no attempt was used."""
    for attempt in draft.attempts():
        issue = draft.survey.issues.get(attempt.issue)
        if not (attempt.taken_labels and attempt.stage == "ended" and issue):
            continue
        owed = [READY_LABEL] * (not draft.live_claims_of(attempt))
        owed += [REWORK_LABEL] * (attempt.excused or not attempt.tried)
        if not (due := [label for label in attempt.taken_labels if label in owed]):
            continue
        # Putting a label on approves the body as it stands, and a later attempt has its own labels.
        superseded = draft.attempts_on(issue.number)[-1].key != attempt.key
        needs = draft.recorded(attempt)
        approved_at = approval.approved_at(draft, issue, attempt)
        if not (superseded or approval.edited_since(draft, issue, approved_at)):
            # A wake that was killed just after it gave the label back must not buy a second turn.
            spent = [REWORK_LABEL] * rework.was_taken_again(draft, attempt)
            for label in (x for x in due if x not in spent and issue.state != "gone"):
                # Even if it seems to be on: the reply to its removal may have been lost.
                needs = set_label(draft, issue.number, label, present=True, needs=needs)
        kept = tuple(label for label in attempt.taken_labels if label not in due)
        draft.record(replace(attempt, taken_labels=kept), "labels back", "R13", needs)


def set_label(draft: Draft, issue: int, name: str, *, present: bool, needs: Needs) -> Needs:
    id = f"{'label' if present else 'unlabel'} #{issue}" + f" {name}" * (name != CLAIMED_LABEL)
    rule = "R1" if present == (name == CLAIMED_LABEL) else "R13"
    return draft.add(Label(id=id, rule=rule, issue=issue, name=name, present=present, needs=needs))
