"""Reads the four inputs."""

from collections.abc import Iterable
from dataclasses import replace

from fleetrules import Snapshot
from fleetrules.facts import watching
from fleetrules_shim.ports import Ports


def gather(ports: Ports, issues: Iterable[int] = ()) -> Snapshot:
    # The receipts before the board, or a lane that opens its pull request in between looks dead.
    lanes = ports.site.observe(ports.store.load())
    board = ports.board_port.read({*watching.issues_of(lanes.attempts), *issues})
    for attempt in watching.undone_deliveries(board, lanes.attempts):
        lanes = ports.site.with_worktree(lanes, attempt)
    rules = ports.rulebook.read(offline=board.classic or board.error is not None)
    budget = ports.store.budget(watching.cost_days(lanes, board.taken_at.date()))
    return Snapshot(rules, board, lanes, budget)


def refresh(ports: Ports, snapshot: Snapshot, *, lanes_changed: bool = True) -> Snapshot:
    """The same board and rules, with the time, the lanes and the money as they are now."""
    lanes = ports.site.observe(ports.store.load()) if lanes_changed else snapshot.lanes
    now, board = ports.clock.now(), snapshot.board
    github_time = board.github_time and now - board.clock_skew
    budget = ports.store.budget(watching.cost_days(lanes, now.date()))
    return Snapshot(
        snapshot.rules, replace(board, taken_at=now, github_time=github_time), lanes, budget
    )
