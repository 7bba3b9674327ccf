"""What the second half of a wake makes of actions that were done, failed or skipped."""

from dataclasses import replace

import pytest

from fleetrules import Budget, Label, Lanes, Post, PostStatus, Release
from fleetrules.model.actions import Outcome
from fleetrules.model.trouble import Failed
from fleetrules.planner import follow_up
from fleetrules.state import State
from fleetrules.wake import act
from tests.library.situations import INTENDED, RELOGIN, RUNNING, SITUATIONS, status_of
from tests.support.build import (
    NOW,
    ago,
    alive,
    board_issue,
    claim,
    claimed,
    ended,
    failed_at_once,
    issue,
    posts,
    pull,
    ready,
    recorded,
    rules,
    said,
    scene,
    script_row,
    started,
    turn,
)
from tests.support.wakes import after, just_started


@pytest.mark.parametrize(
    ("things", "note"),
    [
        ([ready(7, "taking: x", claim(INTENDED))], "live taking: claim exists (R1)"),
        (
            [ready(7, claim(INTENDED)), pull(90, "gh7")],
            "an open delivery PR already references it (R21)",
        ),
        ([ready(7, claim(INTENDED), state="closed"), pull(90, "gh7")], "it is closed (R1)"),
    ],
)
def test_a_lost_arbitration_is_logged_in_the_contracts_words(things, note):
    seen = scene(*things)
    assert act.arbitrate(seen, INTENDED).note == f"skip #7: {note}"


def test_only_a_lane_that_this_wake_started_is_logged_as_dispatched():
    before, running = just_started()
    assert after(before, running, alive(running), failing=["dispatch"]).notes == ()
    before = scene(claimed(RUNNING), RUNNING, alive(RUNNING))
    assert after(before, RUNNING, alive(RUNNING)).notes == ()


@pytest.mark.parametrize("result", [turn(None, 1), failed_at_once()])
def test_a_lane_of_an_earlier_wake_that_ends_now_is_left_to_the_next(result):
    before = scene(claimed(RUNNING), RUNNING, alive(RUNNING))
    final = after(before, RUNNING, ended(RUNNING, result))
    assert ([action.type for action in final.actions], final.failures) == (["status"], ())


@pytest.mark.parametrize("warned_of", [[], ["max-lanes = 9"]])
def test_a_dispatch_is_logged_and_no_note_twice(warned_of):
    before, running = just_started()
    before = replace(before, rules=rules(manager=warned_of))
    notes = after(before, running, ended(running, turn())).notes
    assert [note.split()[0] for note in notes] == ["dispatched"]


def test_a_free_turn_raises_its_alarm_in_the_same_wake():
    before, running = just_started()
    final = after(before, running, ended(running, turn("0", 0, 0, seconds=1, changed=False)))
    assert [post.subject for post in posts(final, "alarm")] == [f"needs-operator: {RELOGIN}"]


def test_the_follow_up_starts_nothing_and_releases_no_claim_that_is_still_to_be_used():
    before = scene(ready(7, claim(INTENDED)), INTENDED)
    final = after(before, INTENDED, failing=["confirm", "dispatch"])
    assert {action.type for action in final.actions} == {"post", "status"}
    assert final.verdict(7).reason == "next_wake"


def test_a_write_that_failed_changes_neither_the_board_nor_the_rules():
    assert after(scene(ready(7)), failing=["claim"]).status.in_progress == 0
    asked = SITUATIONS["missing_rules_are_added_and_followed"]()
    assert after(asked, failing=["append_rule"]).verdict(7).reason == "next_wake"


@pytest.mark.parametrize(("state", "told"), [("skipped", 1), ("done", 0)])
def test_a_comment_that_was_skipped_is_not_spent(state, told):
    rows = [script_row(number) for number in range(1, 40)]
    seen = scene(*rows, *map(ended, rows), *(issue(row.issue) for row in rows))
    first = seen.plan()
    last = posts(first)[-1].id
    outcomes = [Outcome(a.id, state if a.id == last else "done") for a in first.actions]
    outcomes[-1] = Outcome(outcomes[-1].action, "failed", failed=Failed("disk full"))
    final = follow_up(seen.rules, seen.board, seen.lanes, seen.budget, first, outcomes)
    assert len(posts(final, "failure")) == told


