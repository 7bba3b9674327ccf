"""`pod`: the command of a lane's container. It is a verb so that an image needs only our PATH."""

import os
from argparse import Namespace

from fleetrules_shim.adapters.kubernetes.pod import run


def pod(_: Namespace) -> int:
    # Not a return: a pump that is still blocked on a pipe would hold up the interpreter's shutdown.
    os._exit(run())
