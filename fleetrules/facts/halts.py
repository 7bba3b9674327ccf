"""Every halt that stands on this machine (R11), and which agent may start in spite of them."""

import re

from fleetrules.agents.invocation import name_of, program_for, unusable
from fleetrules.facts import breaker, pauses
from fleetrules.model.halt import Halt
from fleetrules.model.trouble import Unknown
from fleetrules.settings.table import Settings
from fleetrules.settings.values import AgentChoice
from fleetrules.state import State, derived


@derived
def standing(state: State) -> list[Halt]:
    """Those that wait for a person come first."""
    found = [*_logins(state), breaker.halt(state), *(p.halt for p in pauses.pauses(state))]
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
