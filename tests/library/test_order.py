"""Where the order of the duties matters, some situation shows it."""

import pytest

from fleetrules import planner
from fleetrules.operator.describe import describe
from tests.library.situations import SITUATIONS

BEFORE = [
    ("lift_resolved_halts", "assign", "stop_is_lifted_when_resolved"),
    ("judge_turns", "blame_the_machine", "breaker_trips"),
    ("judge_turns", "release_failed", "turn_failed_and_changed_nothing"),
    ("judge_turns", "assign", "turn_cost_nothing"),
    ("blame_the_machine", "assign", "breaker_trips"),
    ("release_failed", "reap_lanes", "turn_failed_and_changed_nothing"),
    ("release_failed", "give_labels_back", "ready_label_follows_the_claim"),
    ("reap_lanes", "release_dead", "dead_lane_is_retried"),
    ("reap_lanes", "assign", "lane_died"),
    ("drop_void_claims", "assign", "killed_before_the_claim_landed"),
    ("give_labels_back", "assign", "ready_label_follows_the_claim"),
    ("assign", "give_up", "attempts_run_out"),
    ("update_alarms", "note_needs", "board_issue_nearly_full"),
    ("reap_lanes", "archive_finished", "lanes_end_quietly"),
]


@pytest.mark.parametrize(("first", "second", "situation"), BEFORE)
def test_the_snapshot_changes_if_the_first_duty_comes_second(monkeypatch, first, second, situation):
    in_order, names = describe(SITUATIONS[situation]()), [d.__name__ for d in planner.DUTIES]
    assert names.index(first) < names.index(second)
    duties = list(planner.DUTIES)
    duties.insert(names.index(second), duties.pop(names.index(first)))
    monkeypatch.setattr(planner, "DUTIES", duties)
    assert describe(SITUATIONS[situation]()) != in_order
