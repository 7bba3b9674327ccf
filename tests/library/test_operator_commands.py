"""The edges of `stop`, `release`, `resolve`, `doctor` and `report`, and of trying an idea."""

from dataclasses import replace

import pytest

from fleetrules import Lane, checkup, commands, diff, reports
from fleetrules.model.lanes import Marker
from fleetrules.model.rules import Assignment
from tests.library.situations import DEAD, INTENDED, RUNNING, SITUATIONS, struck
from tests.library.test_commands import findings, kinds, release
from tests.support.build import (
    ME,
    NOW,
    ago,
    alive,
    attempt,
    board_issue,
    claim,
    claimed,
    ended,
    issue,
    past_failure,
    pull,
    ready,
    rules,
    scene,
    script_row,
    turn,
)

WON, LEFT = attempt(7, "claimed"), f"taking: {ME}"
DELIVERED = replace(DEAD, ending="delivered", pull_request=90)


@pytest.mark.parametrize(
    ("things", "stopped"),
    [
        ([RUNNING, alive(RUNNING), DEAD], [RUNNING]),
        ([RUNNING, alive(RUNNING), INTENDED], [RUNNING]),
        ([RUNNING, alive(RUNNING), INTENDED, Lane(INTENDED.key)], [RUNNING]),
        ([WON, alive(WON)], [WON]),
        ([DEAD, alive(DEAD)], [DEAD]),
        ([DEAD, ended(DEAD, receipt=False)], []),
    ],
)
def test_stop_ends_the_latest_lane_that_started_if_it_may_be_running(things, stopped):
    assert [a.attempt for a in commands.stop_lane(scene(*things).lanes, 7).unwrap()] == stopped


@pytest.mark.parametrize(
    "things",
    [
        [ready(7), INTENDED],
        [ready(7, claim(WON)), WON],
        [claimed(RUNNING), RUNNING, ended(RUNNING)],
    ],
)
def test_release_ends_an_attempt_whose_lane_never_started_or_is_over(things):
    last = release(scene(*things)).unwrap()[-1].attempt
    assert (last.stage, last.cleared) == ("ended", True)


def test_a_second_release_does_nothing():
    assert kinds(release(scene(ready(7, struck(DEAD)), replace(DEAD, cleared=True)))) == []


def test_resolve_lifts_a_stop_only_once_the_board_has_been_told():
    alarms = [f"alarm {number}" for number in range(10, 50)]
    seen = scene(
        board_issue(*(f"needs-operator: {text}" for text in alarms)),
        markers=(Marker("stop", alarms[0]), Marker("stop", alarms[-1])),
    )
    actions = commands.resolve_alarms(seen.rules, seen.board, seen.lanes, None).unwrap()
    [mark] = [action for action in actions if action.type == "mark"]
    assert (mark.marker.text, mark.present, mark.needs) == (alarms[0], False, (actions[0].id,))


def outranked(*given, operator=("max-lanes = 2",)):
    assignments = tuple(Assignment("max-lanes", value, tier, tier) for value, tier in given)
    return scene(rules=replace(rules(*operator), assignments=assignments))


@pytest.mark.parametrize(
    ("seen", "remedies"),
    [
        (scene(rules=rules(manager=["max-lanes = 9"])), ["mend docs/fleet/rules.md:11 (R90)"]),
        (outranked(("1", "config")), ["remove max-lanes from config"]),
        (outranked(("1", "ledger")), []),
        (outranked(("1", "variable"), ("3", "config"), operator=()), []),
        (
            scene(rules=rules("max-lanes = 0"), missing_program="edda"),
            ["install it, or set dispatch-command"],
        ),
        (scene(board_issue("needs-operator: disk full")), ["fleetrules resolve"]),
        (
            scene(
                ready(9, LEFT),
                ready(8, LEFT),
                ready(7, LEFT),
                ready(6, LEFT, state="closed"),
                pull(90, "gh7"),
            ),
            ["fleetrules release 8", "fleetrules release 9"],
        ),
        (scene(claimed(DEAD, LEFT), DEAD), ["fleetrules release 7"]),
        (scene(claimed(DELIVERED), DELIVERED), ["fleetrules release 7"]),
        (scene(ready(7, struck(DELIVERED)), DELIVERED), []),
        (scene(claimed(RUNNING), RUNNING, alive(RUNNING)), []),
        (scene(issue(7), foreign_folders=(7,)), []),
        (scene(ready(7), foreign_folders=(7,), board={"classic": True}), []),
    ],
)
def test_what_the_doctor_only_warns_of(seen, remedies):
    assert findings(seen) == [("warn", remedy) for remedy in remedies]


@pytest.mark.parametrize(
    ("seen", "fine", "failing"),
    [
        (scene(), ["rules", "github", "board"], []),
        (scene(board={"github_time": NOW}), ["rules", "github", "board", "clock"], []),
        (scene(board={"github_time": ago(60)}), ["rules", "github", "board"], ["machine"]),
        (SITUATIONS["mistyped_setting"](), ["github", "board"], ["rules"]),
    ],
)
def test_the_doctor_calls_fine_only_what_it_has_found_so(seen, fine, failing):
    found = list(checkup.examine(seen.rules, seen.board, seen.lanes, seen.budget))
    assert [[f.topic for f in found if f.level == level] for level in ("ok", "fail")] == [
        fine,
        failing,
    ]


@pytest.mark.parametrize(
    ("things", "row"),
    [
        ([WON, alive(WON)], ("running", ago(20), None)),
        ([replace(WON, turn=turn(None, 1))], ("crash", ago(2), ago(2))),
        ([script_row(7), ended(script_row(7))], ("stopped", ago(20), None)),
        ([RUNNING, ended(RUNNING, receipt=False)], ("stopped", ago(20), None)),
        ([replace(DEAD, turn=None)], ("stopped", ago(60), ago(59))),
    ],
)
def test_a_lane_is_reported_from_whatever_is_known_of_it(things, row):
    [found] = reports.report(scene(*things).lanes).attempts
    assert (found.outcome, found.started_at, found.ended_at) == row


def test_the_report_is_in_the_order_of_the_starts():
    report = reports.report(scene(past_failure(1, 10), past_failure(2, 30)).lanes)
    assert [row.issue for row in report.attempts] == [2, 1]


def test_an_action_or_a_verdict_alone_is_a_difference():
    idle, alarmed = scene().plan(), SITUATIONS["board_issue_nearly_full"]().plan()
    assert (bool(diff(idle, alarmed)), bool(diff(alarmed, idle))) == (True, True)
    difference = diff(idle, scene(issue(8), issue(1)).plan())
    assert difference
    assert [(change.issue, change.before) for change in difference.verdicts] == [
        (1, None),
        (8, None),
    ]


def test_trying_a_release_touches_only_that_issues_claims_and_attempts():
    seen = scene(claimed(DEAD, "blocked: needs a key"), DEAD, past_failure(8, 5))
    tried = seen.with_claim_released(7)
    assert [of.cleared for of in tried.lanes.attempts] == [True, False]
    assert tried.board.issues[0].comments[1] == seen.board.issues[0].comments[1]


def test_another_machine_has_none_of_our_attempts():
    assert (
        scene(ready(7), past_failure(7, 5)).as_machine("docs").plan().verdict(7).reason
        == "dispatch"
    )
