"""The pieces of our GraphQL queries. Only numbers and GitHub's own cursors and ids go into them."""

import json

from fleetrules.model.board import CLAIMED_LABEL, READY_LABEL, REWORK_LABEL
from fleetrules_shim.adapters.github.shape import ONLY_OPEN_LINKS, UNSORTED_COMMENTS, Shape

LINKED_PULLS, CLOSES = "closedByPullRequestsReferences", "closingIssuesReferences"
_AUTHOR = "author{__typename login} authorAssociation"
_HOME = "repository{nameWithOwner}"
_BY_UPDATE = "orderBy:{field:UPDATED_AT,direction:DESC}"

# The lists inside an issue or a pull request: their first page and their fields.
NESTED = {
    "labels": (20, "name"),
    "assignees": (10, "login"),
    "subIssues": (100, f"number state {_HOME}"),
    "blockedBy": (5, f"number state {_HOME}"),
    LINKED_PULLS: (5, f"number state {_AUTHOR} {_HOME}"),
    CLOSES: (10, f"number {_HOME}"),
}


def _connection(name: str, arguments: str, size: int, cursor: str | None, fields: str) -> str:
    after = f" after:{json.dumps(cursor)}" if cursor else ""
    page = "totalCount pageInfo{hasNextPage endCursor}"
    return f"{name}(first:{size}{after} {arguments}){{{page} nodes{{{fields}}}}}"


def nested(name: str, shape: Shape, cursor: str | None = None) -> str:
    first, fields = NESTED[name]
    closed_too = name == LINKED_PULLS and ONLY_OPEN_LINKS not in shape.lacks
    size = shape.page if cursor else min(first, shape.page)
    return _connection(name, "includeClosedPrs:true" * closed_too, size, cursor, fields)


def comments(shape: Shape, size: int, cursor: str | None, *, latest_first: bool) -> str:
    order = _BY_UPDATE if latest_first and UNSORTED_COMMENTS not in shape.lacks else ""
    number = "url" if "fullDatabaseId" in shape.lacks else "fullDatabaseId"
    fields = f"id {number} body createdAt updatedAt {_AUTHOR}"
    return _connection("comments", order, min(size, shape.page), cursor, fields)


def issue_fields(shape: Shape, comment_page: int = 10) -> str:
    plain = shape.only_known("number title state", _AUTHOR, "lastEditedAt")
    lists = shape.only_known("labels", "assignees", "subIssues", "blockedBy", LINKED_PULLS)
    recent = comments(shape, comment_page, None, latest_first=True)
    return " ".join([*plain, recent, *(nested(name, shape) for name in lists)])


def history_fields(shape: Shape) -> str:
    edit = "editedAt editor{__typename login}"
    labelled = "nodes{...on LabeledEvent{createdAt label{name}}}"
    fields = {
        "createdAt": "createdAt",
        "lastEditedAt": "lastEditedAt",
        "userContentEdits": _connection("userContentEdits", "", 100, None, edit),
        "timelineItems": f"timelineItems(last:100 itemTypes:[LABELED_EVENT]){{{labelled}}}",
    }
    return " ".join(fields[name] for name in shape.only_known(*fields))


def _pull_fields(shape: Shape) -> str:
    plain = shape.only_known(
        "number title state headRefName changedFiles", _AUTHOR, "isDraft", "isCrossRepository"
    )
    return " ".join([*plain, *(nested(name, shape) for name in shape.only_known(CLOSES))])


def numbered(kind: str, number: int, fields: str) -> str:
    return f"{kind}(number:{number}){{{fields}}}"


def ready_issues(shape: Shape, cursor: str | None) -> str:
    arguments = f"states:OPEN labels:{json.dumps([READY_LABEL, REWORK_LABEL, CLAIMED_LABEL])}"
    return _connection("issues", arguments, shape.page, cursor, issue_fields(shape))


def open_pulls(shape: Shape, cursor: str | None) -> str:
    return _connection("pullRequests", "states:OPEN", shape.page, cursor, _pull_fields(shape))


def merged_pulls(shape: Shape, cursor: str | None, wanted: int) -> str:
    arguments, size = f"states:MERGED {_BY_UPDATE}", min(wanted, shape.page)
    return _connection("pullRequests", arguments, size, cursor, _pull_fields(shape))


def author_of(comment_node_id: str) -> str:
    return f"node(id:{json.dumps(comment_node_id)}){{...on IssueComment{{{_AUTHOR}}}}}"
