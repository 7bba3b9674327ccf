"""The demo's stand-in agent: it commits one file, pushes it if told to, and reports a cost."""

import json
import subprocess
import sys
from pathlib import Path


def work(issue: str, deliver: bool) -> None:
    Path(f"issue-{issue}.txt").write_bytes(sys.stdin.buffer.read())
    steps = [["add", "."], ["commit", "-q", "-m", f"Work on issue {issue}"]]
    for step in [*steps, ["push", "-q", "origin", "HEAD"]] if deliver else steps:
        subprocess.run(["git", *step], check=True)
    print(json.dumps({"outcome": "done", "cost_usd": 0.15}))


if __name__ == "__main__":
    work(sys.argv[1], deliver=sys.argv[1] not in sys.argv[2:])
