"""The report sorts a morning by what a person does next."""

import re
from dataclasses import replace
from decimal import Decimal

import pytest

from fleetrules import Review, SuiteResult, Worktree
from fleetrules.operator.report import Work
from tests.support import night
from tests.support.build import (
    BOARD,
    HEAD,
    NOW,
    alive,
    attempt,
    claimed,
    issue,
    past_failure,
    ready,
    rules,
    scene,
    turn,
)
from tests.support.night import delivery, lane

PASSED, FAILED = SuiteResult(True, (HEAD,)), SuiteResult(False, (HEAD,))
ASKED = ("fleet:rework",)
OVER_BUDGET = {"exit_code": 3, "cause": "budget", "error": "passed its budget of $2"}
GREEN = delivery(90, 7, 1, checks="passing", head=HEAD)


def only_item(*things, **more):
    [(group, [item])] = night.read(*things, **more).groups.items()
    return group, item


@pytest.mark.parametrize(
    ("fields", "tests", "group"),
    [
        ({"checks": "passing"}, None, "ready"),
        ({}, PASSED, "ready"),
        ({}, None, "unchecked"),
        ({"checks": "pending"}, PASSED, "unchecked"),
        ({"checks": "passing", "conflicts": None}, None, "unchecked"),
        ({"checks": "passing"}, FAILED, "person"),
        ({"checks": "failing"}, PASSED, "person"),
        ({"checks": "passing", "conflicts": True}, None, "person"),
        ({"checks": "passing", "draft": True}, None, "person"),
        ({"checks": "passing", "review": "changes_requested"}, None, "person"),
    ],
)
def test_only_what_can_be_merged_is_ready(fields, tests, group):
    own = delivery(90, 7, 3, head=HEAD, **fields)
    found, item = only_item(*lane(7, "Work", "1", own, tests=tests))
    assert (found, item.pull.ready, item.pull.files) == (group, group == "ready", 3)
    assert ("fleet:rework" in item.remedy) == (group == "person")


@pytest.mark.parametrize(
    ("fields", "partial"),
    [({}, False), ({"closes": ()}, True), ({"closes": (), "base": "develop"}, None)],
)
def test_a_pull_request_that_leaves_its_issue_open_is_partial(fields, partial):
    things = lane(7, "Work", "1", delivery(90, 7, 1, **{"base": "main"} | fields))
    board = {"default_branch": "main"}
    assert only_item(*things, board=board)[1].pull.partial is partial
    assert ("only a part" in night.shown(*things, board=board)) == bool(partial)


@pytest.mark.parametrize(
    ("kind", "fields", "settings"),
    [("rework", {"labels": ASKED}, ()), ("repair", {}, ("max-repairs = 2",))],
)
def test_a_turn_that_waits_says_for_what(kind, fields, settings):
    things = lane(7, "Work", "1", delivery(90, 7, 1, checks="failing", **fields))
    shown = night.shown(*things, rules=rules("max-lanes = 0", *settings))
    assert f"its {kind} waits: 0 of 0 lanes are in use" in shown.partition("Being repaired:")[2]
    assert "Needs a person" not in shown


def test_a_rework_without_a_pull_request_waits_too():
    group, item = only_item(
        *labelled(lane(7, "Work", "1"), *ASKED), rules=rules("lane-budget = 4.5")
    )
    assert (group, item.waiting.kind, "cap of $5.00" in item.waiting.reason) == (
        "repairing",
        "rework",
        True,
    )


def test_a_running_repair_is_not_for_a_person():
    group, item = only_item(*night.being_repaired(7, "Work", "1", delivery(90, 7, 1, draft=True)))
    assert (group, item.remedy) == ("repairing", "")


def test_a_blocked_issue_has_the_cost_of_all_its_turns_even_archived_ones():
    old = past_failure(7, 9000, turn=turn("6.78", 1, 8999))
    [need] = night.read(*lane(7, "Work", "2.26"), past=[old]).report.needs
    assert need.cost == Decimal("9.04")
    assert "$9.04 in 2 turns" in night.shown(*lane(7, "Work", "2.26"), past=[old])


@pytest.mark.parametrize(
    ("left", "counts", "words"),
    [
        (Worktree(HEAD), (False, 0, 0), "no commits, no changed files"),
        (Worktree(HEAD, pushed=2), (True, 2, 0), "2 commits, pushed, no pull request"),
        (
            Worktree(HEAD, ("c0ffee0 Fix",), ("a",), 2, more_unpushed=11, more_changed=30),
            (False, 14, 31),
            "14 commits, not all pushed, 31 uncommitted files, no pull request",
        ),
    ],
)
def test_a_blocked_issue_shows_its_work(left, counts, words):
    things = lane(7, "Work", "1", left=left)
    [need] = night.read(*things).report.needs
    assert need.work == Work("fleet/gh7", *counts, "/lanes/lane-gh7")
    assert f"work: {words}\n" in night.shown(*things)


