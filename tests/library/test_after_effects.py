"""The decisions that follow an effect: arbitration, the last money check, and the follow-up."""

from dataclasses import replace

import pytest

from fleetrules import Dispatch, Label, Post, PostStatus, Release, midwake
from fleetrules.model.actions import Outcome
from fleetrules.model.trouble import Failed, Unknown
from fleetrules.planner import follow_up
from tests.library.situations import INTENDED, SITUATIONS, status_of
from tests.support.build import (
    NOW,
    STRANGER,
    ago,
    alive,
    attempt,
    board_issue,
    claim,
    ended,
    issue,
    posts,
    pull,
    ready,
    recorded,
    said,
    scene,
    script_row,
    started,
    turn,
)

OURS, RIVAL = claim(INTENDED), "taking: docs/manager"


@pytest.mark.parametrize(
    ("things", "stage"),
    [
        ([ready(7, OURS)], "claimed"),
        ([ready(7, OURS, RIVAL)], "claimed"),
        ([ready(7, f"~~{RIVAL}~~", OURS)], "claimed"),
        ([ready(7, RIVAL, OURS)], "releasing"),
        ([ready(7, replace(OURS, **STRANGER), OURS)], "releasing"),
        ([ready(7, claim(replace(INTENDED, token="a twin's")), OURS)], "releasing"),
        ([ready(7, OURS, state="closed")], "releasing"),
        ([issue(7, OURS)], "releasing"),
        ([ready(7, OURS, labels=["fleet:stale"])], "releasing"),
        ([ready(7, OURS), pull(90, "gh7", **STRANGER)], "releasing"),
        ([ready(7)], "intended"),
        ([ready(7, replace(OURS, **STRANGER))], "intended"),
        ([], "intended"),
    ],
)
def test_arbitration(things, stage):
    seen = scene(*things)
    ruling = midwake.arbitrate(seen.rules, seen.board, seen.lanes, INTENDED)
    assert (ruling.attempt.stage, ruling.go, ruling.note is None) == (
        stage,
        *[stage == "claimed"] * 2,
    )
    assert (ruling.attempt.claim_id is not None) == ruling.go


WON, EARLIER = attempt(7, "claimed"), attempt(6)


@pytest.mark.parametrize(
    ("seen", "go", "stage"),
    [
        (scene(WON, spent=["4.80"]), True, "claimed"),
        (scene(WON, spent=["4.81"]), False, "releasing"),
        (scene(WON, EARLIER, ended(EARLIER, turn("4.90"))), False, "releasing"),
        (scene(WON, unknowns=(Unknown("state", "torn"),)), False, "releasing"),
        (scene(WON, alive(WON)), False, "claimed"),
    ],
)
def test_the_money_is_checked_again_just_before_a_start(seen, go, stage):
    ruling = midwake.check_money(seen.rules, seen.board, seen.lanes, seen.budget, WON)
    assert (ruling.go, ruling.attempt.stage) == (go, stage)


@pytest.mark.parametrize(
    ("reported", "counted"), [("4.95", "4.95"), ("0.2", "None"), (None, "None")]
)
def test_a_turn_that_we_end_is_charged_the_more_of_its_report_and_its_budget(reported, counted):
    result = midwake.timed_out(turn(reported), WON.budget)
    assert (str(result.cost), result.outcome, result.exit_code) == (counted, "timeout", 2)
    assert [midwake.kill_after(timeout) for timeout in (1, 100, 1800)] == [3, 105, 1830]


def after(before, *things, failing=()):
    """The follow-up of a plan whose actions were all done, but for those of the failing types."""
    first, lanes = before.plan(), scene(*things).lanes
    outcomes = [
        Outcome(a.id, "failed", failed=Failed(f"{a.type} failed"))
        if a.type in failing
        else Outcome(a.id, "done")
        for a in first.actions
    ]
    return follow_up(before.rules, before.board, lanes, before.budget, first, outcomes)


def just_started():
    before = scene(board_issue(), ready(7))
    [dispatch] = [action for action in before.plan().actions if isinstance(action, Dispatch)]
    return before, replace(dispatch.attempt, stage="running", started_at=NOW)


