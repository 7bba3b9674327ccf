"""What keeps a machine from dispatching (R11)."""

from fleetrules.model.lanes import Marker
from fleetrules.state import State


def relogin_alarm(state: State) -> str:
    return f"relogin {state.settings.agent} on {state.settings.machine}"


def markers_for(state: State, alarm: str) -> list[Marker]:
    return [marker for marker in state.marked("stop") if marker.text == alarm]


def login_stop(state: State) -> str | None:
    """The alarm that keeps this machine from dispatching until a person resolves it."""
    marked = [m.text for m in state.marked("stop") if m.text.startswith("relogin ")]
    if marked:
        return marked[0]
    return relogin_alarm(state) if relogin_alarm(state) in state.open_alarms else None
