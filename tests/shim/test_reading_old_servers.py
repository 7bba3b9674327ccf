"""An Enterprise Server that lacks a field, and one that cannot bear a full page."""

from datetime import date

import pytest

from fleetrules_shim.adapters.github import graphql
from fleetrules_shim.adapters.github.gh import GitHubFailed
from fleetrules_shim.adapters.github.graphql import OPTIONAL, Shape
from fleetrules_shim.adapters.github.threads import Cache
from tests.support.direct import Direct, issue_of


@pytest.mark.parametrize("lacks", [*([name] for name in OPTIONAL), ["subIssues", "blockedBy"]])
def test_an_optional_field_is_left_out_and_not_asked_for_again(lacks):
    direct = Direct()
    direct.github.lacks = lacks
    direct.github.issue(2)
    direct.github.ready(7, blocked_by=[2], author="guest", edits=[("guest", "2026-09-01T00:00Z")])
    direct.github.pull(90, "gh7")
    ids = [direct.github.comment(7, "taking: x").id for _ in range(3)]
    board = direct.read(warm=True)
    seven = issue_of(board, 7)
    assert ([c.id for c in seven.comments], len(board.pull_requests)) == (ids, 1)
    assert bool(seven.blocked_by) == ("blockedBy" not in lacks)
    assert bool(seven.author_edited_at) == ("lastEditedAt" not in lacks)
    assert (direct.read(warm=True), len(direct.queries)) == (board, 1)


@pytest.mark.parametrize("lacks", ["comments(orderBy)", "fullDatabaseId"])
def test_a_long_thread_is_whole_on_an_old_server(lacks):
    direct = Direct()
    direct.github.lacks = [lacks]
    direct.github.ready(7)
    ids = [direct.github.comment(7, "taking: x").id for _ in range(120)]
    for _ in range(2):
        assert [comment.id for comment in issue_of(direct.read(warm=True), 7).comments] == ids


def test_a_missing_essential_field_is_named_and_not_retried():
    direct = Direct()
    direct.github.lacks = ["headRefName"]
    with pytest.raises(GitHubFailed, match=r"too old.*'headRefName' doesn't exist") as failure:
        direct.read()
    assert (failure.value.error.cause, len(direct.queries)) == ("refused", 1)


@pytest.mark.parametrize(
    ("error", "name"),
    [
        ({"message": "Field 'subIssues' doesn't exist on type 'Issue'"}, "subIssues"),
        ({"message": "Cannot query field 'isDraft' on type 'PullRequest'."}, "isDraft"),
        (
            {"message": "Unknown argument 'itemTypes' on field 'Issue.timelineItems'."},
            "timelineItems",
        ),
        ({"extensions": {"code": "undefinedField", "fieldName": "blockedBy"}}, "blockedBy"),
        (
            {
                "message": "Field 'editedAt' doesn't exist on type 'UserContentEdit'",
                "path": ["query", "repository", "a0", "userContentEdits", "nodes", "editedAt"],
            },
            "userContentEdits",
        ),
        ({"message": "Something went wrong", "path": ["repository", "a0", "blockedBy"]}, None),
    ],
)
def test_what_an_error_says_the_server_lacks(error, name):
    assert graphql.can_do_without([error]) == {name} - {None}


def test_an_upgrade_is_noticed_the_next_day():
    known = Cache().with_shape(Shape(lacks=frozenset({"subIssues"})), date(2026, 9, 5))
    assert [known.shape(date(2026, 9, day)).lacks for day in (5, 6)] == [{"subIssues"}, set()]


def test_a_page_grows_back_a_step_at_a_time_after_twelve_good_reads():
    shape, pages = Shape().after_failure().after_failure(), []
    for _ in range(15):
        pages.append(shape.page)
        shape = shape.after_answer().after_read()
    assert pages == [25] * 13 + [50, 100]