def test_a_pods_commits_are_unknown_and_not_zero():
    ours, *rest = lane(7, "Work", "1")
    [need] = night.read(replace(ours, site="kubernetes"), *rest).report.needs
    assert (need.work.commits, need.work.folder, str(need.work)) == (
        None,
        None,
        "pushed to fleet/gh7",
    )


def test_a_refused_tools_setting_is_named_once_with_or_without_a_delivery():
    refused = {"denied": ("Bash(make)",), "cause": "denied"}
    for pulls in ((), (delivery(90, 7, 1, checks="passing"),)):
        assert night.shown(*lane(7, "Work", "1", *pulls, **refused)).count("agent-args.claude") == 1


def test_the_turn_of_doctor_try_is_not_the_board_issues():
    tried = attempt(BOARD, "ended", ending="withdrawn", tryout=True, turn=turn(), token="try-1")
    tried = replace(tried, ended_at=tried.turn.ended_at, settled=True)
    [row] = night.read(tried).report.attempts
    assert (row.issue, row.lane, row.result) == (0, "try-1", "doctor --try")
    assert str(BOARD) not in night.shown(tried)


def test_an_issue_that_only_waits_for_its_first_turn_is_not_listed():
    assert night.read(ready(7), rules=rules("max-lanes = 0")).groups == {}


def labelled(things, *labels):
    *rest, issue = things
    return *rest, replace(issue, labels=(*issue.labels, *labels))


def test_a_question_is_shown_after_a_repair_too():
    things = night.after_a_repair(7, "Work", "1", last_words="Which token?")
    _, item = only_item(*things, rules=night.WITH_REPAIRS)
    assert item.need.reason.endswith("no pull request; its agent said: Which token?")
    assert "token" not in scene(*things, rules=night.WITH_REPAIRS).plan().status.body


@pytest.mark.parametrize(
    ("comment", "reason"),
    [
        ("blocked: I need a decision:\n\nKeep ARMv6?", "I need a decision: Keep ARMv6?"),
        ("blocked: two ways\n\nWhy?\nWhich one?\n- A\n- B", "two ways Which one?"),
        ("blocked: I need:\r\n\r\na staging key\r\nThanks.", "I need: a staging key"),
        ("blocked: no key\n\nSee https://x.test/?a=1\n```\nwhy?\n```", "no key"),
    ],
)
def test_a_question_below_the_blocked_line_is_shown(comment, reason):
    ours, over, _ = lane(7, "Work", "1")
    _, item = only_item(ours, over, claimed(ours, comment))
    assert item.need.reason == f"its agent says: {reason}"


def test_a_long_blocked_line_keeps_its_start_and_its_question():
    ours, over, _ = lane(7, "Work", "1")
    _, item = only_item(ours, over, claimed(ours, f"blocked: No schema. {'Well. ' * 999}Which?"))
    assert re.fullmatch(r"its agent says: No schema\..{250,285}Which\?", item.need.reason)


@pytest.mark.parametrize(
    ("of_turn", "settings"),
    [({"denied": ("Bash(ls)",), "cause": "denied"}, ()), ({}, ("max-attempts = 1",))],
)
def test_a_question_is_shown_beside_another_reason(of_turn, settings):
    things = night.after_a_repair(7, "Work", "1", last_words="Which token?", **of_turn)
    _, item = only_item(*things, rules=rules(*settings))
    assert item.need.reason.endswith(": Which token?")
    plan = scene(*things, rules=rules(*settings)).plan()
    assert "Which" not in plan.status.body + "".join(getattr(a, "body", "") for a in plan.actions)


def test_an_answered_question_no_longer_needs_a_person():
    ours, over, _ = lane(7, "Work", "1")
    asked, full = (ours, over, claimed(ours, "blocked: which zone?")), rules("max-lanes = 0")
    assert only_item(*asked, rules=full)[0] == "person"
    assert only_item(*labelled(asked, *ASKED), rules=full)[0] == "repairing"


def test_a_rework_that_only_a_person_can_free_needs_one():
    group, item = only_item(*labelled(lane(7, "Work", "1"), *ASKED, "needs-operator"))
    assert (group, "--remove-label needs-operator" in item.remedy) == ("person", True)


def test_a_rework_waits_in_the_report_even_if_its_attempts_are_archived():
    group, item = only_item(issue(7, labels=ASKED), rules=rules("max-lanes = 0"))
    assert (group, item.title) == ("repairing", "Work 7")
    assert night.read(issue(7, "taking: desk/manager", labels=ASKED)).groups == {}