def applied(board, ran):
    state = State(rules(), board, Lanes(), Budget())
    for action, outcome in ran:
        state.apply(action, outcome)
    return state.board


@pytest.mark.parametrize(
    ("present", "state", "labelled"),
    [
        (True, "failed", True),
        (True, "skipped", False),
        (False, "failed", True),
        (False, "done", False),
    ],
)
def test_a_label_is_taken_to_be_on_whenever_it_may_be(present, state, labelled):
    board = scene(issue(7, labels=[] if present else ["x"])).board
    label = Label(id="label", rule="R1", issue=7, name="x", present=present)
    [found] = applied(board, [(label, Outcome("label", state))]).issues
    assert found.has_label("x") == labelled


@pytest.mark.parametrize(
    ("given", "ids"), [(None, [7001, 7002, 7003]), (9000, [7001, 7002, 9000]), (7002, [7001, 7002])]
)
def test_a_comment_of_ours_joins_the_thread_once_and_last(given, ids):
    [ours] = [a for a in scene(ready(7)).plan().actions if a.type == "claim"]
    board = scene(issue(7, "one", "two")).board
    [found] = applied(board, [(ours, Outcome(ours.id, "done", given))]).issues
    assert [comment.id for comment in found.comments] == ids


@pytest.mark.parametrize(("github_time", "stamp"), [(None, NOW), (ago(3), ago(3))])
def test_a_comment_of_ours_bears_githubs_time_if_that_is_known(github_time, stamp):
    [ours] = [a for a in scene(ready(7)).plan().actions if a.type == "claim"]
    board = scene(issue(7), board={"github_time": github_time}).board
    [found] = applied(board, [(ours, Outcome(ours.id, "done"))]).issues
    assert found.comments[0].created_at == stamp


def test_a_release_edits_only_its_comment_and_only_an_issue_that_was_read():
    release = Release(id="release", rule="R13", issue=7, comment_id=7002, body="struck")
    ran = [(action, Outcome("release", "done")) for action in (release, replace(release, issue=8))]
    [found] = applied(scene(issue(7, "one", "two")).board, ran).issues
    assert [comment.body for comment in found.comments] == ["one", "struck"]


def test_a_lane_that_runs_on_is_logged_and_counted():
    before, running = just_started()
    final = after(before, running, alive(running))
    assert final.notes == ("dispatched #7 as lane-gh7 (cwd /lanes/lane-gh7)",)
    assert ([a.type for a in final.actions], final.status.line) == (
        ["status"],
        before.plan().status.line,
    )
    assert str(final.status.charged_today) == "0.2"


@pytest.mark.parametrize(
    "result", [turn(seconds=1), turn("0.05", 1, seconds=1), turn("0.05", 1, changed=False)]
)
def test_any_other_turn_of_this_wake_waits_for_the_next_but_its_cost_counts(result):
    before, running = just_started()
    final = after(before, running, ended(running, result))
    assert ([action.type for action in final.actions], final.failures) == (["status"], ())
    assert (final.status.in_progress, str(final.status.cost_today)) == (1, "0.05")


@pytest.mark.parametrize("failing", [(), ("label",)])
def test_a_lane_that_fails_at_once_is_released_in_the_same_wake(failing):
    before, running = just_started()
    final = after(before, running, ended(running, failed_at_once()), failing=failing)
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


@pytest.mark.parametrize(("between", "alarms"), [(turn(seconds=1), 0), (None, 1)])
def test_a_good_turn_that_waits_for_the_next_wake_still_parts_two_failures(between, alarms):
    before = scene(board_issue(), ready(7), ready(8), ready(9))
    lanes = [
        replace(dispatch.attempt, stage="running", started_at=ago(1 - place / 10))
        for place, dispatch in enumerate(before.plan().dispatches)
    ]
    middle = ended(lanes[1], between) if between else alive(lanes[1])
    final = after(before, *lanes, middle, *(ended(lane, failed_at_once()) for lane in lanes[::2]))
    assert len(posts(final, "alarm")) == alarms


def test_a_lane_that_could_not_start_uses_an_attempt_and_no_money():
    before, running = just_started()
    unstarted = act.with_failed_start(
        replace(running, stage="claimed", started_at=None), "no fetch", NOW
    )
    final = after(before, unstarted)
    assert (final.failures, final.status.charged_today) == (
        (Failed("dispatch for #7 could not start", "no fetch", kind="turn"),),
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
