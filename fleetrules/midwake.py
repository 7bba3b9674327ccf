"""The decisions between a claim and its lane, each on what has just been read again."""

from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from fleetrules import holds
from fleetrules.duties.draft import Draft
from fleetrules.facts import money
from fleetrules.facts.breaker import AT_ONCE_SECONDS
from fleetrules.formats import log_lines, receipts
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board
from fleetrules.model.budget import Budget
from fleetrules.model.lanes import Lanes
from fleetrules.model.rules import Rules
from fleetrules.model.turn import Turn

CLAIM_WAIT_SECONDS = 2  # for a rival's claim, posted at the same moment, to show
START_WAIT_SECONDS = AT_ONCE_SECONDS


class Ruling(NamedTuple):
    """Whether to go on, the attempt as it must now be stored, and what to tell the log."""

    go: bool
    attempt: Attempt
    note: str | None = None


def arbitrate(rules: Rules, board: Board, lanes: Lanes, attempt: Attempt) -> Ruling:
    """The live claim with the lowest comment id wins (R1), if its issue may still start."""
    draft = Draft(rules, board, lanes, Budget())
    issue = draft.survey.issues.get(attempt.issue)
    held = holds.on_its_own(draft, holds.Candidate(issue, attempt)) if issue else None
    if issue is None or (held and held.hold.code == "claim_unseen"):
        return Ruling(
            False, attempt, f"skip #{attempt.issue}: our claim is not to be seen yet (R1)"
        )
    if held:
        note = f"skip #{attempt.issue}: {held.why.evidence} ({held.hold.rule})"
        if held.hold.code == "claimed":
            note = log_lines.skip_claimed(attempt.issue)
        elif held.hold.code == "delivered" and (
            pull := draft.survey.any_pull_request(attempt.issue)
        ):
            note = log_lines.skip_delivered(attempt.issue, pull)
        return Ruling(False, attempt.moved("releasing"), note)
    claim_id = draft.live_claims_of(attempt)[0].comment.id
    return Ruling(True, attempt.moved("claimed", claim_id=claim_id))


def check_money(
    rules: Rules, board: Board, lanes: Lanes, budget: Budget, attempt: Attempt
) -> Ruling:
    """The last check (R14), as of `board.taken_at`: a lane may have overrun, or midnight passed."""
    draft = Draft(rules, board, lanes, budget)
    if draft.lane(attempt).started_at:
        return Ruling(False, attempt)  # a killed wake's supervisor has got there after all
    if unknown := draft.unknown_for(None):
        return Ruling(False, attempt.moved("releasing"), f"skip #{attempt.issue}: {unknown}")
    charged = money.tally(draft).charged
    if not money.fits(draft, charged, attempt.budget):
        note = log_lines.budget_closed(charged + attempt.budget, draft.settings.daily_budget)
        return Ruling(False, attempt.moved("releasing"), note)
    return Ruling(True, attempt)


def kill_after(timeout: int) -> float:
    """Seconds until the supervisor ends a turn: the agent first gets to time out in good order."""
    return timeout + min(30, max(2, timeout / 20))


def timed_out(turn: Turn, budget: Decimal) -> Turn:
    """It may have spent more since it last reported, so that figure counts only if it is higher."""
    cost = turn.cost if turn.cost is not None and turn.cost > budget else None
    return replace(turn, outcome="timeout", exit_code=2, cost=cost, error="ended by the supervisor")


def not_started(attempt: Attempt, why: str, now: datetime) -> Attempt:
    """A lane that cannot be started has failed at once, and is judged as any other turn."""
    return attempt.moved("claimed", turn=receipts.unstarted_turn(why, now))
