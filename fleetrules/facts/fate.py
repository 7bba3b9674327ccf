"""What becomes of a turn.

Judging, release, reap, the breaker and reports all ask `decide`. Its evidence must come from a
board that was read after the turn ended, so that the answer does not depend on which wake asks.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from fleetrules.agents.causes import CONSEQUENCES, Consequence, diagnose
from fleetrules.agents.presets import PRESETS
from fleetrules.formats import protocol
from fleetrules.formats.text import one_line
from fleetrules.model.attempt import STOPPED, Attempt, Ending, Turn, TurnCause
from fleetrules.model.board import PullRequest
from fleetrules.state import State

AT_ONCE_SECONDS = 3
_PLAIN_TOOL = re.compile(r"[\w-]+(\([\w ./=@+-]+\))?")
FAILURE_WORDS: dict[TurnCause, str] = {
    "login": "login refused",
    "limit": "usage limit",
    "outage": "provider down",
    "no_model": "no such model",
    "silence": "no answer",
    "evicted": "evicted",
    "unplaced": "found no room",
    "setup": "set-up failed",
    "sandbox": "sandbox failed",
    "budget": "over budget",
    "timeout": "timed out",
    "stall": "stalled",
    "max_turns": "too many turns",
    "denied": "refused a tool",
    "free": "cost nothing",
    "crash": "crashed",
}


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
    if attempt.reaped_at:  # a reaped attempt keeps its claim, even if its pull request was closed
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


def of_attempt(state: State, attempt: Attempt) -> Fate:
    """Decide an attempt's fate from the board, or from its record once it is releasing or ended.

    By then the board may show a later attempt's work.
    """
    if attempt.judged_at and attempt.stage in ("releasing", "ended"):
        return decide(attempt, attempt.turn, stored_evidence(attempt))
    turn = state.run(attempt).turn
    return decide(attempt, turn, evidence_on_board(state, replace(attempt, turn=turn)))


def evidence_on_board(state: State, attempt: Attempt) -> Evidence:
    pull, closed = state.survey.delivery_of(attempt), state.survey.is_closed(attempt.issue)
    own_words = agents_blocked_reason(state, attempt)
    return Evidence(pull, own_words, closed, state.settings.zero_cost_fails)


def stored_evidence(attempt: Attempt) -> Evidence:
    """The evidence that an attempt has stored. The shell script noted no pull request's number."""
    merged, pull = attempt.ending == "merged", None
    if merged or attempt.ending == "delivered" or attempt.pull_request:
        pull = PullRequest(attempt.pull_request or 0, state="merged" if merged else "open")
    return Evidence(pull, issue_closed=attempt.ending == "closed")


def _cause(attempt: Attempt, turn: Turn | None, evidence: Evidence) -> TurnCause | None:
    if turn is None:
        return None
    if attempt.judged_at:  # a turn is judged once
        return turn.cause
    delivered = evidence.delivery is not None
    return diagnose(turn, zero_cost_fails=evidence.zero_cost_fails, delivered=delivered)


def what_happened(attempt: Attempt, own_words: str = "") -> str:
    """Why an attempt that is over has no delivery, as one line for people.

    `own_words` is the reason in its lane's `blocked:` line.
    """
    turn, reason = attempt.turn, attempt.reason
    cause = decide(attempt, turn, stored_evidence(attempt)).cause
    if own_words:
        return f"its agent says: {own_words}"
    if attempt.turned_down:
        return f"PR #{attempt.turned_down} turned down"
    if reason == STOPPED:
        return reason
    if turn and cause == "denied":
        refused = one_line(f"it was refused {', '.join(turn.denied) or 'a tool'}", 200)
        return f"{refused}; its agent said: {turn.last_words}" if turn.last_words else refused
    if cause:
        return f"{FAILURE_WORDS[cause]}: {reason}" if reason else FAILURE_WORDS[cause]
    if words := reason or (turn and turn.last_words):
        return f"its agent said: {words}"
    if turn is None:
        return "its lane died without a result"
    pull = attempt.reworked_pull
    return f"it pushed nothing to #{pull}" if pull else "it ended without a pull request"


def refused_tools(attempt: Attempt) -> tuple[str, ...] | None:
    """The tools whose refusal failed the attempt's turn; None if it ended otherwise."""
    turn = attempt.turn
    return turn.denied if turn and turn.cause == "denied" and not attempt.turned_down else None


def agents_blocked_reason(state: State, attempt: Attempt) -> str:
    """The reason in the last `blocked:` line that the lane itself wrote."""
    lines = state.survey.blocked_since(attempt)
    said = [line for line in lines if not protocol.is_managers_block(line.text)]
    return protocol.reason_in(said[-1]) if said else ""


def how_to_allow(agent: str) -> str:
    """Advice on how to allow a tool that this agent was refused."""
    preset = PRESETS.get(agent)
    return preset.how_to_allow if preset else "Allow it in `dispatch-command`."


def setting_that_allows(agent: str, tools: Sequence[str]) -> str:
    """Like `how_to_allow`, with the tools' names if each is whole and can mean only itself."""
    preset = PRESETS.get(agent)
    if not (preset and preset.allowing_flag and tools and all(map(_PLAIN_TOOL.fullmatch, tools))):
        return how_to_allow(agent)
    words = ", ".join(f'"{word}"' for word in (preset.allowing_flag, *tools))
    return f"To allow that, add {words} to agent-args.{preset.name} in config.toml."


def needs_a_person(state: State, attempt: Attempt) -> bool:
    """Whether the operator stopped the turn, or another one could only end as it did."""
    return attempt.reason == STOPPED or not may_be_retried(state, attempt)


def may_be_retried(state: State, attempt: Attempt) -> bool:
    """Whether another turn could end otherwise without a person having done anything."""
    return not agents_blocked_reason(state, attempt) and refused_tools(attempt) is None
