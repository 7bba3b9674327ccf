"""`pod`: what a lane's container runs. As a verb, it needs only `fleetrules` on PATH."""

import os
from argparse import ArgumentParser, Namespace

from fleetrules.kubernetes.messages import GUARD_FLAG
from fleetrules_shim.lane.pod.main import run


def pod_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(GUARD_FLAG, action="store_true", help="the order needs the guard")


def pod(_: Namespace) -> int:
    # Exit at once: a thread that still reads the agent's pipe would hold up a normal shutdown.
    os._exit(run())
