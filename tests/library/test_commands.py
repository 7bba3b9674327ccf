"""What `stop`, `release`, `resolve`, `doctor` and `report` decide."""

from dataclasses import replace
from decimal import Decimal

import pytest

from fleetrules import Lane, Need, Stop, diff
from fleetrules.model.rules import Assignment
from fleetrules.operator import commands, doctor
from fleetrules.operator.report import Totals, build_report, current_lanes
from tests.library.situations import DEAD, INTENDED, RUNNING, SITUATIONS, struck
from tests.support.build import (
    ME,
    NOW,
    STRANGER,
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
    said,
    scene,
    script_row,
    turn,
)


def kinds(result):
    return [action.type for action in result.unwrap()]


def release(seen):
    return commands.release_issues(seen.rules, seen.board, seen.lanes, [7])[7]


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
    assert kinds(commands.stop_lane(scene(RUNNING, alive(RUNNING)).lanes, 7)) == [
        "end_lane",
        "record",
    ]
    assert kinds(commands.stop_lane(scene(row, ended(row, receipt=False)).lanes, 7)) == [
        "end_lane",
        "record",
    ]
    assert kinds(commands.stop_lane(scene(RUNNING, ended(RUNNING)).lanes, 7)) == []
    assert kinds(commands.stop_lane(scene(DEAD).lanes, 7)) == []
    assert "no lane for #8" in commands.stop_lane(scene(RUNNING).lanes, 8).failure()


def test_resolve():
    seen = scene(
        board_issue("needs-operator: a", "needs-operator: b"),
        markers=(Stop("b"), Stop("c")),
    )

    def resolve(text):
        return commands.resolve_alarms(seen.rules, seen.board, seen.lanes, text)

    assert kinds(resolve(None)) == ["post", "post", "mark", "mark"]
    assert [a.subject for a in resolve("needs-operator: a").unwrap()] == ["resolved: a"]
    assert kinds(resolve("c")) == ["mark"]
    assert resolve("d").failure().endswith("open: a; b; c")


def findings(seen):
    found = doctor.examine(seen.rules, seen.board, seen.lanes, seen.budget)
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
    report = build_report(lanes, [delivered])
    assert [(row.issue, row.outcome, str(row.charged)) for row in report.attempts] == [
        (1, "done", "0.07"),
        (2, "crash", "0.2"),
        (3, "done", "0.01"),
        (4, "stopped", "0.2"),
        (7, "running", "0.2"),
        (8, "no_receipt", "0"),
    ]
    assert report.totals == Totals(6, 1, 4, Decimal("0.08"), Decimal("0.68"))
    assert [row.issue for row in build_report(lanes, since=ago(20)).attempts] == [7, 8]
    assert [row.issue for row in current_lanes(lanes)] == [3, 4, 7, 8]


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
    assert [a.attempt for a in commands.stop_lane(scene(*things).lanes, 7).unwrap()[:1]] == stopped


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
        markers=(Stop(alarms[0]), Stop(alarms[-1])),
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
        (scene(board_issue("needs-operator: disk full")), ['fleetrules resolve "disk full"']),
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
    found = list(doctor.examine(seen.rules, seen.board, seen.lanes, seen.budget))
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
    [found] = build_report(scene(*things).lanes).attempts
    assert (found.outcome, found.started_at, found.ended_at) == row


def test_the_report_is_in_the_order_of_the_starts():
    report = build_report(scene(past_failure(1, 10), past_failure(2, 30)).lanes)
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


def test_each_of_several_releases_stands_alone():
    other, running = replace(DEAD, issue=8), attempt(9)
    things = claimed(DEAD), DEAD, claimed(other), other, claimed(running), running, alive(running)
    seen = scene(*things)
    found = commands.release_issues(seen.rules, seen.board, seen.lanes, [7, 9, 8, 7])
    assert "fleetrules stop 9" in found.pop(9).failure()
    for number, result in found.items():
        actions = result.unwrap()
        assert "release" in kinds(result)
        assert {action.issue for action in actions} == {number}
        assert {need for action in actions for need in action.needs} <= {a.id for a in actions}


def test_the_doctor_names_each_halt_and_notice_once():
    alarm, limited = "relogin pi on 4090", turn(None, 1, cause="limit")
    markers = (
        Stop(alarm, agent="pi", reason="401"),
        Need("alarm", alarm, alarm, remedy="told"),
        Need("blocked", "7", "#7 is blocked", issue=7, remedy="fleetrules release 7"),
        Need("blocked", "6", "#6 is blocked", issue=6, remedy="it is over"),
    )
    paused = past_failure(8, 3, agent="codex", turn=limited)
    seen = scene(
        board_issue(f"needs-operator: {alarm}"), claimed(DEAD), DEAD, paused, markers=markers
    )
    assert [remedy for _, remedy in findings(seen)] == [
        f'fleetrules resolve "{alarm}"',
        "wait, set fallback-agents, or end the pause: fleetrules resolve",
        "fleetrules release 7",
    ]
