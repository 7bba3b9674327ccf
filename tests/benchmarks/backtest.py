"""A week's backtest: python -m tests.benchmarks.backtest. It needs gh, and Linux or macOS."""

import sys
from dataclasses import replace
from datetime import timedelta

from fleetrules_shim.adapters.state import recordings
from tests.support import busy_board
from tests.support.fleet import Fleet, Manager, finish

WAKES = 7 * 288
# Runs a command, and prints its CPU seconds and its peak memory.
USAGE = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(used.ru_utime + used.ru_stime,"
    " used.ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10))"
)
# The last is a bad case: it adds four starts to every wake.
TRIALS = ([], ["--set", "max-lanes=3"], ["--set", "max-lanes=8", "--json"])


def record_a_week(manager):
    """One real wake of the busy board, with four lanes and a queue, recorded every five minutes."""
    github = manager.fleet.github
    busy_board.lay(github, 1)
    for number in range(900, 904):
        github.ready(number)
        manager.inherit_lane(number, ended=False)
    for number in range(910, 920):
        github.ready(number)
    for _ in range(3):
        manager.tick()
    last = recordings.read(recordings.find(manager.state, "last"))
    for path in (manager.state / "wakes").iterdir():
        path.unlink()
    for index in range(WAKES):
        time = last.board.taken_at - timedelta(minutes=5 * index)
        wake = replace(last, board=replace(last.board, taken_at=time, github_time=time))
        recordings.save(manager.state, replace(wake, planned=wake.plan()), str)


def main():
    fleet = Fleet()
    try:
        manager = Manager(fleet)
        record_a_week(manager)
        for flags in TRIALS:
            command = [sys.executable, "-m", "fleetrules_shim", "replay", "--since", "8d", *flags]
            ran = finish(manager.start(sys.executable, "-c", USAGE, *command), seconds=600)
            seconds, peak = map(float, ran.out.split())
            trial = " ".join(flags) or "an upgrade check"
            print(f"{WAKES} wakes, {trial}: {seconds:.1f} s of CPU, peak {peak:.0f} MB")
    finally:
        fleet.close()


if __name__ == "__main__":
    main()
