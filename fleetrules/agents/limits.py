"""When the supervisor ends a turn."""

from typing import Literal

from fleetrules.agents.presets import PRESETS
from fleetrules.model.attempt import Oversight

EndedBy = Literal["budget", "timeout", "stall", "linger"]
# The exit code in the receipt of a turn that we ended. The fleet's tools know these from edda.
EXIT_CODES: dict[EndedBy, int] = {"timeout": 2, "stall": 2, "budget": 3}

_LONGEST_LINGER = 30  # seconds from the final report
_LEAVING_SECONDS = 2
_BETWEEN_LAST_LINES = 0.5  # a command may print a subtotal, then its total, and exit
# The supervisor looks many times a second, so a longer gap means that the machine slept.
# Windows' monotonic clock runs on through sleep, as any clock does while a process is frozen.
_LONGEST_GAP = 5.0


def kill_after(timeout: int) -> float:
    """Seconds until the supervisor kills a turn: a little longer than the agent's own timeout."""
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


def limit_passed(
    oversight: Oversight,
    timeout: int,
    *,
    seconds: float,
    silence: float,
    over_budget: bool,
    since_report: float | None = None,
    spends_on: bool = False,
) -> EndedBy | None:
    """The limit that ends the turn now, if any. Only a preset can stall or linger."""
    late = seconds >= kill_after(timeout)
    if not is_preset(oversight):
        longest = _BETWEEN_LAST_LINES if spends_on else _LEAVING_SECONDS
        may_be_leaving = since_report is not None and since_report < longest
        return "budget" if over_budget and not may_be_leaving else "timeout" if late else None
    stalled = 0 < oversight.stall_timeout <= silence
    if since_report is not None:
        # A subagent may still be spending, so a turn past its budget gets only time to leave.
        longest = _LEAVING_SECONDS if over_budget else _LONGEST_LINGER
        return "linger" if late or stalled or since_report >= longest else None
    if over_budget:
        return "budget"
    return "stall" if stalled else "timeout" if late else None
