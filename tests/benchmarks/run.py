"""The benchmarks: python -m tests.benchmarks.run [--runs N]. They need gh, and Linux or macOS."""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

from fleetrules import Attempt, Comment, Issue, PullRequest, to_json
from fleetrules_shim.adapters.state.store import FolderStore
from tests.support import build, busy_board
from tests.support.fleet import Fleet, Manager, finish
from tests.support.github import points

LATENCY = 0.25
# Runs a command, and prints the peak memory of the largest process under it, gh included.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True);"
    "peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss;"
    "print(peak / (2**20 if sys.platform == 'darwin' else 2**10))"
)
TIMED = "import time; t = time.perf_counter(); {}; print(time.perf_counter() - t)"
# The last is not ours. It tells how fast the machine is just now.
IMPORTS = (
    "import fleetrules",
    "import returns.result, cattrs, platformdirs",
)


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def cpu_seconds(work):
    """Of the processes that it starts, gh included."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    work()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def lay_history(manager, count):
    """Merged attempts of the last year, with their rows in the script's tables."""
    store, now = FolderStore(manager.state), datetime.now(UTC).replace(microsecond=0)
    store.history_folder.mkdir(parents=True)
    past = []
    for index in range(count):
        at = now - timedelta(days=3, minutes=50 * index)
        times = dict.fromkeys(("started_at", "ended_at", "reaped_at"), at)
        past.append(Attempt(100_000 + index, at, "ended", token="t", worktree="gone", **times))
        (store.history_folder / f"{past[-1].key}.json").write_text(to_json(past[-1]))
    store.mirror(past)


def wake(scale, history, runs):
    fleet = Fleet()
    try:
        manager = Manager(fleet)
        busy_board.lay(fleet.github, scale)
        lay_history(manager, history)
        fleet.turn(hold=True)
        for _ in range(2):  # settle the collisions, and fill the cache
            checked(manager.tick())
        for number in range(900, 904):
            fleet.github.ready(number)
        fleet.server.intercept = with_latency
        starting = seconds(lambda: checked(manager.tick()))
        assert len(fleet.dispatches()) == 4
        for number in range(900, 904):
            fleet.github.pull(50_000 + number, f"fleet/gh{number}", checks="PENDING")
        checked(manager.tick())
        fleet.server.intercept = remembering_with_latency()
        manager.tick()
        bare = ("gh", "api", "graphql", "-f", "query={viewer{login}}")
        wakes, floors = [], []
        for _ in range(runs):
            floors.append(seconds(lambda: [finish(manager.start(*bare)) for _ in range(2)]))
            fleet.server.requests.clear()
            wakes.append(seconds(lambda: checked(manager.tick())))
        requests = list(fleet.server.requests)
        cpu = statistics.median(cpu_seconds(manager.tick) for _ in range(runs))
        price = sum(points(json.loads(r.text)["query"]) for r in requests if not r.writes)
        peak = finish(
            manager.start(sys.executable, "-c", PEAK, "sh", "scripts/fleet/manager-tick.sh")
        )
        recording = max((manager.state / "wakes").iterdir()).stat().st_size
        (manager.checkout / "FLEET_PAUSE").touch()
        paused = statistics.median(seconds(manager.tick) for _ in range(runs))
    finally:
        fleet.close()
    took, floor = statistics.median(wakes), statistics.median(floors)
    print(
        f"scale {scale}, {history} past attempts: starting four lanes {starting:.1f} s;"
        f" steady {took:.2f} s, {took / floor:.2f} x the floor of {floor:.2f} s,"
        f" {cpu:.2f} s of CPU;"
        f" {len(requests)} requests, {price} points, peak {float(peak.out):.0f} MB,"
        f" recording {recording / 1000:.1f} kB, paused {paused * 1000:.0f} ms"
    )


def checked(ran):
    assert ran.code == 0, ran


def with_latency(request, answer):
    time.sleep(LATENCY)
    return answer()


def remembering_with_latency():
    """A repeated read is answered from memory, so that the stand-in's own time is not measured."""
    replies = {}

    def intercept(request, answer):
        time.sleep(LATENCY)
        if request.writes:
            return answer()
        if request.text not in replies:
            status, body = answer()
            replies[request.text] = status, json.dumps(body)
        return replies[request.text]

    return intercept


def large_snapshot(scale):
    """For each unit: 1,000 ready issues, a third of them claimed; 10,000 comments; 500 PRs."""
    prose = "Progress: a line of discussion, as people write them.\n" * 5
    things = []
    for number in range(1000, 1000 + 1000 * scale):
        last = "taking: docs/worker-1 at 2026-09-05T00:00:00Z" if number % 3 == 0 else prose
        bodies = enumerate([prose] * 9 + [last], number * 10)
        comments = tuple(Comment(id, body, "someone", "MEMBER") for id, body in bodies)
        things.append(Issue(number, f"Work {number}", ("fleet:ready", f"P{number % 4}"), comments))
    for index in range(500 * scale):
        things.append(PullRequest(100_000 + index, f"feat/gh{1000 + 2 * index}-x", "A change"))
    return build.scene(*things)


def planner(runs):
    small, large = large_snapshot(1), large_snapshot(10)
    pairs = [(seconds(small.plan), seconds(large.plan)) for _ in range(3 * runs)]
    one, ten = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(
        f"plan(): {one * 1000:.1f} ms; ten times the input {ten * 1000:.0f} ms, {ten / one:.1f} x"
    )


def importing(runs):
    times = {statement: [] for statement in IMPORTS}
    for statement in IMPORTS * 3 * runs:
        command = [sys.executable, "-c", TIMED.format(statement)]
        times[statement].append(float(subprocess.check_output(command)))
    for statement, samples in times.items():
        print(f"{statement}: {statistics.median(samples) * 1000:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    runs = parser.parse_args().runs
    importing(runs)
    planner(runs)
    for scale, history in ((1, 0), (1, 10_000), (10, 0)):
        wake(scale, history, runs)


if __name__ == "__main__":
    main()
