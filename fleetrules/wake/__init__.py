"""A whole wake, as a machine that does no I/O: it makes requests, and is told their answers.

    machine = StateMachine(wake())
    while request := machine.next_request():
        machine.tell(answer_somehow(request))

The shim answers from the real world, the simulation from memory, and a rehearsal from a snapshot.
The planner is imported after the board's read, so that a shim can load it while GitHub answers.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from fleetrules.wake.observe import read_lanes, read_lanes_and_board
from fleetrules.wake.requests import StateMachine, Steps

if TYPE_CHECKING:
    from fleetrules.snapshot import Recording, Snapshot

__all__ = ["StateMachine", "Steps", "dry_run", "gather", "read_lanes", "wake"]


def gather(issues: Iterable[int] = ()) -> "Steps[Snapshot]":
    """Read a snapshot of the ready issues, those that this machine has worked on, and `issues`."""
    lanes, board = yield from read_lanes_and_board(issues)
    from fleetrules.wake.read import complete_snapshot

    return (yield from complete_snapshot(lanes, board))


def wake(*, post_status: bool = True) -> "Steps[Recording]":
    snapshot = yield from gather()
    from fleetrules.wake.cycle import plan_and_act

    return (yield from plan_and_act(snapshot, post_status=post_status))


def dry_run() -> Steps[None]:
    snapshot = yield from gather()
    from fleetrules.wake.cycle import print_plan

    yield from print_plan(snapshot)
