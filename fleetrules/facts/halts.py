"""The halts that stand on this machine (R11): dead logins, the breaker and pauses."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise, takewhile
from typing import NamedTuple

from fleetrules.agents.causes import consequence_of
from fleetrules.agents.invocation import name_of, program_for, unusable
from fleetrules.facts import capacity, fate
from fleetrules.model.attempt import Attempt, Turn
from fleetrules.model.lanes import Halt
from fleetrules.model.trouble import Unknown
from fleetrules.rules.settings import AgentChoice, Settings
from fleetrules.state import State, derived

# When different issues in a row fail without achieving anything, the machine is to blame.
#
# It then halts, but for one trial an hour, until a lane changes something or ends another way.

TRIAL_INTERVAL = timedelta(hours=1)
# Older attempts may have been archived, which would join failures that a good lane had parted.
FAILURES_REMEMBERED = timedelta(days=2)


def breaker_alarm(state: State) -> str:
    return f"dispatch failing on {state.settings.machine}"


def breaker_halt(state: State) -> Halt | None:
    if not breaker_is_tripped(state):
        return None
    failures = latest_failures(state)
    ends = [attempt.ended_at for attempt in failures if attempt.ended_at]
    since = _tried_at(failures[-1]) if failures else state.now - FAILURES_REMEMBERED
    on_trial = bool(state.starting) or any(
        _is_undecided(state, attempt) and _tried_at(attempt) > since for attempt in state.attempts()
    )
    reason = failures[-1].reason if failures else ""
    trial_at = max(ends) + TRIAL_INTERVAL if ends else state.now
    return Halt("failing", None, reason, breaker_alarm(state), trial_at, on_trial)


def machines_fault(state: State) -> list[Attempt]:
    """The latest failures, from the first two of different issues on.

    An issue that failed repeatedly before any other joined it did so for reasons of its own.
    """
    failures = latest_failures(state)
    return _from_two_issues_on(failures) or (failures if breaker_is_tripped(state) else [])


def breaker_is_tripped(state: State) -> bool:
    text = breaker_alarm(state)
    raised = text in state.open_alarms or any(m.text == text for m in state.marked("stop"))
    return raised and not machine_has_recovered(state)


def machine_has_recovered(state: State) -> bool:
    """Whether a lane has done well, and no two issues have failed since it started."""
    failures = latest_failures(state)
    return len(failures) < len(_telling(state)) and not _from_two_issues_on(failures)


def latest_failures(state: State) -> list[Attempt]:
    """The latest attempts, as far back as each failed without achieving anything. Oldest first."""
    latest = takewhile(lambda each: each[1], reversed(_telling(state)))
    return [attempt for attempt, _ in latest][::-1]


def _from_two_issues_on(failures: list[Attempt]) -> list[Attempt]:
    pairs = enumerate(pairwise(failures))
    return next((failures[at:] for at, (one, other) in pairs if one.issue != other.issue), [])


@derived
def _telling(state: State) -> list[tuple[Attempt, bool]]:
    """The attempts that tell whether lanes can work here, oldest first, and whether each failed."""
    telling = []
    for attempt in state.attempts():
        recent = state.now - _tried_at(attempt) < FAILURES_REMEMBERED
        if attempt.inherited or not (attempt.tried and recent) or _is_undecided(state, attempt):
            continue
        found = fate.of(state, attempt)
        # A dead login, a provider's trouble or an eviction says nothing about the machine.
        if found.blames_machine or not found.consequence or found.consequence.uses_attempt:
            telling.append((attempt, found.blames_machine))
    # Within one second the order is unknown; a good lane then speaks for the machine.
    return sorted(telling, key=lambda each: (_tried_at(each[0]), not each[1], each[0].issue))


def _is_undecided(state: State, attempt: Attempt) -> bool:
    """Whether the attempt runs, and has changed and delivered nothing yet."""
    if attempt.stage != "running" or attempt.inherited:
        return False
    progress = state.lane(attempt).progress
    return not (progress and progress.changed) and not fate.of(state, attempt).delivery


def _tried_at(attempt: Attempt) -> datetime:
    return attempt.started_at or attempt.ended_at or attempt.claimed_at


# An agent whose provider is out, or has set it a limit, pauses. Then one lane tries first.

_FIRST_PAUSE, _LONGEST_PAUSE = timedelta(minutes=5), timedelta(hours=1)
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


def may_still_pause(state: State, turn: Turn) -> bool:
    """Whether this turn can still be part of a pause."""
    return state.now - (_stated_end(turn) or turn.ended_at) < FAILURES_REMEMBERED


def pause_alarm(state: State, agent: str) -> str:
    return f"{agent} unavailable on {state.settings.machine}"


def _pause(state: State, agent: str, attempts: list[Attempt]) -> Pause | None:
    # Only a lane that started after a refusal shows that the provider answers again.
    answered = [a.started_at for a in attempts if a.started_at and _got_through(state, a)]
    refusals = [
        (attempt, turn)
        for attempt, turn in _refusals(attempts)
        if may_still_pause(state, turn)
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
    trial_at = stated or last.ended_at + min(
        _FIRST_PAUSE * 2 ** min(len(rounds) - 1, 8), _LONGEST_PAUSE
    )

    on_trial = any(
        attempt in state.starting
        if attempt.pending
        else capacity.holds_slot(state, attempt) and (attempt.started_at or since) > last.ended_at
        for attempt in attempts
    )
    # While nothing tries, nothing is known: an idle machine does not make a pause longer.
    lasted = (state.now if state.now < trial_at else last.ended_at) - since
    overlong = stated is None and (
        lasted >= _NEEDS_A_PERSON or pause_alarm(state, agent) in state.open_alarms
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


# Every halt that stands on this machine (R11), and which agent may start in spite of them.


@derived
def standing(state: State) -> list[Halt]:
    """Those that wait for a person come first."""
    found = [*_logins(state), breaker_halt(state), *(p.halt for p in pauses(state))]
    return [halt for halt in found if halt]


def wanted_agent(settings: Settings) -> AgentChoice:
    return AgentChoice(name_of(settings, settings.agent), settings.model)


def choose_agent(state: State, settings: Settings) -> AgentChoice | Halt:
    """The agent of these settings, a fallback while that one is paused, or what halts them."""
    wanted = wanted_agent(settings)
    halt = _halt_on(state, wanted.agent)
    if halt is None:
        return wanted
    if halt.cause != "pause" or settings.dispatch_command:
        return halt
    free = [choice for choice in settings.fallback_agents if not _halt_on(state, choice.agent)]
    return min(free, key=lambda choice: bool(lack_of(state, choice.agent))) if free else halt


def lack_of(state: State, agent: str) -> Unknown | None:
    """What keeps an agent from being started at all."""
    settings, lanes = state.settings, state.lanes
    if problem := unusable(settings, agent):
        return Unknown(agent, problem)
    program = program_for(settings, agent)
    if missing := lanes.missing_program or (program in lanes.missing_agents and program):
        return Unknown(missing, "a lane needs this program, and it is not on PATH")
    return None


def _halt_on(state: State, agent: str) -> Halt | None:
    halts = (halt for halt in standing(state) if halt.agent in (None, agent))
    return next((halt for halt in halts if halt.holds_at(state.now)), None)


def _logins(state: State) -> list[Halt]:
    """A marker without an agent is of format 1, whose stops were for the whole machine."""
    marked = {
        marker.text: Halt("login", marker.agent or None, marker.reason, marker.text)
        for marker in state.marked("stop")
        if marker.text.startswith("relogin ")
    }
    pattern = re.compile(f"relogin (?!gh )(.+) on {re.escape(state.settings.machine)}")
    for found in filter(None, map(pattern.fullmatch, state.open_alarms)):
        marked.setdefault(found[0], Halt("login", found[1], alarm=found[0]))
    return list(marked.values())
