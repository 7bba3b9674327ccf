"""An issue's body is the agent's instruction, so no stranger may change it once it is approved."""

from datetime import datetime

from fleetrules.model.board import Issue
from fleetrules.state import State


def edited_since(state: State, issue: Issue, approved_at: datetime | None) -> bool:
    """Whether an untrusted author has edited it since then; with no known approval, ever."""
    edited = issue.author_edited_at
    if edited is None or state.survey.trusts(issue):
        return False
    return approved_at is None or edited >= approved_at
