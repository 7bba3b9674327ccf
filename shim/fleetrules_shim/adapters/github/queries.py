"""The pieces of our GraphQL queries. Only numbers and GitHub's own cursors and ids go into them."""

import json
from typing import NamedTuple

from fleetrules.model.board import READY_LABEL, REWORK_LABEL

_AUTHOR = "author{__typename login} authorAssociation"
_HOME = "repository{nameWithOwner}"
_COMMENT = f"id fullDatabaseId body createdAt updatedAt {_AUTHOR}"
_BY_UPDATE = "orderBy:{field:UPDATED_AT,direction:DESC}"


class Shape(NamedTuple):
    """What GitHub can bear: the size of a page, and whether it knows `blockedBy`."""

    page: int = 100
    blockers: bool = True


# The lists inside an issue or a pull request: their arguments, first page and fields.
NESTED = {
    "labels": ("", 20, "name"),
    "assignees": ("", 10, "login"),
    "subIssues": ("", 100, f"number state {_HOME}"),
    "blockedBy": ("", 5, f"number state {_HOME}"),
    "closedByPullRequestsReferences": (
        "includeClosedPrs:true",
        5,
        f"number state {_AUTHOR} {_HOME}",
    ),
    "closingIssuesReferences": ("", 5, f"number {_HOME}"),
}


def _connection(name: str, arguments: str, size: int, cursor: str | None, fields: str) -> str:
    after = f" after:{json.dumps(cursor)}" if cursor else ""
    page = "totalCount pageInfo{hasNextPage endCursor}"
    return f"{name}(first:{size}{after} {arguments}){{{page} nodes{{{fields}}}}}"


def nested(name: str, shape: Shape, cursor: str | None = None) -> str:
    arguments, first, fields = NESTED[name]
    return _connection(
        name, arguments, shape.page if cursor else min(first, shape.page), cursor, fields
    )


def comments(size: int, cursor: str | None, *, latest_first: bool) -> str:
    return _connection("comments", _BY_UPDATE if latest_first else "", size, cursor, _COMMENT)


def issue_fields(shape: Shape, comment_page: int = 10) -> str:
    lists = ["labels", "assignees", "closedByPullRequestsReferences"]
    lists += ["blockedBy", "subIssues"] * shape.blockers
    recent = comments(min(comment_page, shape.page), None, latest_first=True)
    plain = f"number title state lastEditedAt {_AUTHOR}"
    return " ".join([plain, recent, *(nested(name, shape) for name in lists)])


def history_fields(shape: Shape) -> str:
    edits = _connection("userContentEdits", "", 100, None, "editedAt editor{__typename login}")
    labelled = "nodes{...on LabeledEvent{createdAt label{name}}}"
    timeline = f"timelineItems(last:100 itemTypes:[LABELED_EVENT]){{{labelled}}}"
    return f"createdAt lastEditedAt {edits} {timeline}"


def _pull_fields(shape: Shape) -> str:
    closes = nested("closingIssuesReferences", shape)
    return (
        f"number title state headRefName changedFiles isDraft isCrossRepository {_AUTHOR} {closes}"
    )


def numbered(kind: str, number: int, fields: str) -> str:
    return f"{kind}(number:{number}){{{fields}}}"


def ready_issues(shape: Shape, cursor: str | None) -> str:
    arguments = f"states:OPEN labels:{json.dumps([READY_LABEL, REWORK_LABEL])}"
    return _connection("issues", arguments, shape.page, cursor, issue_fields(shape))


def open_pulls(shape: Shape, cursor: str | None) -> str:
    return _connection("pullRequests", "states:OPEN", shape.page, cursor, _pull_fields(shape))


def merged_pulls(shape: Shape, cursor: str | None, wanted: int) -> str:
    arguments, size = f"states:MERGED {_BY_UPDATE}", min(wanted, shape.page)
    return _connection("pullRequests", arguments, size, cursor, _pull_fields(shape))


def author_of(comment_node_id: str) -> str:
    return f"node(id:{json.dumps(comment_node_id)}){{...on IssueComment{{{_AUTHOR}}}}}"
