"""One look at a lane: its processes, its receipt, its result and its worktree, in that order."""

from dataclasses import replace
from pathlib import Path

from returns.pipeline import is_successful

from fleetrules.facts import watching
from fleetrules.formats.receipts import was_relaunched
from fleetrules.model.attempt import Attempt
from fleetrules.model.lanes import Lane, Worktree
from fleetrules.model.trouble import Unknown
from fleetrules_shim.adapters import worktrees
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.supervisor.receipts import Receipts
from fleetrules_shim.adapters.supervisor.records import MARK, LaneFiles, Supervision
from fleetrules_shim.adapters.system import paths
from fleetrules_shim.adapters.system.git import Git


def look_at(attempt: Attempt, local: LocalConfig, git: Git) -> tuple[Lane, Unknown | None]:
    """What a dead process has written is final, and a result is written before its receipt."""
    lane_files = LaneFiles(local.state, attempt.key)
    before = lane_files.read_record()
    if not is_successful(before):
        return Lane(attempt.key), before.failure()
    record = before.unwrap()
    if record is None and attempt.started_at is None:
        return Lane(attempt.key), None  # any receipt there is an earlier attempt's
    alive = _is_alive(attempt, record, lane_files) if record else None

    receipts = Receipts(local.receipts, attempt.lane)
    terminal = receipts.is_terminal()
    unknown = None if is_successful(terminal) else replace(terminal.failure(), issue=attempt.issue)
    lane = Lane(attempt.key, receipt=terminal.value_or(False), alive=alive)

    if record and (record := lane_files.read_record().value_or(record)):
        size = receipts.log_size()
        relaunched = was_relaunched(size, record.log_size, terminal=lane.receipt)
        lane = replace(
            lane,
            started_at=record.started_at,
            turn=record.turn,
            own_receipt=lane.receipt and size == record.log_size,
            alive=None if relaunched else alive,
        )
    over = lane.receipt or lane.turn or lane.alive is False
    if over and watching.needs_worktree(attempt):
        lane = replace(lane, worktree=worktree_of(attempt, local, git))
    return lane, unknown


def worktree_of(attempt: Attempt, local: LocalConfig, git: Git) -> Worktree | None:
    return worktrees.inspect(git, Path(paths.native(attempt.worktree, local.environ)))


def _is_alive(attempt: Attempt, record: Supervision, lane_files: LaneFiles) -> bool:
    from fleetrules_shim.adapters.system import (
        processes,  # psutil is slow to import; an idle wake skips it
    )

    if processes.living(record.processes):
        return True
    # A search of every process is slow, so it is kept for a supervisor that died without a word.
    lost = record.turn is None and attempt.stage != "ended"
    return lost and bool(processes.bearing(MARK, lane_files.mark))
