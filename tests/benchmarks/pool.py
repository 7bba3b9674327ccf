"""A steady wake in a pool of ten, beside a lone one: python -m tests.benchmarks.pool.

Each other checkout has two days of attempts that are not archived yet, and one running lane.
"""

import statistics
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from fleetrules import Quota, Tokens
from fleetrules_shim.adapters.state.store import FolderStore
from tests.benchmarks.run import checked, remembering_with_latency, seconds
from tests.support import build, busy_board
from tests.support.fleet import Fleet, Manager

RUNS, OTHERS, ATTEMPTS = 21, 9, 20


def lay_member(state):
    store, now = FolderStore(state), datetime.now(UTC).replace(microsecond=0)
    state.mkdir()
    for index in range(ATTEMPTS):
        at = now - timedelta(hours=48) * index / ATTEMPTS
        quota = (Quota("weekly", 40, now + timedelta(days=3), at),)
        turn = replace(build.turn(tokens=Tokens(9, 9, 9), quota=quota), ended_at=at)
        past = build.attempt(index + 1, "ended", agent="pi", turn=turn, ending="delivered")
        past = past if index else build.attempt(1, agent="pi")
        store.save(replace(past, claimed_at=at, started_at=at)).unwrap()


def main():
    fleet = Fleet()
    manager = Manager(fleet)
    busy_board.lay(fleet.github, 1)
    fleet.turn(hold=True)
    for number in range(900, 904):
        fleet.github.ready(number)
    for _ in range(3):
        checked(manager.tick())
    lone = f'[checkouts."{manager.checkout}"]\n'
    pooled = f"[pool]\nmax-lanes = 20\ndaily-budget = 50\n{lone}"
    for index in range(OTHERS):
        lay_member(state := fleet.root / f"state-{index}")
        pooled += f'[checkouts."{fleet.root}/other-{index}"]\nstate = "{state}"\n'
    fleet.server.intercept = remembering_with_latency()

    def timed(tables):
        (manager.home / ".config/fleetrules/config.toml").write_text(tables)
        fleet.server.requests.clear()
        return seconds(lambda: checked(manager.tick()))

    pairs = [(timed(lone), timed(pooled)) for _ in range(RUNS)]
    alone, among = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"alone {alone:.2f} s; in a pool of ten {among:.2f} s, {among / alone:.2f} times,"
        f" with {len(fleet.server.requests)} requests"
    )
    fleet.close()


if __name__ == "__main__":
    main()
