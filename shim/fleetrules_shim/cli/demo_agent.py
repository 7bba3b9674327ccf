"""The demo's stand-in agent: it commits one file, pushes it, and reports a cost.

Its arguments are its issue, and then the issues on which it does nothing.
"""

import json
import subprocess
import sys
from pathlib import Path


def _work(issue: str) -> None:
    Path(f"issue-{issue}.txt").write_bytes(sys.stdin.buffer.read())
    steps = [["add", "."], ["commit", "-q", "-m", f"Work on issue {issue}"]]
    for step in [*steps, ["push", "-q", "origin", "HEAD"]]:
        subprocess.run(["git", *step], check=True)


if __name__ == "__main__":
    if sys.argv[1] not in sys.argv[2:]:
        _work(sys.argv[1])
    print(json.dumps({"outcome": "done", "cost_usd": 0.15}))
