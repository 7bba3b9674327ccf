"""Which requests add a rule, and how an interrupted append is finished (R8)."""

from dataclasses import replace

import pytest

from fleetrules import NewRule, Rules
from fleetrules.formats import protocol
from fleetrules.rules import rule_lines
from tests.support.build import (
    ME,
    NOW,
    board_issue,
    ended,
    issue,
    posts,
    ready,
    rules,
    scene,
    script_row,
    started,
)

LINE = rule_lines.rule_line(NOW.date(), "warm-up", ME)
APPENDED = rule_lines.append_rule(rules().text, LINE, "rules.md").unwrap()
PATCH, INTENT = protocol.patch(ME, APPENDED.diff), NewRule(LINE)
FROM_ORIGIN = rules().with_setting("rules-ref", "origin/main")


def asking(*cases):
    return board_issue(*(f"manager: no rule for {case}" for case in cases))


def patched(plan):
    return [post.subject for post in posts(plan, "patch")]


@pytest.mark.parametrize(("length", "added"), [(500, True), (501, False)])
def test_a_case_has_at_most_500_characters(length, added):
    plan = scene(asking("x" * length)).plan()
    assert (patched(plan), len(plan.notes)) == (["x" * length] * added, int(not added))


def test_a_case_of_control_characters_is_no_case():
    assert scene(asking("\x01")).plan().actions == ()


def test_five_rules_a_wake():
    assert patched(scene(asking(*"abcdef")).plan()) == list("abcde")


def test_a_line_that_the_script_added_covers_its_case():
    theirs = Rules(rules().text + "- 2026-09-01 warm-up (added by 4090/manager)\n")
    assert patched(scene(asking("warm-up", "cool-down"), rules=theirs).plan()) == ["cool-down"]


def test_a_line_of_ours_covers_exactly_its_case():
    ours = Rules(rules().text + rule_lines.rule_line(NOW.date(), "lane: stuck", ME) + "\n")
    assert patched(scene(asking("lane", "lane: stuck"), rules=ours).plan()) == ["lane"]


@pytest.mark.parametrize(
    ("board", "given"),
    [
        (board_issue(), rules()),
        (board_issue(PATCH), Rules(APPENDED.text)),
        (board_issue(PATCH), FROM_ORIGIN),
    ],
)
def test_an_intent_with_nothing_left_to_append_is_only_cleared(board, given):
    [action] = scene(board, rules=given, markers=(INTENT,)).plan().actions
    assert (action.marker, action.present) == (INTENT, False)


def test_an_intent_outlasts_rules_that_cannot_be_read():
    plan = scene(board_issue(PATCH), rules=Rules(None), markers=(INTENT,)).plan()
    assert [action.type for action in plan.actions] == ["post"]


def test_rules_from_origin_apply_only_once_they_are_there():
    asked = asking("flaky work, `manager.hold-labels = flaky`")
    assert started(scene(asked, ready(7, labels=["flaky"]), rules=FROM_ORIGIN).plan()) == [7]


def test_a_patch_that_must_wait_for_the_next_wake_appends_nothing():
    rows = [script_row(number) for number in range(1, 39)]
    plan = scene(asking("a", "b"), *rows, *map(ended, rows), *(issue(r.issue) for r in rows)).plan()
    appended = [action.case for action in plan.actions if action.type == "append_rule"]
    assert (patched(plan), appended) == (["a"], ["a"])


@pytest.mark.parametrize(
    ("path", "name"), [("fleet.md", ""), ("/home/me/app/fleet.md", "fleet.md")]
)
def test_a_patch_names_the_rules_file_in_use(path, name):
    given = replace(rules(), path=path, name=name)
    [patch] = posts(scene(board_issue("manager: no rule for x"), rules=given).plan(), "patch")
    assert "--- a/fleet.md\n+++ b/fleet.md\n" in patch.body
