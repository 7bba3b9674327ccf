"""The comments in which people have answered a lane. A brief names them by id, never by text."""

from datetime import datetime, timedelta
from typing import NamedTuple

from fleetrules.formats import protocol
from fleetrules.formats.protocol import Line
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Comment
from fleetrules.state import State

MAX_ANSWERS = 20  # the latest are named
_NO_SKEW = timedelta(seconds=2)  # GitHub tells its time only to the second


class _Span(NamedTuple):
    """A lane's time: from the comment `claim`, until `end` or the comment `reap`."""

    claim: int
    end: datetime
    reap: int | None

    def covers(self, comment: Comment) -> bool:
        is_before_reap = self.reap is None or comment.id < self.reap
        return self.claim < comment.id and comment.created_at <= self.end and is_before_reap


def comment_ids(state: State, attempt: Attempt) -> tuple[int, ...]:
    """The trusted prose since our first claim on the attempt's issue, oldest first.

    A lane may write under our account, so what that wrote while a lane of ours ran is left out.
    """
    survey, number = state.survey, attempt.issue
    own = survey.claims_of(attempt)
    claims = [claim for claim in survey.claims_by(number, attempt.identity) if claim not in own]
    if not claims:
        return ()
    runs = [_run_of(state, number, claim) for claim in claims]
    found = (
        comment.id
        for comment in survey.issues[number].comments
        if comment.id > claims[0].comment.id and survey.trusts(comment)
        if not protocol.read_comment(comment)
        if not (survey.is_our_account(comment.author) and any(run.covers(comment) for run in runs))
    )
    return tuple(sorted(found)[-MAX_ANSWERS:])


def _run_of(state: State, number: int, claim: Line) -> _Span:
    survey, skew, posted = state.survey, state.board.clock_skew, claim.comment
    attempt = next((a for a in state.attempts_on(number) if claim in survey.claims_of(a)), None)
    if attempt and attempt.ended_at:
        end = attempt.ended_at - (skew if abs(skew) > _NO_SKEW else timedelta())
    else:  # it is archived, and ran no longer than its timeout
        end = posted.created_at + timedelta(seconds=state.settings_for(number).lane_timeout)
    blocks = survey.blocked_after(number, claim)
    reaps = (line.comment.id for line in blocks if protocol.is_managers_block(line.text))
    return _Span(posted.id, end, next(reaps, None))
