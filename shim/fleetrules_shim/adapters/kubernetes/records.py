"""What the state folder holds of a lane that is a Job.

Its placement is stored before the Job is created. The usual record and receipt are written when
it is over, and from then on the cluster is not asked about it.
"""

from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from returns.result import Result, Success

from fleetrules import Attempt, Unknown
from fleetrules.formats import receipts
from fleetrules.kubernetes.verdicts import Verdict
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.supervisor.receipts import CappedLog, Receipts
from fleetrules_shim.adapters.supervisor.records import LaneFiles, Supervision
from fleetrules_shim.adapters.system import files


@dataclass(frozen=True)
class Placement:
    """Until it is `created`, the Job may or may not exist.

    `refusal` is why the cluster made no pod for it, and `stopped` why we asked it to end.
    """

    context: str
    namespace: str
    container: str
    image: str
    started_at: datetime
    expires_at: datetime
    created: bool = False
    refusal: str = ""
    stopped: str = ""


class Records:
    def __init__(self, local: LocalConfig, attempt: Attempt) -> None:
        self._files = LaneFiles(local.state, attempt.key)
        self._placement = self._files.folder / f"{attempt.key}.kubernetes.json"
        self.receipts = Receipts(local.receipts, attempt.lane)

    def placement(self) -> Result[Placement | None, Unknown]:
        path = self._placement
        return files.read_json(Placement, path) if path.exists() else Success(None)

    def result(self) -> Result[Supervision | None, Unknown]:
        return self._files.read_record()

    def place(self, placement: Placement) -> None:
        self._files.folder.mkdir(parents=True, exist_ok=True)
        files.write_json(self._placement, placement)

    def close(self, started_at: datetime, verdict: Verdict, log: bytes, why: str) -> None:
        """The record last, so that after a kill all of this is done again."""
        self.receipts.reopen()
        with closing(CappedLog(self.receipts.log)) as kept:
            kept.write(log)
            kept.flush()
        if turn := verdict.turn:
            self.receipts.write(str(turn.exit_code), receipts.exit_line(turn.exit_code))
        else:
            self.receipts.write("stopped", receipts.stopped_line(why))
        record = Supervision(started_at, (), turn, self.receipts.log_size(), verdict.progress)
        self._files.folder.mkdir(parents=True, exist_ok=True)
        files.write_json(self._files.record, record)

    def unplace(self) -> None:
        self._placement.unlink(missing_ok=True)

    def forget(self) -> None:
        self.unplace()
        self._files.record.unlink(missing_ok=True)
