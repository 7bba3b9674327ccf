"""GitHub's nodes as board values."""

import pytest

from fleetrules import PullRequest
from fleetrules.board import github_json

OURS, THEIRS = {"nameWithOwner": "Acme/Fleet"}, {"nameWithOwner": "acme/other"}
REPO = "acme/fleet"
COMMENT = {
    "fullDatabaseId": "5200000001",
    "body": "x",
    "author": {"login": "a"},
    "authorAssociation": "NONE",
    "createdAt": "2026-09-05T00:00:00Z",
}
PULL = {
    "number": 90,
    "headRefName": "x",
    "title": "x",
    "state": "MERGED",
    "changedFiles": 1,
    "author": None,
}


@pytest.mark.parametrize(
    ("author", "login"),
    [(None, None), ({"login": "a"}, "a"), ({"login": "ci", "__typename": "Bot"}, "ci[bot]")],
)
def test_a_comments_id_and_author(author, login):
    comment = github_json.comment(COMMENT | {"author": author})
    assert (comment.id, comment.author) == (5200000001, login)


@pytest.mark.parametrize("wrong", [{"createdAt": "yesterday"}, {"body": None}])
def test_a_comment_of_the_wrong_shape_is_malformed(wrong):
    with pytest.raises(github_json.MALFORMED):
        github_json.comment(COMMENT | wrong)


def test_an_issue_is_blocked_by_those_that_are_open_or_hidden():
    blockers = [
        {"number": 1, "state": "OPEN", "repository": OURS},
        {"number": 2, "state": "CLOSED", "repository": OURS},
        {"number": 3, "state": "OPEN", "repository": THEIRS},
        None,
    ]
    node = {
        "number": 7,
        "title": "x",
        "state": "CLOSED",
        "labels": {"nodes": [{"name": "P0"}]},
        "comments": {"totalCount": 2300, "nodes": []},
        "blockedBy": {"nodes": blockers},
    }
    issue = github_json.issue(node, REPO, ())
    assert (issue.state, issue.labels, issue.comment_count) == ("closed", ("P0",), 2300)
    assert issue.blocked_by == ("#1", "acme/other#3", "a hidden issue")


@pytest.mark.parametrize(("repository", "closes"), [(REPO, (7,)), ("", (7, 8))])
def test_a_pull_request_closes_our_issues_or_all_if_we_cannot_tell(repository, closes):
    references = [{"number": 7, "repository": OURS}, {"number": 8, "repository": THEIRS}, None]
    pull = github_json.pull_request(PULL | {"closingIssuesReferences": references}, repository)
    assert (pull.state, pull.closes) == ("merged", closes)


@pytest.mark.parametrize("node", [PULL, PULL | {"isCrossRepository": True}])
def test_a_pull_request_that_may_come_from_a_fork_is_a_strangers(node):
    assert github_json.pull_request(node, REPO).association == "NONE"


def test_linked_pull_requests_are_all_but_the_closed_ones():
    shapes = [(state, home) for state in ("MERGED", "OPEN", "CLOSED") for home in (OURS, THEIRS)]
    linked = [
        PULL | {"number": n, "state": state, "repository": home, "authorAssociation": "NONE"}
        for n, (state, home) in enumerate(shapes, start=1)
    ]
    node = {"number": 7, "closedByPullRequestsReferences": {"nodes": [None, *linked]}}
    assert github_json.linked_pull_requests(node, REPO) == [
        PullRequest(1, state="merged", closes=(7,)),
        PullRequest(2, state="merged", closes=(7,), repository="acme/other"),
        PullRequest(3, state="open", closes=(7,)),
        PullRequest(4, state="open", closes=(7,), repository="acme/other"),
    ]
