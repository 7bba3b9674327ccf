"""`python -m fleetrules_shim.lanes.supervisor STATE ATTEMPT`. Released wakes start this name."""

import os
import sys
from pathlib import Path

from fleetrules_shim.adapters.supervisor.main import supervise

if __name__ == "__main__":
    # Not sys.exit: a pump that is still blocked on a pipe would hold up the interpreter's shutdown.
    os._exit(supervise(Path(sys.argv[1]), sys.argv[2]))
