"""What a read learns of our open pull requests, and of people's answers."""

import pytest

from tests.support.direct import Direct, issue_of


@pytest.fixture
def direct():
    direct = Direct()
    direct.github.issue(7)
    return direct


def standing(board):
    return [(pull.checks, pull.conflicts, pull.review) for pull in board.pull_requests]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, (None, None, None)),
        ({"checks": "ERROR", "mergeable": "CONFLICTING"}, ("failing", True, None)),
        ({"checks": "EXPECTED", "mergeable": "MERGEABLE"}, ("pending", False, None)),
        ({"decision": "REVIEW_REQUIRED", "reviews": [("APPROVED", "OWNER")]}, (None, None, None)),
        (
            {"reviews": [("APPROVED", "OWNER"), ("CHANGES_REQUESTED", "NONE")]},
            (None, None, "approved"),
        ),
        (
            {"reviews": [("APPROVED", "OWNER"), ("CHANGES_REQUESTED", "MEMBER")]},
            (None, None, "changes_requested"),
        ),
    ],
)
def test_our_pull_requests_standing_is_read_at_once_and_then_in_one_request(
    direct, fields, expected
):
    direct.github.pull(90, "fleet/gh7", **fields)
    direct.github.pull(91, "fleet/gh8", checks="SUCCESS")
    for requests in (2, 1):
        assert standing(direct.read(7, warm=True)) == [expected, (None, None, None)]
        assert len(direct.queries) == requests


@pytest.mark.parametrize("how", ["forbidden", "lacks"])
def test_what_cannot_be_read_is_unknown_and_fails_nothing(direct, how):
    direct.github.pull(90, "fleet/gh7", checks="SUCCESS", decision="APPROVED")
    setattr(direct.github, how, ("statusCheckRollup", "mergeable"))
    for _ in range(2):
        assert standing(direct.read(7, warm=True)) == [(None, None, "approved")]
    assert len(direct.queries) == 1


def test_answers_are_kept_without_their_text_and_a_flood_displaces_none(direct):
    answer = direct.github.comment(7, "Local time, please.", at="2026-01-01T00:00:00Z")
    for index in range(150):
        direct.github.comment(7, "Spam", author="guest", at=f"2026-01-02T00:{index // 3:02}:00Z")
    cold, warm = (issue_of(direct.read(7, warm=True), 7).comments for _ in range(2))
    assert (cold[0].id, len(cold), {comment.body for comment in cold}) == (answer.id, 41, {""})
    assert cold == warm


def test_what_a_repair_depends_on_is_read(direct):
    fields = {"head": "abc", "base": "develop", "base_checks": "FAILURE"}
    direct.github.pull(90, "fleet/gh7", reviews=[("CHANGES_REQUESTED", "MEMBER")], **fields)
    board = direct.read(7)
    [pull] = board.pull_requests
    assert (pull.head, pull.base, pull.base_checks) == ("abc", "develop", "failing")
    assert ([each.commit for each in pull.change_requests], board.default_branch) == (
        ["abc"],
        "main",
    )


def test_a_base_whose_name_could_be_a_command_is_not_kept(direct):
    direct.github.pull(90, "fleet/gh7", base="main`id`;x")
    assert direct.read(7).pull_requests[0].base == ""


def test_a_bodys_dependencies_are_read_at_once_and_then_in_one_request(direct):
    github = direct.github
    blocker = github.issue(4)
    github.issue(5, state="CLOSED")
    github.pull(90, "feature")
    github.ready(8, body="Depends on #4, #5, #90 and #404")
    for requests in (2, 1):
        assert issue_of(direct.read(warm=True), 8).blocked_by == ("#4", "#90")
        assert len(direct.queries) == requests
    blocker.state = "CLOSED"
    assert issue_of(direct.read(warm=True), 8).blocked_by == ("#90",)


def check_run(name, conclusion):
    return {"__typename": "CheckRun", "name": name, "conclusion": conclusion}


OLD_STYLE = {"__typename": "StatusContext", "context": "ci/deploy", "state": "ERROR"}
MIXED = [check_run("lint", "SUCCESS"), check_run("slow", None), check_run("unit", "TIMED_OUT")]


@pytest.mark.parametrize(
    ("checks", "contexts", "named"),
    [
        ("FAILURE", [*MIXED, OLD_STYLE, MIXED[-1]], ("unit", "ci/deploy")),
        (
            "FAILURE",
            [check_run(name, "CANCELLED") for name in ("lint", "e2e", "")] + MIXED[:1],
            ("e2e",),
        ),
        ("SUCCESS", MIXED, ()),  # a run that was repeated stays in the list
        ("FAILURE", [None], None),  # a fine-grained token is refused each check run
        (None, [], None),
    ],
)
def test_a_failing_check_is_named(direct, checks, contexts, named):
    direct.github.pull(90, "fleet/gh7", checks=checks, contexts=contexts)
    assert [pull.failing_checks for pull in direct.read(7).pull_requests] == [named]


def test_a_server_that_cannot_name_a_check_still_says_that_one_fails(direct):
    direct.github.pull(90, "fleet/gh7", checks="FAILURE", contexts=MIXED)
    direct.github.lacks = ("contexts",)
    [pull] = direct.read(7).pull_requests
    assert (pull.checks, pull.failing_checks) == ("failing", None)
