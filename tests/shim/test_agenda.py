"""The report sorts a morning by what a person does next."""

from dataclasses import replace
from decimal import Decimal

import pytest

from fleetrules import SuiteResult, Worktree
from fleetrules.operator.report import Work
from tests.support import night
from tests.support.build import BOARD, HEAD, attempt, past_failure, ready, rules, turn
from tests.support.night import delivery, lane

PASSED, FAILED = SuiteResult(True, (HEAD,)), SuiteResult(False, (HEAD,))
ASKED = ("fleet:rework",)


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
    ours, over, issue = lane(7, "Work", "1")
    asked = replace(issue, labels=(*issue.labels, *ASKED))
    group, item = only_item(ours, over, asked, rules=rules("lane-budget = 4.5"))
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
