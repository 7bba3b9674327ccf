"""What came of an attempt, in a word or two, and why.

A turn's outcome and its attempt's ending can read as opposites: a turn that is `done` without a
pull request has `died`. People are given one answer.
"""

from typing import NamedTuple

from fleetrules.facts import fate
from fleetrules.formats.quoting import one_line
from fleetrules.model.attempt import Attempt
from fleetrules.model.lanes import Lane
from fleetrules.model.turn import TurnCause

FAILURES: dict[TurnCause, str] = {
    "login": "login refused",
    "limit": "usage limit",
    "outage": "provider down",
    "silence": "no answer",
    "evicted": "evicted",
    "unplaced": "found no room",
    "setup": "set-up failed",
    "budget": "over budget",
    "timeout": "timed out",
    "stall": "stalled",
    "max_turns": "too many turns",
    "denied": "refused a tool",
    "crash": "crashed",
}


class AttemptResult(NamedTuple):
    words: str
    reason: str = ""


def result_of(attempt: Attempt, lane: Lane, outcome: str) -> AttemptResult:
    turn = attempt.turn or lane.turn
    reason = attempt.reason or (one_line(turn.error) if turn else "")
    found = fate.decide(attempt, turn, fate.on_record(attempt))
    if found.ending == "merged":
        return AttemptResult("merged", reason)
    if found.delivery:
        return AttemptResult("reworked" if attempt.reworked_pull else "delivered", reason)
    if turn and found.cause == "crash" and not reason:
        reason = f"it exited with {turn.exit_code}" if turn.exit_code else "it printed nothing"
    if found.cause:
        return AttemptResult(FAILURES[found.cause], reason)
    if found.ending == "closed":
        return AttemptResult("issue closed", reason or "it was closed without a delivery")
    if attempt.ending and reason:  # the turn did not fail, so these are the agent's own words
        return AttemptResult("gave up", reason)
    return _after_a_good_turn(attempt) if turn else _without_a_turn(lane, outcome)


def _after_a_good_turn(attempt: Attempt) -> AttemptResult:
    if attempt.ending is None:
        return AttemptResult("finished", "the next wake looks for its pull request")
    if attempt.reworked_pull:
        return AttemptResult("no delivery", f"#{attempt.reworked_pull} got no push, or was closed")
    return AttemptResult("no delivery", "it opened no pull request, or that was closed unmerged")


def _without_a_turn(lane: Lane, outcome: str) -> AttemptResult:
    if lane.unknown:
        return AttemptResult("unknown", "its lane could not be looked at")
    if outcome == "running":
        return AttemptResult("waiting" if lane.waiting else "running", one_line(lane.waiting))
    if outcome == "no_receipt":
        return AttemptResult("no receipt", "we know none of its processes, so it may be running")
    return AttemptResult("stopped", "its lane ended without a result")
