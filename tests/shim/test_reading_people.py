"""What the holds about people need from a read: authors, edits, assignees and sub-issues."""

import pytest

from fleetrules.formats import protocol
from fleetrules.formats.text import parse_time
from tests.support.build import attempt
from tests.support.direct import Direct, issue_of
from tests.support.github import OPENED, REPO, VIEWER

EARLY, MIDDLE, LATE = (f"2026-09-0{day}T00:00:00Z" for day in (1, 2, 3))


def test_assignees_sub_issues_drafts_forks_and_rework():
    direct = Direct()
    direct.github.issue(2, state="CLOSED")
    direct.github.issue(3, home="acme/other")
    direct.github.issue(7, ["fleet:rework"], children=[2, 3], assignees=["a", "b"], author="guest")
    direct.github.pull(90, "x", draft=True)
    direct.github.pull(91, "y", fork=True)
    board = direct.read()
    seven = issue_of(board, 7)
    assert (seven.open_children, seven.assignees) == (("acme/other#3",), ("a", "b"))
    assert (seven.author, seven.association, board.repository) == ("guest", "NONE", REPO)
    assert [(p.draft, p.from_fork) for p in board.pull_requests] == [(True, False), (False, True)]


@pytest.mark.parametrize(
    ("author", "edits", "expected"),
    [
        ("guest", [], ""),
        ("guest", [("guest", EARLY), ("guest", MIDDLE)], MIDDLE),
        ("guest", [("guest", EARLY), (VIEWER, LATE)], EARLY),
        ("guest", [(VIEWER, LATE)], ""),
        (None, [(None, EARLY), (VIEWER, LATE)], EARLY),
        ("ci[bot]", [("ci[bot]", EARLY)], EARLY),
        ("guest", [("guest", EARLY), *[(VIEWER, MIDDLE)] * 100], MIDDLE),
        (VIEWER, [(VIEWER, LATE)], ""),
    ],
)
def test_the_last_edit_by_an_author_who_may_be_a_stranger(author, edits, expected):
    direct = Direct()
    direct.github.ready(7, author=author, edits=edits)
    assert issue_of(direct.read(), 7).author_edited_at == parse_time(expected)


def test_edits_and_approvals_are_fresh_at_one_request_a_wake():
    direct = Direct()
    issue = direct.github.ready(7, author="guest", edits=[("guest", EARLY)])
    assert issue_of(direct.read(warm=True), 7).approved_at == parse_time(OPENED)
    issue.labelled += [("Fleet:Rework", MIDDLE), ("P1", LATE)]
    issue.edits.append(("guest", LATE))
    seven = issue_of(direct.read(warm=True), 7)
    assert (seven.approved_at, seven.author_edited_at) == (parse_time(MIDDLE), parse_time(LATE))
    assert len(direct.queries) == 1


def test_an_issue_that_is_only_claimed_is_read_if_a_manager_claimed_it():
    direct = Direct()
    for number, text in {7: protocol.claim(attempt(7)), 8: "taking: docs/worker-1"}.items():
        direct.github.issue(number, ["fleet:claimed"])
        direct.github.comment(number, text)
    assert {issue.number for issue in direct.read().issues} & {7, 8} == {7}


@pytest.mark.parametrize(
    ("renamed", "expected"),
    [([("guest", LATE)], LATE), ([("guest", EARLY), (VIEWER, LATE)], ""), ([(None, LATE)], LATE)],
)
def test_a_new_title_is_an_edit_too(renamed, expected):
    direct = Direct()
    direct.github.ready(7, author="guest", renamed=renamed)
    seven = issue_of(direct.read(), 7)
    assert seven.author_edited_at == parse_time(expected)
    assert seven.approved_at == parse_time(expected and OPENED)


def test_only_a_possible_strangers_body_is_kept():
    direct = Direct()
    direct.github.ready(7, author="guest", body="Theirs")
    direct.github.ready(8, body="Ours")
    board = direct.read()
    assert [issue_of(board, number).body for number in (7, 8)] == ["Theirs", None]
