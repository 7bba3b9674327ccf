"""The halts on this machine (R11), and which agent may start in spite of them.

A refused login halts its agent until a person resolves the alarm. The breaker halts the machine
when different issues fail in a row without achieving anything; one trial an hour still starts,
until a lane changes something or ends another way. A pause halts one model of an agent, whose
provider is down or has set a limit; when the pause ends, one lane tries first. All its models are
paused while its subscription is down to `quota-reserve`.
"""

import re
from datetime import datetime, timedelta
from itertools import pairwise, takewhile
from typing import NamedTuple

from fleetrules.agents.causes import CONSEQUENCES
from fleetrules.agents.invocation import display_name, program_for, unusable
from fleetrules.facts import capacity, fate, quota
from fleetrules.model.attempt import Attempt, Turn
from fleetrules.model.lanes import Halt, Run
from fleetrules.model.markers import Stop
from fleetrules.model.trouble import Unknown
from fleetrules.rules.settings import AgentChoice, Settings
from fleetrules.state import State, derived

_TRIAL_INTERVAL = timedelta(hours=1)
_FIRST_PAUSE, _LONGEST_PAUSE = timedelta(minutes=5), timedelta(hours=1)
_LONGEST_STATED_PAUSE = timedelta(days=8)  # limits are weekly at most; a later reset is misread
_PAUSE_ALARM_AFTER = timedelta(hours=6)


@derived
def current_halts(state: State) -> list[Halt]:
    """Every halt on this machine. Those that wait for a person come first."""
    found = [*_login_halts(state), _breaker_halt(state), *(p.halt for p in pauses(state))]
    return [halt for halt in found if halt]


def wanted_agent(settings: Settings) -> AgentChoice:
    return AgentChoice(display_name(settings, settings.agent), settings.model)


def agent_of(state: State, attempt: Attempt) -> str:
    return attempt.agent or wanted_agent(state.settings).agent


def choose_agent(state: State, settings: Settings) -> AgentChoice | Halt:
    """The agent of these settings, a fallback while that one is paused, or what halts them."""
    wanted = wanted_agent(settings)
    halt = _halt_on(state, wanted)
    if halt is None:
        return wanted
    if not halt.is_pause or settings.dispatch_command:
        return halt
    free = [choice for choice in settings.fallback_agents if not _halt_on(state, choice)]
    return min(free, key=lambda choice: bool(why_unusable(state, choice.agent))) if free else halt


def free_at(state: State, settings: Settings) -> datetime | None:
    """When time alone frees the agent of these settings or one of its fallbacks, if it can."""
    fallbacks = () if settings.dispatch_command else settings.fallback_agents
    ends = []
    for choice in (wanted_agent(settings), *fallbacks):
        halts = _halts_on(state, choice)
        if all(halt.is_pause and not halt.on_trial for halt in halts):
            ends.append(max((halt.trial_at for halt in halts if halt.trial_at), default=state.now))
    return min(ends, default=None)


def issues_behind_halts(state: State) -> list[int]:
    """The issue of each failure behind a halt that is due a trial.

    A trial is wasted on such an issue, since it may be failing for reasons of its own.
    """
    failures = latest_failures(state) if breaker_is_tripped(state) else []
    due = (pause for pause in pauses(state) if not pause.halt.holds_at(state.now))
    refused = (run.attempt for pause in due for run in pause.causes if run.ours)
    return [attempt.issue for attempt in (*failures, *refused)]


def why_unusable(state: State, agent: str) -> Unknown | None:
    """Why the agent cannot be started at all, or None if it can."""
    settings, lanes = state.settings, state.lanes
    if problem := unusable(settings, agent):
        return Unknown(agent, problem)
    program = program_for(settings, agent)
    if missing := lanes.missing_program or (program in lanes.missing_agents and program):
        return Unknown(missing, "a lane needs this program, and it is not on PATH", kind="program")
    return None


def _halt_on(state: State, choice: AgentChoice) -> Halt | None:
    return next(iter(_halts_on(state, choice)), None) if current_halts(state) else None


def _halts_on(state: State, choice: AgentChoice) -> list[Halt]:
    halts = (
        halt
        for halt in current_halts(state)
        if halt.agent in (None, choice.agent) and halt.model in (None, choice.model)
    )
    return [halt for halt in halts if halt.holds_at(state.now)]


def _login_halts(state: State) -> list[Halt]:
    """The halts for refused logins: those that we have noted, and the board's open alarms."""
    marked = {
        marker.text: Halt("login", marker.agent or None, marker.reason, marker.text)
        for marker in state.marked(Stop)
        if marker.cause == "login"
    }
    pattern = re.compile(f"relogin (?!gh )(.+) on {re.escape(state.settings.machine)}")
    for found in filter(None, map(pattern.fullmatch, state.open_alarms)):
        marked.setdefault(found[0], Halt("login", found[1], alarm=found[0]))
    return list(marked.values())


