"""One look at a lane: its processes, its receipt and its result, in that order."""

from dataclasses import replace

from returns.pipeline import is_successful

from fleetrules import Attempt, Lane
from fleetrules.wake.requests import Sighting
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.supervisor.receipts import Receipts
from fleetrules_shim.adapters.supervisor.records import MARK, LaneFiles, Supervision


def look_at(attempt: Attempt, local: LocalConfig) -> Sighting:
    """What a dead process has written is final, and a result is written before its receipt."""
    lane_files, lane = LaneFiles(local.state, attempt.key), Lane(attempt.key)
    before = lane_files.read_record()
    if not is_successful(before):
        return Sighting(lane, before.failure())
    if record := before.unwrap():
        lane = _with_processes(lane, attempt, record, lane_files)

    receipts = Receipts(local.receipts, attempt.lane)
    terminal = receipts.is_terminal()
    unknown = None if is_successful(terminal) else replace(terminal.failure(), issue=attempt.issue)
    lane = replace(lane, receipt=terminal.value_or(False))
    if record is None:
        may_run = not (attempt.inherited or lane.receipt) and receipts.log.exists()
        return Sighting(_found_by_mark(lane, attempt, lane_files) if may_run else lane, unknown)
    record = lane_files.read_record().value_or(None) or record
    lane = replace(lane, started_at=record.started_at, turn=record.turn, progress=record.progress)
    return Sighting(lane, unknown, receipts.log_size(), record.log_size)


def _with_processes(
    lane: Lane, attempt: Attempt, record: Supervision, lane_files: LaneFiles
) -> Lane:
    # psutil is slow to import, and a wake without lanes of its own needs none.
    from fleetrules_shim.adapters.supervisor import neighbours
    from fleetrules_shim.adapters.system import processes

    supervised = bool(neighbours.recorded_supervisor(lane_files, record))
    alive = supervised or bool(neighbours.recorded(lane_files, record))
    # A search of every process is slow, so it is kept for a supervisor that died without a word.
    if not alive and record.turn is None and attempt.stage != "ended":
        alive = bool(processes.bearing(MARK, lane_files.mark))
    return replace(lane, alive=alive, supervised=supervised)


def _found_by_mark(lane: Lane, attempt: Attempt, lane_files: LaneFiles) -> Lane:
    """A state from a backup has no record of it until its supervisor next writes one."""
    from fleetrules_shim.adapters.supervisor import neighbours
    from fleetrules_shim.adapters.system import processes

    if not processes.bearing(MARK, lane_files.mark):
        return lane
    supervised = bool(neighbours.supervisors(lane_files))
    return replace(lane, alive=True, supervised=supervised, started_at=attempt.claimed_at)
