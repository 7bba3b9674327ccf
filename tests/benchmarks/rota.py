"""How long a freed lane stands idle under `run --all`: python -m tests.benchmarks.rota.

One of thirty checkouts has work: six turns of fifteen seconds, for its one lane.
"""

import os
import statistics
import sys
import time

from tests.benchmarks.run import LATENCY
from tests.support.fleet import Fleet, Manager, finish, wait_until

IDLE, TURNS = 29, 6


def main():
    fleet = Fleet()
    manager, times = Manager(fleet), fleet.root / "times"
    note = f"import time; print(time.time(), file=open({str(times)!r}, 'a'))"
    agent = f"{note}; time.sleep(15); {note}; print('Cost: $0.01')"
    (fleet.root / "agent.py").write_text(agent)
    tables = f'[defaults]\ndispatch-command = ["{sys.executable}", "{fleet.root}/agent.py"]\n'
    tables += 'only-labels = "none-has-it"\nmax-lanes = 1\n'
    tables += f'[checkouts."{manager.checkout}"]\nmachine = "busy"\nonly-labels = "none"\n'
    for index in range(IDLE):
        fleet.git(manager.home, "clone", "-q", "../origin", name := f"idle-{index}")
        tables += f'[checkouts."{manager.home / name}"]\nmachine = "{name}"\n'
        tables += f'state = "~/{name}-state"\n'
    (manager.home / ".config/fleetrules/config.toml").write_text(tables)
    del manager.environ["EDDA_MANAGER_MACHINE"]
    for number in range(2, 2 + TURNS):
        fleet.github.ready(number)
    fleet.server.intercept = lambda request, answer: time.sleep(LATENCY) or answer()
    times.touch()
    run = manager.start(
        "sh", "-c", f"exec {sys.executable} -m fleetrules_shim run --all >{os.devnull} 2>&1"
    )
    wait_until(lambda: len(times.read_text().split()) >= 2 * TURNS - 1, 600)
    run.terminate()
    finish(run)
    moments = list(map(float, times.read_text().split()))
    idle = [start - end for end, start in zip(moments[1::2], moments[2::2], strict=False)]
    woken = len(list(manager.home.glob("idle-*-state/last-wake.json")))
    print(f"idle for {statistics.median(idle):.1f} s, at most {max(idle):.1f}; {woken} others woke")
    fleet.close()


if __name__ == "__main__":
    main()