# The breaker


def breaker_alarm(state: State) -> str:
    return f"dispatch failing on {state.settings.machine}"


def _breaker_halt(state: State) -> Halt | None:
    if not breaker_is_tripped(state):
        return None
    failures = latest_failures(state)
    ends = [attempt.ended_at for attempt in failures if attempt.ended_at]
    since = _tried_at(failures[-1]) if failures else state.now - capacity.ARCHIVE_AFTER
    on_trial = bool(state.starting) or any(
        _is_undecided(state, attempt) and _tried_at(attempt) > since for attempt in state.attempts()
    )
    reason = failures[-1].reason if failures else ""
    trial_at = max(ends) + _TRIAL_INTERVAL if ends else state.now
    return Halt("failing", None, reason, breaker_alarm(state), trial_at, on_trial)


def failures_blamed_on_machine(state: State) -> list[Attempt]:
    """The latest run of failures, from where two different issues first failed in a row.

    An issue that failed repeatedly before any other joined it did so for reasons of its own.
    """
    failures = latest_failures(state)
    return _since_two_issues_failed(failures) or (failures if breaker_is_tripped(state) else [])


def breaker_is_tripped(state: State) -> bool:
    text = breaker_alarm(state)
    raised = text in state.open_alarms or any(m.text == text for m in state.marked(Stop))
    return raised and not machine_has_recovered(state)


def machine_has_recovered(state: State) -> bool:
    """Whether a lane has done well, and no two issues have failed since it started."""
    failures = latest_failures(state)
    return len(failures) < len(_breaker_evidence(state)) and not _since_two_issues_failed(failures)


def latest_failures(state: State) -> list[Attempt]:
    """The latest unbroken run of attempts that failed without achieving anything, oldest first."""
    latest = takewhile(lambda each: each[1], reversed(_breaker_evidence(state)))
    return [attempt for attempt, _ in latest][::-1]


def _since_two_issues_failed(failures: list[Attempt]) -> list[Attempt]:
    pairs = enumerate(pairwise(failures))
    return next((failures[at:] for at, (one, other) in pairs if one.issue != other.issue), [])


@derived
def _breaker_evidence(state: State) -> list[tuple[Attempt, bool]]:
    """The attempts that show whether lanes work here, oldest first, each with whether it failed."""
    evidence = []
    for attempt in state.attempts():
        # Older attempts may be archived, and a missing good lane would join two runs of failures.
        recent = state.now - _tried_at(attempt) < capacity.ARCHIVE_AFTER
        is_a_lane = attempt.tried and not (attempt.inherited or attempt.tryout)
        if not (is_a_lane and recent) or _is_undecided(state, attempt):
            continue
        found = fate.of_attempt(state, attempt)
        # A dead login, a provider's trouble or an eviction says nothing about the machine.
        if found.blames_machine or not found.consequence or found.consequence.uses_attempt:
            evidence.append((attempt, found.blames_machine))
    # Within one second the order is unknown; a good lane then counts as the later one.
    return sorted(evidence, key=lambda each: (_tried_at(each[0]), not each[1], each[0].issue))


def _is_undecided(state: State, attempt: Attempt) -> bool:
    """Whether the attempt is not judged yet, and may still count against the machine."""
    if attempt.stage != "running" or attempt.inherited:
        return False
    lane, found = state.lane(attempt), fate.of_attempt(state, attempt)
    if lane.turn:
        return found.blames_machine  # a later board may show its pull request
    return not (lane.progress and lane.progress.changed) and not found.delivery


def _tried_at(attempt: Attempt) -> datetime:
    return attempt.started_at or attempt.ended_at or attempt.claimed_at


# Pauses


class Pause(NamedTuple):
    """A pause, and the runs that caused it.

    It is `alarming` if time may not end it: the model is gone, or six hours have passed without a
    stated end. `why` is in our own words, while its halt's reason may be the provider's.
    """

    halt: Halt
    since: datetime
    alarming: bool
    causes: list[Run]
    why: str


@derived
def pauses(state: State) -> list[Pause]:
    by_choice: dict[AgentChoice, list[Run]] = {}
    usual = wanted_agent(state.settings)
    agents = {usual.agent, *state.policy.agents()}
    for run in state.runs_in_pool():
        attempt = run.attempt
        if not attempt.inherited and (run.ours or attempt.agent in agents):
            choice = AgentChoice(attempt.agent, attempt.model) if attempt.agent else usual
            by_choice.setdefault(choice, []).append(run)
    # Nothing would ever try a model that the settings no longer name, and so end its pause.
    in_use = sorted(choice for choice in by_choice if choice.model in state.policy.models())
    found = (_pause(state, choice, by_choice[choice]) for choice in in_use)
    reserved = (_reserve_pause(state, *each) for each in quota.past_the_reserve(state).items())
    return [*reserved, *filter(None, found)]


