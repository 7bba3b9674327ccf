"""A halt: no lane starts, on this machine or through one agent, until its cause has passed."""

from datetime import datetime
from typing import Literal, NamedTuple

# login: it waits for a person. pause: it waits for the provider.
# failing: different issues in a row have failed, so the machine is blamed.
HaltCause = Literal["login", "pause", "failing"]


class Halt(NamedTuple):
    """`agent` is None for the whole machine. From `trial_at`, if it has one, one lane may try."""

    cause: HaltCause
    agent: str | None
    reason: str = ""
    alarm: str = ""
    trial_at: datetime | None = None
    on_trial: bool = False

    def holds_at(self, now: datetime) -> bool:
        return self.trial_at is None or self.on_trial or now < self.trial_at
