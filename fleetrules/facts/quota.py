"""What is left of each agent's subscription, by the latest readings that our lanes have seen."""

from datetime import timedelta
from typing import NamedTuple

from fleetrules.model.attempt import Quota
from fleetrules.model.lanes import Run
from fleetrules.state import State, derived

_LONGEST_WINDOW = timedelta(days=32)  # a later reset is misread


class Reading(NamedTuple):
    run: Run
    quota: Quota


@derived
def readings(state: State) -> list[Reading]:
    """The latest reading of each window of each agent, unless that window has reset since."""
    every = (
        Reading(run, quota)
        for run in state.runs_in_pool()
        for quota in run.meter.quota
        if quota.resets_at <= quota.read_at + _LONGEST_WINDOW
    )
    in_order = sorted(every, key=lambda each: (each.quota.read_at, each.quota.used_percent))
    latest = {(each.run.attempt.agent, each.quota.window): each for each in in_order}
    return [latest[key] for key in sorted(latest) if state.now < latest[key].quota.resets_at]


def past_the_reserve(state: State) -> dict[str, list[Reading]]:
    """For each agent, the readings that leave the operator less than `quota-reserve`.

    A reading from before the operator ended its pause is left out.
    """
    found: dict[str, list[Reading]] = {}
    reserve = state.settings.quota_reserve
    for run, quota in readings(state) if reserve else ():
        attempt = run.attempt
        resumed = (attempt.resumed_at, *state.resumed_in_pool(attempt.agent))
        waived = any(time and quota.read_at <= time for time in resumed)
        if 100 - quota.used_percent < reserve and not waived:
            found.setdefault(attempt.agent, []).append(Reading(run, quota))
    return found


def in_words(quota: Quota) -> str:
    return f"{quota.used_percent}% of its {quota.window} window is used"