def may_still_pause(state: State, turn: Turn) -> bool:
    """Whether this turn can still be part of a pause."""
    return state.now - (_stated_end(turn) or turn.ended_at) < capacity.ARCHIVE_AFTER


def pause_alarm(state: State, agent: str) -> str:
    return f"{agent} unavailable on {state.settings.machine}"


def _reserve_pause(state: State, agent: str, readings: list[quota.Reading]) -> Pause:
    last = max(readings, key=lambda reading: reading.quota.resets_at)
    kept = f"quota-reserve leaves {state.settings.quota_reserve}% to you"
    halt = Halt("reserve", agent, f"{quota.in_words(last.quota)}, and {kept}")
    causes = [reading.run for reading in readings]
    halt = halt._replace(trial_at=last.quota.resets_at)
    return Pause(halt, last.quota.read_at, False, causes, kept)


def _pause(state: State, choice: AgentChoice, runs: list[Run]) -> Pause | None:
    # Only a lane that started after a refusal shows that the provider answers again.
    answered = [run.started_at for run in runs if run.started_at and reached_provider(run)]
    resumed = [run.attempt.resumed_at for run in runs if run.attempt.resumed_at]
    resumed += state.resumed_in_pool(str(choice))
    refusals = [
        (run, turn)
        for run in runs
        if (turn := run.attempt.turn) and is_refusal(turn) and may_still_pause(state, turn)
        if all(at < turn.ended_at or at == run.started_at for at in answered)
        if all(at < turn.ended_at for at in resumed)
    ]
    if not refusals:
        return None
    refusals.sort(key=lambda refusal: (refusal[1].ended_at, refusal[0].attempt.issue))
    causes = [run for run, _ in refusals]
    # Lanes that ran side by side met the same trouble, so together they double the wait once.
    rounds: list[list[Turn]] = []
    for run, turn in refusals:
        if not rounds or (run.started_at or turn.ended_at) > rounds[-1][0].ended_at:
            rounds.append([])
        rounds[-1].append(turn)
    since, last = rounds[0][0].ended_at, rounds[-1][-1]
    stated = max(filter(None, map(_stated_end, rounds[-1])), default=None)
    wait = min(_FIRST_PAUSE * 2 ** min(len(rounds) - 1, 8), _LONGEST_PAUSE)
    trial_at = stated or last.ended_at + wait

    on_trial = any(_is_trying(state, run, last.ended_at) for run in runs)
    # While nothing tries, nothing is known: an idle machine does not make a pause longer.
    lasted = (state.now if state.now < trial_at else last.ended_at) - since
    is_ours = any(run.ours for run in causes)  # each checkout need not raise it
    is_raised = pause_alarm(state, choice.agent) in state.open_alarms
    is_lasting = last.cause == "no_model" or lasted >= _PAUSE_ALARM_AFTER or is_raised
    alarming = is_ours and stated is None and is_lasting
    halt = Halt(
        "pause", choice.agent, causes[-1].attempt.reason, "", trial_at, on_trial, choice.model
    )
    why = CONSEQUENCES[last.cause or "outage"].words
    return Pause(halt, since, alarming, causes, why)


def _is_trying(state: State, run: Run, refused_at: datetime) -> bool:
    """Whether this lane is starting, or has started since the refusal and still runs."""
    attempt = run.attempt
    if attempt.pending:
        return attempt in state.starting
    is_running = capacity.holds_slot(state, attempt) if run.ours else attempt.stage == "running"
    return is_running and (run.started_at or refused_at) > refused_at


def is_refusal(turn: Turn) -> bool:
    return turn.cause is not None and CONSEQUENCES[turn.cause].halt == "pause"


def reached_provider(run: Run) -> bool:
    if turn := run.attempt.turn:
        excused = turn.cause is not None and not CONSEQUENCES[turn.cause].uses_attempt
        return bool(turn.tokens and turn.tokens.total) if excused else turn.ran
    return bool(run.progress and (run.progress.answered or run.progress.changed))


def _stated_end(turn: Turn) -> datetime | None:
    """When the provider said that its limit resets, if that time is believable."""
    stated, ended = turn.resets_at, turn.ended_at
    return stated if stated and ended < stated <= ended + _LONGEST_STATED_PAUSE else None
