"""Ends a lane from outside its supervisor."""

from fleetrules.formats import receipts
from fleetrules.model.attempt import Attempt
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.supervisor.receipts import Receipts
from fleetrules_shim.adapters.supervisor.records import MARK, LaneFiles
from fleetrules_shim.adapters.system import processes


def end_lane(local: LocalConfig, attempt: Attempt, why: str) -> None:
    lane_files = LaneFiles(local.state, attempt.key)
    record = lane_files.read_record().value_or(None)
    # The supervisor first, or it would report the agent's death as a failed turn.
    if not processes.end_marked(record.processes if record else (), MARK, lane_files.mark):
        raise OSError(f"some processes of {attempt.lane} would not end")
    lane_receipts = Receipts(local.receipts, attempt.lane)
    if not lane_receipts.is_terminal().value_or(False):
        lane_receipts.write("stopped", receipts.stopped_line(why))
