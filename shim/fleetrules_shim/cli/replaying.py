"""`replay`: one recorded wake planned again, or all of them since a time."""

import os
from argparse import Namespace
from pathlib import Path

from fleetrules import Action, ChangedWake
from fleetrules.operator.backtest import backtest, compare
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.state import recordings
from fleetrules_shim.cli import what_if
from fleetrules_shim.cli.opening import open_config
from fleetrules_shim.cli.printing import print_json
from fleetrules_shim.cli.verbs import since
from fleetrules_shim.cli.views import backtests, differences


def one(options: Namespace) -> int:
    change, path = what_if.from_flags(options), Path(options.wake)
    if options.wake == "last" or not os.path.isfile(path):
        path = recordings.find(open_config(options).state, options.wake)
    recording = recordings.read(path)
    _, planned, difference = compare(recording, change)
    if options.json:
        extra = {"same": not difference, "difference": difference, "outcomes": recording.outcomes}
        print_json(planned, recording=str(path), **extra)
    else:
        flags = what_if.flags_given(options)
        differences.show_replay(path, recording, planned, difference, flags)
    return 0


def many(options: Namespace) -> int:
    change, local = what_if.from_flags(options), open_config(options)
    start = since(options.since, Machine(local, writes=False).clock.now())
    recorded = recordings.since(local.state, start)
    found = backtest(backtests.with_progress_bar(recorded), change)
    if options.json:
        print_json(
            since=start,
            note=backtests.CAVEAT,
            wakes=found.wakes,
            extra_spend=found.extra_spend,
            issues=found.issues,
            skipped=found.skipped,
            changed=[_outline(wake) for wake in found.changed],
        )
    else:
        backtests.show(found, start, what_if.flags_given(options))
    return 1 if found.skipped and not found.wakes else 0


def _outline(wake: ChangedWake) -> dict[str, object]:
    """Whole actions would repeat a brief thousands of times. `replay TIME --json` has them."""

    def named(actions: tuple[Action, ...]) -> list[dict[str, object]]:
        return [{"id": a.id, "type": a.type, "rule": a.rule, "issue": a.issue} for a in actions]

    return vars(wake) | {"added": named(wake.added), "removed": named(wake.removed)}
