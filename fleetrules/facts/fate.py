"""What becomes of a turn, and which issues that leaves blocked."""

from typing import NamedTuple

from fleetrules.agents.causes import CONSEQUENCES, Consequence, diagnose
from fleetrules.agents.presets import PRESETS
from fleetrules.facts import capacity
from fleetrules.formats import protocol
from fleetrules.formats.text import one_line
from fleetrules.model.attempt import Attempt, Ending, Turn, TurnCause
from fleetrules.model.board import READY_LABEL, REWORK_LABEL, PullRequest
from fleetrules.state import State, derived

# What becomes of a turn. Judging, release, reap, the breaker and reports all ask `decide`.
#
# The evidence must come from a board that was read after the turn ended. A turn's fate then does
# not depend on which wake sees it.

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
        agents_own_words(state, attempt),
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


# Which of our issues are blocked, and why. Only an issue's latest attempt counts.


@derived
def blocked(state: State) -> dict[int, str]:
    """Each blocked issue, with its reason as one clean line."""
    issues = sorted(
        n for n, issue in state.survey.issues.items() if issue.comments or state.attempts_on(n)
    )
    return {number: reason for number in issues if (reason := _why_blocked(state, number))}


def agents_own_words(state: State, attempt: Attempt) -> str:
    """The reason in the last `blocked:` line that the lane itself wrote."""
    lines = state.survey.blocked_since(attempt)
    said = [line.text for line in lines if not protocol.is_managers_block(line.text)]
    return one_line(said[-1], 200) if said else ""


def how_to_allow(attempt: Attempt) -> str:
    """For a turn that was refused a tool."""
    preset = PRESETS.get(attempt.agent)
    return preset.how_to_allow if preset else "Allow it in `dispatch-command`."


def needs_rework_label(state: State, number: int) -> bool:
    """Whether nothing else gives it another turn: it has a delivery, or was never made ready."""
    history, survey = state.attempts_on(number), state.survey
    if survey.trusted_pull_request(number):
        return True
    if not (history and history[-1].rework) or READY_LABEL in history[-1].taken_labels:
        return False
    return not survey.issues[number].has_label(READY_LABEL)


def _why_blocked(state: State, number: int) -> str:
    history, survey = capacity.tries(state, number), state.survey
    if not history:
        return _why_blocked_on_the_board(state, number)
    if survey.is_over_for(history[-1]) or state.attempts_on(number)[-1].pending:
        return ""
    latest = history[-1]
    pull, because = survey.delivery_of(latest), f": {latest.reason}" * bool(latest.reason)
    claimed = state.live_claims_of(latest)
    if claimed and (own_words := agents_own_words(state, latest)):
        return f"its lane says: {own_words}"
    if pull:
        behind_draft = pull.draft and latest.failed
        return f"its lane failed behind the draft {pull.name}{because}" if behind_draft else ""
    if survey.issues[number].has_label(REWORK_LABEL):
        return ""  # a person has seen to it
    if claimed:
        return f"lane died{because}" if latest.ending == "died" else ""
    if state.live_claims(number):
        return ""
    spent = latest.rework and latest.stage == "ended" and not latest.excused
    if spent and needs_rework_label(state, number):
        return f"its rework delivered nothing{because}"
    return f"no attempts left{because}" if capacity.is_exhausted(state, number) else ""


def _why_blocked_on_the_board(state: State, number: int) -> str:
    """An issue that was reopened long after its reap has no attempt left here, only our claim."""
    survey = state.survey
    claims = survey.claims_under_our_name(number)
    if not claims or survey.issues[number].state != "open" or survey.trusted_pull_request(number):
        return ""
    said = [line for line in survey.lines(number, "blocked") if line.place > claims[-1].place]
    return one_line(said[-1].text, 200) if said else ""
