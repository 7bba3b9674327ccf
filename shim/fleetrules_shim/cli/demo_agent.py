"""The demo's stand-in agent: it commits one file, pushes it, and reports a cost.

Its arguments are its issue, and then the issues for which it must not push.
"""

import json
import subprocess
import sys
from pathlib import Path


def _work(issue: str, deliver: bool) -> None:
    Path(f"issue-{issue}.txt").write_bytes(sys.stdin.buffer.read())
    steps = [["add", "."], ["commit", "-q", "-m", f"Work on issue {issue}"]]
    for step in [*steps, ["push", "-q", "origin", "HEAD"]] if deliver else steps:
        subprocess.run(["git", *step], check=True)
    print(json.dumps({"outcome": "done", "cost_usd": 0.15}))


if __name__ == "__main__":
    _work(sys.argv[1], deliver=sys.argv[1] not in sys.argv[2:])
