"""`pod`: what a lane's container runs. As a verb, it needs only `fleetrules` on PATH."""

import os
from argparse import Namespace

from fleetrules_shim.lane.pod.main import run


def pod(_: Namespace) -> int:
    # Exit at once: a thread that still reads the agent's pipe would hold up a normal shutdown.
    os._exit(run())
