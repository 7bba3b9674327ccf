"""A steady wake with many Jobs on a real API server: .ci/k8s benchmark [--jobs N] [--runs N].

Each Job has a pod that no node takes, so that both listings are as long as they can be.
"""

import argparse
import json
import statistics
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime

from fleetrules.formats import protocol
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.checkout import config
from tests.benchmarks.run import remembering_with_latency
from tests.cluster.shapes import dispatch
from tests.cluster.team import Team
from tests.support.fleet import wait_until
from tests.support.github import points

# Runs a wake. Prints its seconds, the CPU seconds of all its processes, and the largest one's MB.
MEASURE = (
    "import resource, subprocess, time; began = time.perf_counter();"
    "subprocess.run(['sh', 'scripts/fleet/manager-tick.sh'], capture_output=True, check=True);"
    "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"
)
BRIEF = "A line of a brief, of which ours has about as many as this one.\n" * 25


def lay_lanes(team, count):
    """As wakes would have, without their second between two writes to GitHub."""
    machine = Machine(config.open_config(team.checkout, team.environ), writes=True)
    now = datetime.now(UTC).replace(microsecond=0)
    for issue in range(1000, 1000 + count):
        planned = dispatch(issue, brief=BRIEF)
        attempt = replace(planned.attempt, claimed_at=now, identity="desk/manager")
        team.github.ready(issue, labels=["fleet:claimed"])
        team.github.comment(issue, protocol.claim(attempt))
        machine.cluster.launch(replace(planned, attempt=attempt), now).unwrap()
        machine.store.save(attempt.moved("running", started_at=now)).unwrap()


def count_requests(team):
    """From now on, each call of kubectl is a line in the file that this returns."""
    real, calls = (team.fleet.bin / "kubectl").resolve(), team.home / "calls"
    team.fleet.program("kubectl", f'echo "$*" >>{calls}; exec {real} "$@"')
    return calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--runs", type=int, default=9)
    options, team = parser.parse_args(), Team()
    try:
        team.environ |= {"EDDA_MANAGER_STATE": str(team.home / "state")}
        team.environ |= {"EDDA_MANAGER_MAX_LANES": str(options.jobs)}
        team.pod["nodeSelector"] = {"size": "enormous"}
        team.save_template()
        team.tick()
        lay_lanes(team, options.jobs)
        pods = ("get", "pods", "--output=name")

        def all_there():
            time.sleep(2)
            return len(team.kubectl(*pods).split()) == options.jobs

        wait_until(all_there, seconds=240)
        for _ in range(2):
            team.tick()
        team.fleet.server.intercept = remembering_with_latency()
        assert f"in-progress {options.jobs} " in team.tick()

        calls, samples = count_requests(team), []
        for _ in range(options.runs):
            team.fleet.server.requests.clear()
            samples.append([*map(float, team.run(f'{sys.executable} -c "{MEASURE}"').split())])
        assert all_there(), "this took so long that Jobs were withdrawn for want of a node"
        asked = len(calls.read_text().splitlines()) / options.runs
        took, cpu, peak = map(statistics.median, zip(*samples, strict=True))
        print(
            f"wake with {options.jobs} Jobs: {took:.2f} s, {cpu:.2f} s of CPU, peak {peak:.0f} MB;"
            f" {asked:g} requests to the cluster, {len(team.fleet.server.requests)} to GitHub,"
            f" {sum(map(price, team.fleet.server.requests))} points"
        )
    finally:
        team.close()


def price(request):
    return 0 if request.writes else points(json.loads(request.text)["query"])


if __name__ == "__main__":
    main()
