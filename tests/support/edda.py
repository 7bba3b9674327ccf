"""A stand-in for `edda`. It does what `turn.json` in $FLEET_ROOT says, and logs each dispatch."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

root = Path(os.environ["FLEET_ROOT"])

if sys.argv[1] == "--version":
    print("edda 0.0.0")
    sys.exit()

if sys.argv[1] == "ask":
    if not (root / "ledger.json").exists():
        sys.exit("Error: not an edda workspace")
    print((root / "ledger.json").read_text())
    sys.exit()

flags = dict(zip(sys.argv[2::2], sys.argv[3::2], strict=False))
turn = {"cost": 0.05, "exit": 0} | json.loads((root / "turn.json").read_text())
with (root / "dispatches").open("a") as log:
    print(json.dumps({"pid": os.getpid(), **flags}), file=log)
if turn.get("commit"):
    subprocess.run(
        ["git", "-C", flags["--cwd"], "commit", "-q", "--allow-empty", "-m", "wip"], check=True
    )
while turn.get("hold") and root.exists() and not (root / "finish").exists():
    time.sleep(0.05)
print(
    json.dumps(
        {
            "outcome": "crash" if turn["exit"] else "done",
            "cost_usd": turn["cost"],
            "error": turn.get("error"),
        }
    )
)
sys.exit(turn["exit"])
