"""An issue's body is the agent's instruction, so no stranger may change it once it is approved."""

from datetime import datetime

from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Issue
from fleetrules.state import State


def edited_since(state: State, issue: Issue, approved_at: datetime | None) -> bool:
    """Whether an untrusted author has edited it since then; with no known approval, ever."""
    edited = issue.author_edited_at
    if edited is None or state.survey.trusts(issue):
        return False
    return approved_at is None or edited >= approved_at


def approved_at(state: State, issue: Issue, own: Attempt | None) -> datetime | None:
    """By GitHub's clock, as the edits are.

    A label that our claim took off may have left no trace; the claim itself saw it approved.
    """
    if issue.approved_at or not (own and own.taken_labels):
        return issue.approved_at
    claims = state.survey.claims_of(own)
    return min([own.claimed_at, *(claim.comment.created_at for claim in claims)])
