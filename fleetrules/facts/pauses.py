"""An agent whose provider is out, or has set it a limit, pauses. Then one lane tries first."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from fleetrules.agents.consequences import consequence_of
from fleetrules.agents.invocation import name_of
from fleetrules.facts import occupancy
from fleetrules.facts.breaker import FAILURES_REMEMBERED
from fleetrules.model.attempt import Attempt
from fleetrules.model.halt import Halt
from fleetrules.model.turn import Turn
from fleetrules.state import State, derived

_FIRST, _LONGEST = timedelta(minutes=5), timedelta(hours=1)
_LONGEST_STATED = timedelta(days=8)  # providers have weekly limits; a later reset is a misreading
_NEEDS_A_PERSON = timedelta(hours=6)


class Pause(NamedTuple):
    """It is `overlong` once it has gone on for six hours without a stated end."""

    halt: Halt
    since: datetime
    overlong: bool


@derived
def pauses(state: State) -> list[Pause]:
    by_agent: dict[str, list[Attempt]] = {}
    for attempt in state.attempts():
        if not attempt.inherited:
            agent = attempt.agent or name_of(state.settings, state.settings.agent)
            by_agent.setdefault(agent, []).append(attempt)
    found = (_pause(state, agent, attempts) for agent, attempts in sorted(by_agent.items()))
    return [pause for pause in found if pause]


def is_remembered(state: State, turn: Turn) -> bool:
    """Whether this turn can still be part of a pause."""
    return state.now - (_stated_end(turn) or turn.ended_at) < FAILURES_REMEMBERED


def alarm(state: State, agent: str) -> str:
    return f"{agent} unavailable on {state.settings.machine}"


def _pause(state: State, agent: str, attempts: list[Attempt]) -> Pause | None:
    # Only a lane that started after a refusal shows that the provider answers again.
    answered = [a.started_at for a in attempts if a.started_at and _got_through(state, a)]
    refusals = [
        (attempt, turn)
        for attempt, turn in _refusals(attempts)
        if is_remembered(state, turn)
        if all(at < turn.ended_at or at == attempt.started_at for at in answered)
    ]
    if not refusals:
        return None
    refusals.sort(key=lambda refusal: (refusal[1].ended_at, refusal[0].issue))

    # Lanes that ran side by side met the same trouble, so together they double the wait once.
    rounds: list[list[Turn]] = []
    for attempt, turn in refusals:
        if not rounds or (attempt.started_at or turn.ended_at) > rounds[-1][0].ended_at:
            rounds.append([])
        rounds[-1].append(turn)
    since, last = rounds[0][0].ended_at, rounds[-1][-1]
    stated = max(filter(None, map(_stated_end, rounds[-1])), default=None)
    trial_at = stated or last.ended_at + min(_FIRST * 2 ** min(len(rounds) - 1, 8), _LONGEST)

    on_trial = any(
        attempt in state.starting
        if attempt.pending
        else occupancy.holds_slot(state, attempt) and (attempt.started_at or since) > last.ended_at
        for attempt in attempts
    )
    # While nothing tries, nothing is known: an idle machine does not make a pause longer.
    lasted = (state.now if state.now < trial_at else last.ended_at) - since
    overlong = stated is None and (
        lasted >= _NEEDS_A_PERSON or alarm(state, agent) in state.open_alarms
    )
    halt = Halt("pause", agent, refusals[-1][0].reason, "", trial_at, on_trial)
    return Pause(halt, since, overlong)


def _refusals(attempts: list[Attempt]) -> Iterator[tuple[Attempt, Turn]]:
    for attempt in attempts:
        consequence = consequence_of(attempt.turn)
        if attempt.turn and consequence and consequence.halt == "pause":
            yield attempt, attempt.turn


def _got_through(state: State, attempt: Attempt) -> bool:
    if turn := attempt.turn:
        consequence = consequence_of(turn)
        excused = consequence is not None and not consequence.uses_attempt
        return bool(turn.tokens and turn.tokens.total) if excused else turn.ran
    progress = attempt.progress or state.lane(attempt).progress
    return bool(progress and (progress.answered or progress.changed))


def _stated_end(turn: Turn) -> datetime | None:
    stated, ended = turn.resets_at, turn.ended_at
    return stated if stated and ended < stated <= ended + _LONGEST_STATED else None
