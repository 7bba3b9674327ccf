"""A whole wake, as a machine that does no I/O: it makes requests, and is told their answers.

    machine = StateMachine(wake())
    while request := machine.next_request():
        machine.tell(answer_somehow(request))

The shim answers from the real world, the simulation from memory, and a rehearsal from a snapshot.
The planner is imported after the board's read, so that a shim can load it while GitHub answers.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from fleetrules.wake import requests
from fleetrules.wake.observe import look, read_lanes
from fleetrules.wake.requests import StateMachine, Steps

if TYPE_CHECKING:
    from fleetrules.snapshot import Snapshot
    from fleetrules.wake.cycle import Recording

__all__ = ["StateMachine", "Steps", "dry_run", "gather", "read_lanes", "requests", "wake"]


def gather(issues: Iterable[int] = ()) -> "Steps[Snapshot]":
    """`issues` are read besides the ready ones and those that this machine has worked on."""
    lanes, board = yield from look(issues)
    from fleetrules.wake import read

    return (yield from read.complete(lanes, board))


def wake(*, post_status: bool = True) -> "Steps[Recording]":
    snapshot = yield from gather()
    from fleetrules.wake import cycle

    return (yield from cycle.act(snapshot, post_status=post_status))


def dry_run() -> Steps[None]:
    snapshot = yield from gather()
    from fleetrules.wake import cycle

    yield from cycle.announce(snapshot)
