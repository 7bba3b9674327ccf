"""The decisions between a claim and its lane, each on what has just been read again."""

from datetime import datetime
from typing import NamedTuple

from fleetrules import holds
from fleetrules.duties import labels
from fleetrules.facts import money
from fleetrules.formats import log_lines, receipts
from fleetrules.model.attempt import Attempt
from fleetrules.snapshot import Snapshot
from fleetrules.state import State


class Ruling(NamedTuple):
    """Whether to go on, the attempt as it must now be stored, and what to tell the log."""

    go: bool
    attempt: Attempt
    note: str | None = None


def arbitrate(seen: Snapshot, attempt: Attempt) -> Ruling:
    """The live claim with the lowest comment id wins (R1), if its issue may still start."""
    state = State(seen.rules, seen.board, seen.lanes, seen.budget)
    issue = state.survey.issues.get(attempt.issue)
    held = holds.on_its_own(state, holds.candidate(state, issue, attempt)) if issue else None
    if issue is None or (held and held.hold.code == "claim_unseen"):
        return Ruling(
            False, attempt, f"skip #{attempt.issue}: our claim is not to be seen yet (R1)"
        )
    if held:
        note = f"skip #{attempt.issue}: {held.why.evidence} ({held.hold.rule})"
        if held.hold.code == "claimed":
            note = log_lines.skip_claimed(attempt.issue)
        elif held.hold.code == "delivered" and (
            pull := state.survey.any_pull_request(attempt.issue)
        ):
            note = log_lines.skip_delivered(attempt.issue, pull)
        return Ruling(False, attempt.moved("releasing"), note)
    claim_id = state.live_claims_of(attempt)[0].comment.id
    taken = labels.taken_by(state, attempt)
    return Ruling(True, attempt.moved("claimed", claim_id=claim_id, taken_labels=taken))


def check_money(seen: Snapshot, attempt: Attempt) -> Ruling:
    """The last check (R14), as of the snapshot: a lane may have overrun, or midnight passed."""
    state = State(seen.rules, seen.board, seen.lanes, seen.budget)
    if state.lane(attempt).started_at:
        return Ruling(False, attempt)  # a killed wake's supervisor has got there after all
    if unknown := state.unknown_for(None):
        return Ruling(False, attempt.moved("releasing"), f"skip #{attempt.issue}: {unknown}")
    charged = money.tally(state).charged
    if not money.fits(state, charged, attempt.budget):
        note = log_lines.budget_closed(charged + attempt.budget, state.settings.daily_budget)
        return Ruling(False, attempt.moved("releasing"), note)
    return Ruling(True, attempt)


def not_started(attempt: Attempt, why: str, now: datetime) -> Attempt:
    """A lane that cannot be started has failed at once, and is judged as any other turn."""
    return attempt.moved("claimed", turn=receipts.unstarted_turn(why, now))
