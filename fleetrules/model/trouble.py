"""The small values that say what went wrong."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Unknown:
    """Something that could not be read, and where. Unknown is never taken for empty.

    It withholds all dispatch, unless `issue` confines it to that issue's lane.
    """

    place: str
    reason: str
    issue: int | None = None

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


@dataclass(frozen=True)
class Failed:
    """One FAILED line. `reason` is stable, so the board hears it once a day; `detail` may vary."""

    reason: str
    detail: str = ""
