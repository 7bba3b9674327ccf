import pickle
import subprocess
import sys
from pathlib import Path

from tests.library.situations import SITUATIONS

ROOT = Path(__file__).parents[2]
# In a fresh interpreter, so that an import hidden inside a function shows as an opened file.
PLAN_UNDER_AUDIT = """
import pickle, sys, time
import fleetrules
snapshots = pickle.load(sys.stdin.buffer)
events = []
outside = ("open", "import", "os.", "subprocess.", "socket.", "shutil.", "tempfile.", "ctypes.")
sys.addaudithook(lambda event, args: event.startswith(outside) and events.append((event, args[:1])))
plans = [snapshot.plan() for snapshot in snapshots]
seen = list(events)
open(fleetrules.__file__).close()
print(len(plans), seen, "hook works" if len(events) > len(seen) else "hook is deaf")
"""


def python(code, stdin=b""):
    done = subprocess.run([sys.executable, "-c", code], input=stdin, capture_output=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def test_planning_opens_no_file_process_or_socket():
    snapshots = pickle.dumps([situation() for situation in SITUATIONS.values()])
    assert python(PLAN_UNDER_AUDIT, snapshots) == f"{len(SITUATIONS)} [] hook works"


def test_the_library_pulls_in_nothing_of_the_shim():
    loaded = python(
        "import sys; from fleetrules import *; print(*{name.split('.')[0] for name in sys.modules})"
    )
    unwanted = {"fleetrules_shim", "psutil", "rich", "filelock", "platformdirs", "subprocess"}
    assert "fleetrules" in loaded.split()
    assert unwanted.isdisjoint(loaded.split())
