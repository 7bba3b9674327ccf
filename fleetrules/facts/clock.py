"""A time that is stored outlasts a wrong clock, and back-off and archiving run from it."""

from datetime import datetime

from fleetrules.state import State


def true_time(state: State) -> datetime:
    """Ours, or GitHub's while ours is known to be wrong."""
    if state.clock_is_sound:
        return state.now
    return (state.now - state.board.clock_skew).replace(microsecond=0)
