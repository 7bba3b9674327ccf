"""Nothing that a stranger posts fails a read or piles up; it holds at most its own issue."""

import json

import pytest

from fleetrules import Snapshot
from fleetrules.board import github_json
from fleetrules.formats import protocol
from fleetrules.model.board import Comment
from fleetrules_shim.adapters.github import graphql
from tests.support.build import rules
from tests.support.direct import Direct, issue_of
from tests.support.github import BOARD, VIEWER

FLOOD = "needs-operator: x\ntaking: y\n" * 300


@pytest.fixture
def direct():
    return Direct()


def at(index):
    return f"2026-09-04T{index // 60:02}:{index % 60:02}:00Z"


def post(github, issue, count, body="prose", author="guest"):
    start = len(github.items[issue].comments)
    return [github.comment(issue, body, author, at(start + index)) for index in range(count)]


def claimed(board):
    return [a.issue for a in Snapshot(rules(), board).plan().actions if a.type == "claim"]


def test_made_up_issues_are_not_read_and_crowd_out_no_real_collision(direct):
    github = direct.github
    for index in range(120):
        title = " ".join(f"gh{1000 + index // 2 * 36 + offset}" for offset in range(36))
        github.pull(9000 + index, "patch", title=title, author="guest", fork=True)
    for issue, author, fork in [(7000, VIEWER, False), (7001, "ci[bot]", False), (7002, "a", True)]:
        github.issue(issue)
        for number in (1000 + issue, 1100 + issue):
            github.pull(number, f"gh{issue}", author=author, fork=fork)
    numbers = {issue.number for issue in direct.read().issues}
    assert (numbers >= {7000, 7001, 7002}, len(numbers), len(direct.queries)) == (True, 22, 3)


def test_a_long_list_of_closed_issues_is_not_paged_but_holds_each(direct):
    for number in range(100, 400):
        direct.github.issue(number)
    direct.github.ready(7)
    direct.github.ready(8)
    direct.github.pull(90, "x", closes=[*range(100, 400), 7], author="guest", fork=True)
    assert (claimed(direct.read()), len(direct.queries)) == ([8], 1)


def test_endless_links_hold_only_their_issue(direct, monkeypatch):
    monkeypatch.setattr(graphql, "MAX_SPARE_REQUESTS", 2)
    direct.github.ready(7)
    direct.github.ready(8)
    for number in range(1000, 1400):
        closes = [7, 8] if number < 1050 else [7]
        direct.github.pull(number, "x", closes=closes, state="CLOSED", author="guest")
    board = direct.read()
    assert (issue_of(board, 7).blocked_by, claimed(board)) == ((github_json.UNREAD,), [8])


def test_long_threads_hold_their_issues_until_later_reads_finish_them(direct, monkeypatch):
    monkeypatch.setattr(graphql, "MAX_SPARE_REQUESTS", 2)
    monkeypatch.setattr(graphql, "MAX_REQUESTS", 1)
    post(direct.github, BOARD, 450)
    for number in range(10, 40):
        direct.github.ready(number)
        post(direct.github, number, 12 if number == 39 else 110)

    def unread():
        return {issue.number for issue in direct.read(warm=True).issues if issue.blocked_by}

    first = unread()
    assert first
    assert not first & {BOARD, 39}
    assert not issue_of(direct.read(max(first)), max(first)).blocked_by
    assert [unread() for _ in range(4)][-1] == set()


def test_a_ruling_that_may_be_unread_is_not_given_again(direct, monkeypatch):
    monkeypatch.setattr(graphql, "MAX_SPARE_REQUESTS", 0)
    direct.github.ready(7)
    direct.github.pull(90, "gh7")
    direct.github.pull(91, "gh7")
    post(direct.github, 7, 1, "R2 collision: keep #90 over: #91", VIEWER)
    post(direct.github, 7, 20)
    assert [a for a in Snapshot(rules(), direct.read()).plan().actions if a.rule == "R2"] == []


def test_a_flood_is_not_kept_and_displaces_nobody_else(direct):
    ours = "taking: 4090/manager\n" + "a long note\n" * 900
    post(direct.github, BOARD, 1, "needs-operator: real", "ci[bot]")
    post(direct.github, BOARD, 1, ours, VIEWER)
    post(direct.github, BOARD, 150, FLOOD)
    bodies = [comment.body for comment in issue_of(direct.read(warm=True), BOARD).comments]
    assert bodies[:2] == ["needs-operator: real", ours]
    assert len(json.dumps(direct.cache.threads)) < 150 * len(FLOOD) / 8


def test_an_author_whom_the_machine_trusts_is_kept_whole(direct):
    post(direct.github, BOARD, 40, FLOOD, "ci[bot]")
    direct.read(warm=True)
    direct.trusted = ["CI"]
    assert {comment.body for comment in issue_of(direct.read(warm=True), BOARD).comments} == {FLOOD}


def test_a_claim_that_had_no_room_holds_once_those_before_it_are_withdrawn(direct):
    direct.github.ready(7)
    first, second = post(direct.github, 7, 2, "taking: guest")
    post(direct.github, 7, 200, "blocked: noise")
    assert claimed(direct.read(warm=True)) == []
    direct.github.edit(first, "~~taking: guest~~")
    assert claimed(direct.read(warm=True)) == []
    direct.github.edit(second, "~~taking: guest~~")
    assert claimed(direct.read(warm=True)) == [7]


def test_a_long_comment_keeps_its_protocol_lines():
    body = (
        "prose\n" * 100 + "needs-operator: a\n```\nresolved: a\n  taking: b\n```\n"
    ) + protocol.patch("m", "+- rule\n")

    def lines(text):
        return [(line.kind, line.text) for line in protocol.read_comment(Comment(0, text))]

    short = github_json.shortened(body)
    assert ("prose" in short, lines(short), len(lines(short))) == (False, lines(body), 3)


def test_a_claim_at_the_end_of_a_very_long_comment_holds(direct):
    direct.github.ready(7)
    post(direct.github, 7, 1, "not taking: this\n" * 3000 + " taking: guest")
    assert claimed(direct.read()) == []


def test_many_authors_cost_no_request_and_are_checked_in_turn(direct):
    for index in range(150):
        post(direct.github, BOARD, 1, "needs-operator: x", f"guest{index:03}")
    direct.read(warm=True)
    direct.read(warm=True)
    assert len(direct.queries) == 1
    direct.github.associations["guest010"] = "MEMBER"
    boards = [direct.read(warm=True) for _ in range(2)]
    assert issue_of(boards[-1], BOARD).comments[10].association == "MEMBER"


def test_a_deleted_comment_has_only_its_own_thread_read_again(direct):
    direct.github.ready(7)
    post(direct.github, BOARD, 300)
    post(direct.github, 7, 20, "taking: x")
    direct.read(warm=True)
    del direct.github.items[7].comments[0]
    assert (len(issue_of(direct.read(warm=True), 7).comments), len(direct.queries)) == (19, 2)
