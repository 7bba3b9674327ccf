"""Keeps the `fleet:claimed` label in step with our claims (R1)."""

from fleetrules.duties.draft import Draft, Needs
from fleetrules.model.actions import Label
from fleetrules.model.board import CLAIMED_LABEL


def restore(draft: Draft) -> None:
    """A lane goes ahead even if its label could not be added; a later wake makes up for it."""
    if draft.board.classic:
        return
    for attempt in draft.attempts():
        active = attempt.stage in ("running", "judged") and not attempt.inherited
        if active and draft.live_claims_of(attempt):
            issue = draft.survey.issues[attempt.issue]
            if issue.state == "open" and not issue.has_label(CLAIMED_LABEL):
                set_claimed(draft, issue.number, present=True, needs=())


def set_claimed(draft: Draft, issue: int, *, present: bool, needs: Needs) -> Needs:
    id, rule = (f"label #{issue}", "R1") if present else (f"unlabel #{issue}", "R13")
    return draft.add(
        Label(id=id, rule=rule, issue=issue, name=CLAIMED_LABEL, present=present, needs=needs)
    )
