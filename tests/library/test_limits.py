"""When the supervisor ends a turn."""

import pytest

from fleetrules.agents.limits import Stopwatch, kill_after, limit_passed
from fleetrules.model.attempt import Oversight


def test_the_agent_first_gets_to_time_out_by_itself():
    assert [kill_after(timeout) for timeout in (1, 100, 1800)] == [3, 105, 1830]


@pytest.mark.parametrize(
    ("reader", "stall_timeout", "seconds", "silence", "over_budget", "limit"),
    [
        ("pi", 60, 104, 59, False, None),
        ("pi", 60, 105, 0, False, "timeout"),
        ("pi", 60, 70, 60, False, "stall"),
        ("pi", 0, 70, 70, False, None),
        ("pi", 60, 105, 60, True, "budget"),
        ("edda", 60, 70, 70, False, None),
        ("edda", 60, 70, 70, True, "budget"),
        ("command", 60, 105, 105, False, "timeout"),
    ],
)
def test_which_limit_ends_a_turn(reader, stall_timeout, seconds, silence, over_budget, limit):
    oversight = Oversight(reader, stall_timeout=stall_timeout)
    seen = {"seconds": seconds, "silence": silence, "over_budget": over_budget}
    assert limit_passed(oversight, 100, **seen) == limit


@pytest.mark.parametrize(
    ("reader", "seconds", "silence", "since_report", "limit"),
    [
        ("pi", 50, 29, 29, None),
        ("pi", 50, 0, 30, "linger"),
        ("pi", 70, 60, 1, "linger"),
        ("pi", 105, 0, 1, "linger"),
        ("command", 50, 40, 40, None),
    ],
)
def test_after_its_final_report_a_preset_only_lingers(
    reader, seconds, silence, since_report, limit
):
    seen = {"seconds": seconds, "silence": silence, "since_report": since_report}
    assert (
        limit_passed(Oversight(reader, stall_timeout=60), 100, over_budget=False, **seen) == limit
    )


def test_a_preset_that_is_past_its_budget_gets_only_time_to_leave():
    seen = {"seconds": 50, "silence": 0, "over_budget": True}
    limits = [limit_passed(Oversight("pi"), 100, since_report=s, **seen) for s in (None, 1, 2)]
    assert limits == ["budget", None, "linger"]


@pytest.mark.parametrize(("spends_on", "longest"), [(False, 2), (True, 0.5)])
def test_a_command_past_its_budget_is_stopped_unless_it_leaves(spends_on, longest):
    seen = {"seconds": 50, "silence": 0, "over_budget": True, "spends_on": spends_on}
    waits = (longest - 0.1, longest)
    limits = [limit_passed(Oversight("command"), 100, since_report=s, **seen) for s in waits]
    assert limits == [None, "budget"]


def test_a_night_asleep_counts_for_a_few_seconds():
    watch = Stopwatch(1000)
    assert [watch.advance(reading) for reading in (1001, 1003, 30_000, 30_001)] == [1, 3, 8, 9]
