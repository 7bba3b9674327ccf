"""What a wake notes on this machine for the wakes after it. Each kind of marker is a type."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from fleetrules.model.attempt import RepairCause
from fleetrules.model.checked import Checked
from fleetrules.model.trouble import Failed, FailureKind

IssueTopic = Literal[
    "blocked",
    "held",  # by something that only a person can lift
    "label",  # our claim took `fleet:ready`, and we could not give it back
    "merged",  # the issue is still open
]
NeedTopic = Literal[
    FailureKind,
    IssueTopic,
    "alarm",
    "price",
    "base",  # its checks fail, which holds repairs
    "rule",  # a new one is not in the rules file yet
    "budget",
    "asleep",  # no wake runs
    "paused",  # the same, because of FLEET_PAUSE
]


@dataclass(frozen=True)
class Stop(Checked):
    """`agent`, or the whole machine, is halted until the alarm `text` has been posted and closed.

    An alarm counts only if its place (comment id, line) is later than `after`.
    """

    text: str
    after: tuple[int, int] = (0, 0)
    agent: str = ""
    reason: str = ""
    cause: Literal["login", "failing"] = "login"
    kind: Literal["stop"] = "stop"


@dataclass(frozen=True)
class NewRule(Checked):
    """The rule line `text` is on its way into the rules file."""

    text: str
    kind: Literal["append"] = "append"


@dataclass(frozen=True)
class GhRefusal(Checked):
    """gh has been refused. `text` says since when, and is empty in the shell script's marker."""

    text: str
    kind: Literal["login"] = "login"


@dataclass(frozen=True)
class Resume(Checked):
    """The operator ended another checkout's pause of the agent or model `text`."""

    text: str
    at: datetime
    kind: Literal["resume"] = "resume"


@dataclass(frozen=True)
class Need(Checked):
    """Something that only a person can mend. It is told once, and stands until it is mended.

    Its `topic` and `key` tell it from every other need. `issue` is 0 if it is about none. One that
    may still pass by itself is `untold_since` a time, and has lasted for `wakes`. An `early` one
    failed a wake before the board was read. `failing` is what the issue's repairs did not mend.
    """

    topic: NeedTopic
    key: str
    text: str
    reason: str = ""
    remedy: str = ""
    issue: int = 0
    untold_since: datetime | None = None
    wakes: int = 0
    early: bool = False
    failing: tuple[RepairCause, ...] = ()
    kind: Literal["notice"] = "notice"

    @classmethod
    def of(cls, failed: Failed, *, early: bool = False) -> "Need":
        key = failed.key or failed.reason
        return cls(failed.kind, key, failed.reason, failed.detail, "fleetrules doctor", early=early)

    @property
    def is_told(self) -> bool:
        return self.untold_since is None

    @property
    def message(self) -> str:
        """What `notify-command` is told."""
        said = f"{self.text}: {self.reason}" if self.reason else self.text
        return f"{said}\n{self.remedy}"


Marker = Stop | NewRule | GhRefusal | Resume | Need


def identity(marker: Marker) -> tuple[str, ...]:
    """What a marker shares with the one that replaces it. Markers are listed in this order."""
    names = (marker.topic, marker.key) if isinstance(marker, Need) else (marker.text,)
    return marker.kind, *names


def with_marker(markers: Iterable[Marker], marker: Marker, *, present: bool) -> tuple[Marker, ...]:
    others = tuple(other for other in markers if identity(other) != identity(marker))
    return (*others, marker) if present else others