def test_a_lane_that_runs_on_is_logged_and_counted():
    before, running = just_started()
    final = after(before, running, alive(running))
    assert final.notes == ("dispatched #7 as lane-gh7 (cwd /lanes/lane-gh7)",)
    assert ([a.type for a in final.actions], final.status.line) == (
        ["status"],
        before.plan().status.line,
    )
    assert str(final.status.charged_today) == "0.2"


def test_a_lane_that_is_done_at_once_is_not_reaped_by_the_wake_that_started_it():
    before, running = just_started()
    final = after(before, running, ended(running, turn()))
    assert (posts(final), recorded(final, 7).stage, final.status.in_progress) == ([], "judged", 1)


@pytest.mark.parametrize("failing", [(), ("label",)])
def test_a_lane_that_fails_at_once_is_released_in_the_same_wake(failing):
    before, running = just_started()
    final = after(before, running, ended(running, turn(None, 1, changed=False)), failing=failing)
    [release], [label] = (
        [a for a in final.actions if isinstance(a, kind)] for kind in (Release, Label)
    )
    assert (release.body.startswith("~~taking: "), label.present, label.needs) == (
        True,
        False,
        (release.id,),
    )
    assert [failed.reason for failed in final.failures] == ["dispatch for #7 exited non-zero"]
    assert (final.notes, final.status.in_progress, recorded(final, 7).failed_at_once) == (
        (),
        0,
        True,
    )


def test_a_lane_that_could_not_start_uses_an_attempt_and_no_money():
    before, running = just_started()
    unstarted = midwake.not_started(
        replace(running, stage="claimed", started_at=None), "no fetch", NOW
    )
    final = after(before, unstarted)
    assert (final.failures, final.status.charged_today) == (
        (Failed("dispatch for #7 could not start", "no fetch"),),
        0,
    )
    assert (final.verdict(7).reason, recorded(final, 7).excused) == ("backing_off", False)


def test_a_write_that_failed_is_reported_and_not_repeated():
    final = after(SITUATIONS["board_issue_nearly_full"](), failing=["post"])
    assert ([post.subject for post in posts(final)], final.failures) == (
        ["manager-tick: FAILED post failed"],
        (),
    )


def test_the_follow_up_claims_nothing_and_follows_a_rule_that_was_just_added():
    assert (
        after(SITUATIONS["missing_rules_are_added_and_followed"]()).verdict(7).reason
        == "hold_label"
    )
    assert started(after(scene(ready(7)), failing=["claim", "dispatch"])) == []


def test_after_a_failed_read_nothing_follows():
    assert after(SITUATIONS["outage"]()).actions == ()


@pytest.mark.parametrize(
    ("comment", "edited"),
    [
        (status_of("4090", 5), True),
        (status_of("4090", 12 * 60 + 1), False),
        (replace(status_of("4090", 5), created_at=ago(13 * 60)), False),
        (status_of("docs", 5), False),
        (replace(status_of("4090", 5), author="colleague"), False),
        (said("as of now:\n" + status_of("4090", 5).body), False),
    ],
)
def test_the_status_is_one_comment_for_each_manager_and_day(comment, edited):
    [status] = after(scene(board_issue(comment))).actions
    assert isinstance(status, PostStatus)
    assert status.comment_id == (613001 if edited else None)


def test_forty_comments_a_wake_with_claims_and_reaps_first():
    rows = [script_row(number) for number in range(100, 135)]
    contested = [
        (issue(n), pull(1000 + n, f"gh{n}"), pull(2000 + n, f"gh{n}")) for n in range(200, 205)
    ]
    before = scene(
        *(
            board_issue(),
            ready(1),
            ready(2),
            *rows,
            *map(ended, rows),
            *(issue(row.issue) for row in rows),
        ),
        *(thing for group in contested for thing in group),
    )
    plan = before.plan()
    assert (len(posts(plan, "reap")), started(plan), len(posts(plan, "collision"))) == (
        35,
        [1, 2],
        2,
    )
    assert not any(isinstance(action, Post) for action in after(before, failing=["label"]).actions)
