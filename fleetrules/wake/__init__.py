"""A whole wake, as a machine that does no I/O: it makes requests, and is told their answers.

    machine = StateMachine(wake())
    while request := machine.next_request():
        machine.tell(answer_somehow(request))

The shim answers from the real world, the simulation from memory, and a rehearsal from a snapshot.
"""

from fleetrules.wake import requests
from fleetrules.wake.acting import carry_out
from fleetrules.wake.cycle import Recording, dry_run, wake
from fleetrules.wake.machine import StateMachine, Steps
from fleetrules.wake.reading import gather, read_lanes

__all__ = [
    "Recording",
    "StateMachine",
    "Steps",
    "carry_out",
    "dry_run",
    "gather",
    "read_lanes",
    "requests",
    "wake",
]
