"""GitHub's JSON as board values: GraphQL nodes, and what `gh issue list --json` prints."""

import json
from datetime import datetime
from typing import Any, TypeVar

from returns.result import Failure, Result, Success

from fleetrules.formats.text import BOM, parse_time
from fleetrules.model.board import READY_LABEL, REWORK_LABEL, Board, Comment, Issue, PullRequest
from fleetrules.model.trouble import Unknown, explains_failure

Node = dict[str, Any]
Scalar = TypeVar("Scalar", str, int)
# What a node of the wrong shape raises on its way through this module.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError)


@explains_failure
def board_from_gh(
    issues: str, pull_requests: str, *, taken_at: datetime, viewer: str = "", repository: str = ""
) -> Result[Board, Unknown]:
    """A board from the output of these two commands:

    gh issue list --json number,title,state,labels,comments
    gh pr list --state all --json number,title,state,headRefName,changedFiles,author,\
isCrossRepository,closingIssuesReferences

    These are used too if given: an issue's `author` and `assignees`, a pull request's `isDraft`.
    """
    place = "the issues"
    try:
        found = tuple(
            issue(node, repository, tuple(map(comment, nodes(node["comments"]))))
            for node in json.loads(issues.removeprefix(BOM))
        )
        place = "the pull requests"
        listed = json.loads(pull_requests.removeprefix(BOM))
        pulls = tuple(pull_request(n, repository) for n in listed if n["state"] != "CLOSED")
    except KeyError as error:
        return Failure(Unknown(place, f"the field {error} is missing; add it to --json"))
    except (*MALFORMED, RecursionError) as error:
        return Failure(Unknown(place, f"not the JSON that gh prints ({error})"))
    return Success(Board(taken_at, found, pulls, viewer, repository=repository))


def nodes(connection: Node | list[Any] | None) -> list[Any]:
    return connection["nodes"] if isinstance(connection, dict) else connection or []


def login(author: Node | None) -> str | None:
    if not author:
        return None
    return _typed(author["login"], str) + ("[bot]" if author.get("__typename") == "Bot" else "")


def comment_id(node: Node) -> str:
    return _typed(node.get("fullDatabaseId") or node["url"].rpartition("#issuecomment-")[2], str)


def comment(node: Node) -> Comment:
    return Comment(
        id=int(comment_id(node)),
        body=_typed(node["body"], str),
        author=login(node["author"]),
        association=_typed(node["authorAssociation"], str),
        created_at=_time(node["createdAt"]),
        updated_at=parse_time(node.get("updatedAt", "")),
    )


def issue(node: Node, repository: str, comments: tuple[Comment, ...]) -> Issue:
    listed = node["comments"]
    return Issue(
        number=_typed(node["number"], int),
        title=_typed(node["title"], str),
        labels=tuple(_typed(label["name"], str) for label in nodes(node["labels"])),
        comments=comments,
        state="open" if node["state"] == "OPEN" else "closed",
        blocked_by=_still_open(node.get("blockedBy"), repository),
        comment_count=listed["totalCount"] if isinstance(listed, dict) else len(listed),
        open_children=_still_open(node.get("subIssues"), repository),
        assignees=tuple(_typed(who["login"], str) for who in nodes(node.get("assignees")) if who),
        author=login(node.get("author")),
        association=_typed(node.get("authorAssociation", "NONE"), str),
        author_edited_at=_author_edited_at(node),
        approved_at=_approved_at(node),
    )


def _still_open(linked: Node | list[Any] | None, repository: str) -> tuple[str, ...]:
    # An issue that we may not see comes as null; it may well be open.
    return tuple(
        f"{_elsewhere(other, repository)}#{other['number']}" if other else "a hidden issue"
        for other in nodes(linked)
        if not other or other["state"] == "OPEN"
    )


def _author_edited_at(node: Node) -> datetime | None:
    """Where the history does not tell, the latest time at which it can have been."""
    if not node.get("lastEditedAt"):
        return None
    history = node.get("userContentEdits")
    edits = nodes(history)  # the latest first
    if not edits or not all(edits):
        return _time(node["lastEditedAt"])
    if isinstance(history, dict) and history["pageInfo"]["hasNextPage"]:
        edits = [*edits, edits[-1] | {"editor": None}]  # anyone may have made the earlier ones
    elif len(edits) > 1 and edits[-1]["editedAt"] == node.get("createdAt"):
        edits = edits[:-1]  # GitHub lists the original text as an edit
    suspects = (None, login(node.get("author")))  # None is a deleted account
    times = (_time(edit["editedAt"]) for edit in edits if login(edit["editor"]) in suspects)
    return max(times, default=None)


def _approved_at(node: Node) -> datetime | None:
    times = (
        _time(event["createdAt"])
        for event in nodes(node.get("timelineItems"))
        if event and event["label"]["name"].lower() in (READY_LABEL, REWORK_LABEL)
    )
    return max(times, default=None)


def pull_request(node: Node, repository: str) -> PullRequest:
    # `gh pr list` has no association, but only a collaborator can push to the repository itself.
    implied = "COLLABORATOR" if node.get("isCrossRepository") is False else "NONE"
    return PullRequest(
        number=_typed(node["number"], int),
        branch=_typed(node["headRefName"], str),
        title=_typed(node["title"], str),
        state="merged" if node["state"] == "MERGED" else "open",
        changed_files=_typed(node["changedFiles"], int),
        closes=closed_issues(node, repository),
        author=login(node["author"]),
        association=_typed(node.get("authorAssociation", implied), str),
        draft=node.get("isDraft") is True,
        from_fork=node.get("isCrossRepository") is True,
    )


def closed_issues(pull_node: Node, repository: str) -> tuple[int, ...]:
    return tuple(
        _typed(closed["number"], int)
        for closed in nodes(pull_node.get("closingIssuesReferences"))
        if closed and not _elsewhere(closed, repository)
    )


def linked_pull_requests(issue_node: Node, repository: str) -> list[PullRequest]:
    """The open and merged pull requests that an issue says will close it."""
    return [
        PullRequest(
            number=node["number"],
            state="merged" if node["state"] == "MERGED" else "open",
            closes=(issue_node["number"],),
            author=login(node["author"]),
            association=node["authorAssociation"],
            repository=_elsewhere(node, repository),
        )
        for node in nodes(issue_node.get("closedByPullRequestsReferences"))
        if node and node["state"] != "CLOSED"
    ]


def _elsewhere(node: Node, repository: str) -> str:
    """The node's repository, unless it is ours or we cannot tell."""
    if not repository or not (home := node.get("repository")):
        return ""
    name: str = home.get("nameWithOwner") or f"{home['owner']['login']}/{home['name']}"
    return "" if name.lower() == repository.lower() else name


def _time(text: str) -> datetime:
    if (time := parse_time(text)) is None:
        raise ValueError(f"{text[:40]!r} is not a time")
    return time


def _typed(value: object, kind: type[Scalar]) -> Scalar:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return value