RED = delivery(90, 7, 1, checks="failing")


@pytest.mark.parametrize(
    ("things", "words"),
    [
        (lane(7, "Work", "1", replace(RED, branch="fix/gh7")), "First: merge or close #90"),
        (labelled(lane(7, "Work", "1"), "needs-operator"), "First: gh issue edit 7"),
    ],
)
def test_the_label_is_not_offered_where_it_would_start_nothing(things, words):
    remedy = only_item(*things)[1].remedy
    assert ("would start nothing" in remedy, words in remedy) == (True, True)


def test_the_label_is_not_called_useless_while_our_lane_has_yet_to_end():
    [own] = night.read(ours := attempt(7), claimed(ours), alive(ours), RED).report.to_review
    assert own.remedy.startswith("add the label fleet:rework")


def test_only_a_release_is_offered_after_too_many_paid_turns():
    things = night.after_a_repair(7, "Work", "1", RED)
    _, item = only_item(*things, rules=rules("max-repairs = 2", "max-attempts = 1"))
    assert item.remedy == "fleetrules release 7"


def test_a_delivery_says_that_its_turn_was_cut_short():
    shown = night.shown(*lane(7, "Work", "2.1", RED, **OVER_BUDGET))
    assert ("ended early: passed its budget" in shown, "lane-budget" in shown) == (True, True)


def test_the_checks_of_a_commit_that_a_repair_has_replaced_do_not_count():
    first, again, *rest = night.after_a_repair(7, "Work", "1", replace(RED, head=HEAD), pushed=True)
    things = first, replace(again, reworked_head=HEAD), *rest
    assert only_item(*things, rules=night.WITH_REPAIRS)[0] == "unchecked"


def test_a_green_delivery_that_was_cut_short_names_the_limit():
    group, item = only_item(*lane(7, "Work", "2.1", GREEN, **OVER_BUDGET))
    assert (group, item.remedy[:36]) == ("ready", "If it needs more, raise lane-budget.")


def test_the_limit_to_raise_is_the_one_that_the_issues_label_sets():
    things = labelled(lane(7, "Work", "2.1", **OVER_BUDGET), "Big")
    _, item = only_item(*things, rules=rules("lane-budget = 1", "lane-budget[big] = 2"))
    assert item.remedy.startswith("If it needs more, raise lane-budget[big]. ")


@pytest.mark.parametrize("own", [RED, GREEN, delivery(90, 7, 1)])
def test_an_open_pull_request_of_a_closed_issue_is_a_persons(own):
    settled = past_failure(7, 60, ending="closed", pull_request=90, settled=True)
    for things in (lane(7, "Work", "1", fields={"state": "closed"}), (settled,)):
        group, item = only_item(*things, own)
        assert (group, item.pull.ready, item.remedy) == ("person", False, "merge or close #90")
        assert "its issue is closed" in night.shown(*things, own)


def test_a_pull_request_with_a_hold_label_is_not_ready():
    things = lane(7, "Work", "1", replace(GREEN, labels=("needs-operator:auth",)))
    group, item = only_item(*things)
    assert (group, item.pull.ready, item.remedy[:8]) == ("person", False, "merge it")
    assert "it has the hold label needs-operator:auth" in night.shown(*things)


@pytest.mark.parametrize(
    ("reviewed", "checks", "step"),
    [("0ld", "passing", "review it"), (HEAD, "passing", "add the"), ("0ld", "failing", "add the")],
)
def test_no_turn_is_offered_for_a_review_that_was_answered(reviewed, checks, step):
    asked = {"review": "changes_requested", "change_requests": [Review(NOW, reviewed)]}
    _, item = only_item(*lane(7, "Work", "1", replace(GREEN, checks=checks, **asked)))
    assert item.remedy.startswith(step)


def test_a_green_draft_can_be_marked_ready():
    _, item = only_item(*lane(7, "Work", "1", replace(GREEN, draft=True)))
    assert item.remedy.startswith("mark it ready for review, or ")


@pytest.mark.parametrize(
    "things",
    [
        labelled(lane(7, "Work", "1"), *ASKED),
        (*lane(7, "Work", "1")[:2], claimed(lane(7, "Work", "1")[0], "blocked: which zone?")),
        night.being_repaired(7, "Work", "1", GREEN)[:-1],
    ],
)
def test_the_json_calls_ready_only_what_the_text_does(things):
    reading = night.read(*things, GREEN, rules=rules("max-lanes = 0"))
    [own] = reading.report.to_review
    assert (own.has_passed, own.ready, "ready" in reading.groups) == (True, False, False)
