"""Ends a lane from outside its supervisor."""

from fleetrules.formats import receipts
from fleetrules.model.attempt import Attempt
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.supervisor import neighbours
from fleetrules_shim.adapters.supervisor.receipts import Receipts
from fleetrules_shim.adapters.supervisor.records import MARK, LaneFiles
from fleetrules_shim.adapters.system import locks, paths, processes

_LOCK_WAIT_SECONDS = 2  # Windows takes a moment to free a dead process's lock


def end_lane(local: LocalConfig, attempt: Attempt, why: str) -> None:
    """Ends only this attempt's processes. Its record stays, with what it was seen to spend."""
    lane_files = LaneFiles(local.state, attempt.key)
    record = lane_files.read_record().value_or(None)
    # The supervisor first, or it would report the agent's death as a failed turn.
    if not processes.end_all(
        lambda: [
            *neighbours.supervisors(lane_files),
            *(neighbours.recorded(lane_files, record) if record else ()),
            *processes.bearing(MARK, lane_files.mark),
        ]
    ):
        raise OSError(f"some processes of {attempt.lane} would not end")

    lane_receipts = Receipts(local.receipts, attempt.lane)
    if lane_receipts.is_terminal().value_or(False):
        return
    # Every attempt at an issue has the same receipt, and ours would pass for the other's.
    with locks.locked(lane_files.lock, _LOCK_WAIT_SECONDS) as ours:
        other = neighbours.other_attempt(lane_files, paths.native(attempt.worktree, local.environ))
        if other or not ours:
            raise OSError(
                f"{attempt.lane} is in use by {other or 'another attempt'}, "
                f"so {attempt.key} gets no receipt until that has ended"
            )
        lane_receipts.write("stopped", receipts.stopped_line(why))
