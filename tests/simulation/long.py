"""The long simulation: python -m tests.simulation.long [--wakes N] [--seed N] [--shrink]"""

import argparse
import random

from hypothesis import HealthCheck, Phase, given, seed, settings

from tests.simulation import world


def run_batch(batch_seed, phases):
    wakes = []

    @seed(batch_seed)
    @settings(
        max_examples=100,
        phases=phases,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(world.settings, world.histories)
    def search(chosen, history):
        wakes.append(world.simulate(chosen, history))

    search()
    return sum(wakes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wakes", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--shrink", action="store_true", help="shorten a failure; it takes minutes")
    options = parser.parse_args()
    wakes, batch_seed = 0, options.seed
    while wakes < options.wakes:
        print(f"seed {batch_seed}: ", end="", flush=True)
        wakes += run_batch(batch_seed, [Phase.generate, *[Phase.shrink] * options.shrink])
        print(f"{wakes:,} wakes, every invariant held", flush=True)
        batch_seed += 1


if __name__ == "__main__":
    main()
