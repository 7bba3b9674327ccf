"""What becomes of a turn. Judging, release, reap, the breaker and reports all ask `decide`.

The evidence must come from a board that was read after the turn ended. A turn's fate then does not
depend on which wake sees it.
"""

from typing import NamedTuple

from fleetrules.agents.consequences import CONSEQUENCES, Consequence, diagnose
from fleetrules.facts import blockage
from fleetrules.model.attempt import Attempt, Ending
from fleetrules.model.board import PullRequest
from fleetrules.model.turn import Turn, TurnCause
from fleetrules.state import State

AT_ONCE_SECONDS = 3


class Evidence(NamedTuple):
    """What is known of an attempt besides its turn.

    `own_words` is the reason in the lane's own `blocked:` line. `zero_cost_fails` is the setting.
    """

    delivery: PullRequest | None = None
    own_words: str = ""
    issue_closed: bool = False
    zero_cost_fails: bool = False


class Fate(NamedTuple):
    """How an attempt ends, and why its turn failed, if it did.

    Only a turn that is `released` can have failed `at_once`, or count against the machine.
    """

    ending: Ending
    cause: TurnCause | None
    delivery: PullRequest | None = None
    at_once: bool = False
    blames_machine: bool = False

    @property
    def consequence(self) -> Consequence | None:
        return CONSEQUENCES[self.cause] if self.cause else None


def decide(attempt: Attempt, turn: Turn | None, evidence: Evidence) -> Fate:
    """The fate of an attempt whose lane is over. `turn` is None if the lane left no result."""
    cause, pull = _cause(attempt, turn, evidence), evidence.delivery
    if pull and pull.state == "merged":
        return Fate("merged", cause, pull)
    if pull:
        return Fate("closed" if evidence.issue_closed else "delivered", cause, pull)

    keeps_claim = Fate("closed" if evidence.issue_closed else "died", cause)
    if turn is None or cause is None:
        return keeps_claim
    if attempt.reaped_at:  # it kept its claim then, if only for a pull request that is now closed
        return keeps_claim
    consequence = CONSEQUENCES[cause]
    if consequence.released == "never":
        return keeps_claim
    if consequence.released == "if it changed nothing" and (turn.changed or evidence.own_words):
        return keeps_claim

    if turn.changed:
        return Fate("released", cause)
    at_once = turn.seconds <= AT_ONCE_SECONDS and cause != "timeout"
    blames_machine = consequence.halt == "failing" or (at_once and consequence.uses_attempt)
    return Fate("released", cause, None, at_once, blames_machine)


def of(state: State, attempt: Attempt) -> Fate:
    """An attempt's fate. Once its end has begun, the board may show a later attempt's work."""
    if attempt.judged_at and attempt.stage in ("releasing", "ended"):
        return decide(attempt, attempt.turn, on_record(attempt))
    return decide(attempt, attempt.turn, on_the_board(state, attempt))


def on_the_board(state: State, attempt: Attempt) -> Evidence:
    """The evidence as the board shows it now."""
    issue = state.survey.issues.get(attempt.issue)
    return Evidence(
        state.survey.delivery_of(attempt),
        blockage.agents_own_words(state, attempt),
        issue is not None and issue.state != "open",
        state.settings.zero_cost_fails,
    )


def on_record(attempt: Attempt) -> Evidence:
    """The evidence that an attempt has stored. The shell script noted no pull request's number."""
    merged, pull = attempt.ending == "merged", None
    if merged or attempt.ending == "delivered" or attempt.pull_request:
        pull = PullRequest(attempt.pull_request or 0, state="merged" if merged else "open")
    return Evidence(pull, issue_closed=attempt.ending == "closed")


def _cause(attempt: Attempt, turn: Turn | None, evidence: Evidence) -> TurnCause | None:
    if turn is None:
        return None
    if attempt.judged_at is None:
        delivered = evidence.delivery is not None
        return diagnose(turn, zero_cost_fails=evidence.zero_cost_fails, delivered=delivered)
    # A turn is judged once. The first release stored that it failed, but not why.
    return turn.cause or diagnose(turn, zero_cost_fails=bool(attempt.failed), delivered=False)
