"""`python -m fleetrules_shim.lane.supervisor STATE ATTEMPT`.

The supervisor does its imports, and then starts only if a byte comes on its stdin.
"""

import os
import sys
from pathlib import Path

from fleetrules_shim.lane.supervisor.main import supervise

if __name__ == "__main__":
    state, key = sys.argv[1:]
    wanted = os.read(0, 1)
    # Not sys.exit: a thread still blocked on a pipe would hold up the interpreter's shutdown.
    os._exit(supervise(Path(state), key) if wanted else 1)
