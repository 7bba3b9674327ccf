"""What the guard adds to a lane's commands: python -m tests.benchmarks.guard. It needs gh."""

import statistics
import subprocess

from fleetrules.agents.confinement.guard import Desk
from fleetrules_shim.lane import guard
from fleetrules_shim.system.git import Git
from tests.benchmarks.run import seconds
from tests.support.fleet import Fleet, Manager

RUNS = 31
COMMANDS = (
    "gh api repos/acme/app/branches/main",
    "git push -q origin HEAD:refs/heads/fleet/gh7",
    "git stash list",
    "git status",
)


def main():
    fleet = Fleet()
    checkout = Manager(fleet).checkout
    plain = fleet.environ | {"HOME": str(fleet.root)}
    origin = guard.read_origin(Git(plain, 30), checkout)
    lane = {"repository": "acme/app", "desk": Desk("fleet/gh7"), "refusals": ""}
    guarded = guard.install(fleet.root / "guard", plain, origin, **lane)

    def timed(command, environ):
        fleet.git(checkout, "commit", "-q", "--allow-empty", "-m", "Work")
        how = {"cwd": checkout, "env": environ, "check": True, "capture_output": True}
        return seconds(lambda: subprocess.run(command.split(), **how))

    for command in COMMANDS:
        pairs = [(timed(command, plain), timed(command, guarded)) for _ in range(RUNS)]
        without, under = (1000 * statistics.median(each) for each in zip(*pairs, strict=True))
        print(f"{command}: {without:.0f} ms, and {under:.0f} ms under the guard")
    fleet.close()


if __name__ == "__main__":
    main()
