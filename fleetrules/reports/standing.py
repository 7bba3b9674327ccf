"""What waits for a person or for a provider, from this machine's state alone."""

from dataclasses import dataclass
from datetime import datetime

from fleetrules import holds
from fleetrules.facts import pauses
from fleetrules.model.lanes import Marker
from fleetrules.state import State


@dataclass(frozen=True)
class Need:
    """`remedy` is a command. An alarm's `issue` is the board issue."""

    text: str
    issue: int
    title: str
    reason: str
    remedy: str
    url: str


@dataclass(frozen=True)
class PausedAgent:
    """From `until` one lane may try it; `on_trial` says that one is trying."""

    agent: str
    until: datetime
    on_trial: bool
    reason: str


def needs(state: State, address: str = "") -> tuple[Need, ...]:
    """As of the last wake. Alarms come first, since they may hold up everything."""
    board_issue = state.settings.board_issue
    # A halt has no notice yet if its wake was killed, or was an earlier version's.
    halts = (
        Marker("notice", m.text, reason=m.reason, remedy=holds.resolve_command(m.text))
        for m in state.marked("stop")
    )
    found = []
    for marker in {m.text: m for m in (*halts, *state.marked("notice"))}.values():
        issue = marker.issue or board_issue
        title = next((a.title for a in reversed(state.attempts_on(issue)) if a.title), "")
        url = address and f"{address}/issues/{issue}"
        found.append(Need(marker.text, issue, title, marker.reason, marker.remedy, url))
    return tuple(sorted(found, key=lambda need: (need.issue != board_issue, need.issue, need.text)))


def paused_agents(state: State) -> tuple[PausedAgent, ...]:
    halts = (pause.halt for pause in pauses.pauses(state))
    return tuple(
        PausedAgent(halt.agent, halt.trial_at, halt.on_trial, halt.reason)
        for halt in halts
        if halt.agent and halt.trial_at
    )
