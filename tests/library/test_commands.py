"""What `stop`, `release`, `resolve`, `doctor` and `report` decide."""

from dataclasses import replace
from decimal import Decimal

import pytest

from fleetrules import checkup, commands, reports
from fleetrules.model.lanes import Marker
from fleetrules.model.rules import Assignment
from tests.library.situations import DEAD, RUNNING, SITUATIONS
from tests.support.build import (
    ME,
    STRANGER,
    ago,
    alive,
    attempt,
    board_issue,
    claimed,
    ended,
    past_failure,
    ready,
    rules,
    said,
    scene,
    script_row,
    turn,
)


def kinds(result):
    return [action.type for action in result.unwrap()]


def release(seen):
    return commands.release_issue(seen.rules, seen.board, seen.lanes, 7)


def test_release_strikes_the_claim_and_clears_the_attempts():
    actions = release(scene(claimed(DEAD), DEAD, past_failure(7, 90))).unwrap()
    assert [a.type for a in actions] == ["record", "record", "release", "label", "record"]
    assert all(a.attempt.cleared for a in actions if a.type == "record")


def test_release_works_on_a_claim_that_the_script_left_without_a_lane():
    left = ready(
        7,
        f"taking: {ME} at 2026-09-01T00:00:00Z",
        "taking: docs/worker-1",
        labels=["fleet:claimed"],
    )
    [action] = release(scene(left)).unwrap()
    assert action.comment_id == 7001


@pytest.mark.parametrize(
    ("seen", "why"),
    [
        (scene(claimed(RUNNING), RUNNING, alive(RUNNING)), "fleetrules stop 7"),
        (scene(ready(7), script_row(7)), "fleetrules stop 7"),
        (scene(ready(7), attempt(7, "claimed"), ended(RUNNING)), "let one wake run"),
        (scene(DEAD), "was not read"),
        (scene(ready(7, "taking: docs/worker-1")), "no claim"),
        (scene(ready(7, said(f"taking: {ME}", **STRANGER))), "no claim"),
    ],
)
def test_release_refuses_what_may_run_or_is_not_ours(seen, why):
    assert why in release(seen).failure()


def test_release_takes_off_a_label_that_a_person_left_when_striking_the_claim():
    assert kinds(release(scene(ready(7, labels=["fleet:claimed"]), DEAD))) == ["record", "label"]


def test_stop():
    row = script_row(7)
    assert kinds(commands.stop_lane(scene(RUNNING, alive(RUNNING)).lanes, 7)) == ["end_lane"]
    assert kinds(commands.stop_lane(scene(row, ended(row, receipt=False)).lanes, 7)) == ["end_lane"]
    assert kinds(commands.stop_lane(scene(RUNNING, ended(RUNNING)).lanes, 7)) == []
    assert kinds(commands.stop_lane(scene(DEAD).lanes, 7)) == []
    assert "no lane for #8" in commands.stop_lane(scene(RUNNING).lanes, 8).failure()


def test_resolve():
    seen = scene(
        board_issue("needs-operator: a", "needs-operator: b"),
        markers=(Marker("stop", "b"), Marker("stop", "c")),
    )

    def resolve(text):
        return commands.resolve_alarms(seen.rules, seen.board, seen.lanes, text)

    assert kinds(resolve(None)) == ["post", "post", "mark", "mark"]
    assert [a.subject for a in resolve("needs-operator: a").unwrap()] == ["resolved: a"]
    assert kinds(resolve("c")) == ["mark"]
    assert resolve("d").failure().endswith("open: a; b; c")


def findings(seen):
    found = checkup.examine(seen.rules, seen.board, seen.lanes, seen.budget)
    return [(finding.level, finding.remedy) for finding in found if finding.level != "ok"]


def test_the_doctor_finds_what_the_script_left_behind():
    row, variable = (
        script_row(8),
        Assignment("daily-budget", "9", "variable", "EDDA_MANAGER_DAILY_BUDGET"),
    )
    seen = scene(
        ready(7, f"taking: {ME}"),
        claimed(row),
        row,
        rules=replace(rules(), assignments=(variable,)),
    )
    remedies = ["unset EDDA_MANAGER_DAILY_BUDGET", "fleetrules release 7", "fleetrules stop 8"]
    assert findings(seen) == [("warn", remedy) for remedy in remedies]


@pytest.mark.parametrize(
    "name",
    [
        "idle",
        "lanes_are_full",
        "mistyped_setting",
        "clock_is_wrong",
        "login_refused",
        "agent_program_is_missing",
        "lane_folder_is_not_ours",
        "precedence_is_cited",
    ],
)
def test_the_doctor_fails_exactly_when_a_wake_would(name):
    seen = SITUATIONS[name]()
    assert any(level == "fail" for level, _ in findings(seen)) == bool(seen.plan().failures)


def test_the_report():
    delivered = replace(past_failure(1, 50), turn=turn("0.07"), ending="merged", pull_request=90)
    unjudged, stopped = attempt(3, minutes_ago=30), attempt(4, minutes_ago=25)
    things = (past_failure(2, 40), unjudged, ended(unjudged, turn("0.01")), stopped, ended(stopped))
    lanes = scene(*things, RUNNING, alive(RUNNING), script_row(8, 10), attempt(9, "intended")).lanes
    report = reports.report(lanes, [delivered])
    assert [(row.issue, row.outcome, str(row.charged)) for row in report.attempts] == [
        (1, "done", "0.07"),
        (2, "crash", "0.2"),
        (3, "done", "0.01"),
        (4, "stopped", "0.2"),
        (7, "running", "0.2"),
        (8, "no_receipt", "0"),
    ]
    assert report.totals == reports.Totals(6, 1, 4, Decimal("0.08"), Decimal("0.68"))
    assert [row.issue for row in reports.report(lanes, since=ago(20)).attempts] == [7, 8]
    assert [row.issue for row in reports.current(lanes)] == [3, 4, 7, 8]
