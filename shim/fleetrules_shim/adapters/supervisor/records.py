"""What passes between a wake and a lane's supervisor: a job one way, a record the other.

Both are named after the attempt. The supervisor takes the lane's lock, and starts the agent only
if the job is there and the record is not. So an attempt starts once at most, and a wake that holds
the lock can withdraw a job for good.
"""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from returns.result import Result, Success

from fleetrules.model.trouble import Unknown
from fleetrules.model.turn import Oversight, Progress, Turn
from fleetrules_shim.adapters.system import files

# Every process of a lane inherits this variable, so we find them even once they are orphans.
MARK = "FLEETRULES_ATTEMPT"
# The supervisor's exit code when it starts nothing, because another attempt lives in the worktree.
OCCUPIED = 3


@dataclass(frozen=True)
class Job:
    lane: str
    command: tuple[str, ...]
    cwd: str
    stdin: str | None
    worktree: str
    receipts: str
    budget: Decimal
    timeout: int
    git_timeout: int
    started_at: datetime
    branch: str = ""
    oversight: Oversight = Oversight()  # noqa: RUF009  (it is frozen)


@dataclass(frozen=True)
class Supervision:
    """`processes` are the supervisor, then the agent. `log_size` includes our EXIT line."""

    started_at: datetime
    processes: tuple[tuple[int, int], ...]
    turn: Turn | None = None
    log_size: int = 0
    progress: Progress | None = None


class LaneFiles:
    def __init__(self, state: Path, key: str) -> None:
        self.folder = state / "lanes"
        self.job = self.folder / f"{key}.job.json"
        self.record = self.folder / f"{key}.json"
        self.lock = self.folder / f"{key.partition('-')[0]}.lock"  # the issue's, not the attempt's
        self.mark = str(self.folder / key)

    def read_record(self) -> Result[Supervision | None, Unknown]:
        return files.read_json(Supervision, self.record) if self.record.exists() else Success(None)
