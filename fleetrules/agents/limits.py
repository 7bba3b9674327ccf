"""When the supervisor ends a turn."""

from fleetrules.agents.meter import EndedBy
from fleetrules.agents.presets import PRESETS
from fleetrules.model.turn import Oversight

# What the receipt of a turn that we ended says: edda's codes, which the fleet's tools know.
EXIT_CODES: dict[EndedBy, int] = {"timeout": 2, "stall": 2, "budget": 3}
# The supervisor looks many times a second, so a longer gap means that the machine slept.
# Windows' monotonic clock runs on through sleep, as any clock does while a process is frozen.
_LONGEST_GAP = 5.0


def kill_after(timeout: int) -> float:
    """Seconds until the supervisor ends a turn: the agent first gets to time out in good order."""
    return timeout + min(30, max(2, timeout / 20))


def is_preset(oversight: Oversight) -> bool:
    return oversight.reader in PRESETS


class Stopwatch:
    """The seconds for which the machine was awake, from readings of a monotonic clock."""

    def __init__(self, reading: float) -> None:
        self._last = reading
        self.seconds = 0.0

    def advance(self, reading: float) -> float:
        self.seconds += min(reading - self._last, _LONGEST_GAP)
        self._last = reading
        return self.seconds


def passed(
    oversight: Oversight, timeout: int, *, seconds: float, silence: float, over_budget: bool
) -> EndedBy | None:
    """What ends the turn now. Only a preset is known to talk, and to count, as it works."""
    watched = is_preset(oversight)
    if watched and over_budget:
        return "budget"
    if watched and 0 < oversight.stall_timeout <= silence:
        return "stall"
    return "timeout" if seconds >= kill_after(timeout) else None
