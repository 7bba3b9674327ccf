"""GitHub's JSON as board values: GraphQL nodes, and what `gh issue list --json` prints."""

import json
from datetime import datetime
from typing import Any, TypeVar

from returns.result import Failure, Result, Success

from fleetrules.formats.text import BOM, parse_time
from fleetrules.model.board import Board, Comment, Issue, PullRequest
from fleetrules.model.trouble import Unknown

Node = dict[str, Any]
Scalar = TypeVar("Scalar", str, int)
# What a node of the wrong shape raises on its way through this module.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError)


def board_from_gh(
    issues: str, pull_requests: str, *, taken_at: datetime, viewer: str = "", repository: str = ""
) -> Result[Board, Unknown]:
    """A board from the output of these two commands:

    gh issue list --json number,title,state,labels,comments
    gh pr list --state all --json number,title,state,headRefName,changedFiles,author,\
isCrossRepository,closingIssuesReferences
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
    return Success(Board(taken_at, found, pulls, viewer))


def nodes(connection: Node | list[Any] | None) -> list[Any]:
    return connection["nodes"] if isinstance(connection, dict) else connection or []


def login(author: Node | None) -> str | None:
    if not author:
        return None
    return _typed(author["login"], str) + ("[bot]" if author.get("__typename") == "Bot" else "")


def comment(node: Node) -> Comment:
    created = parse_time(node["createdAt"])
    if created is None:
        raise ValueError("createdAt is not a time")
    return Comment(
        id=int(node.get("fullDatabaseId") or node["url"].rpartition("#issuecomment-")[2]),
        body=_typed(node["body"], str),
        author=login(node["author"]),
        association=_typed(node["authorAssociation"], str),
        created_at=created,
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
        # A blocker that we may not see comes as null; it may well be open.
        blocked_by=tuple(
            f"{_elsewhere(other, repository)}#{other['number']}" if other else "a hidden issue"
            for other in nodes(node.get("blockedBy"))
            if not other or other["state"] == "OPEN"
        ),
        comment_count=listed["totalCount"] if isinstance(listed, dict) else len(listed),
    )


def pull_request(node: Node, repository: str) -> PullRequest:
    # `gh pr list` has no association, but only a collaborator can push to the repository itself.
    implied = "COLLABORATOR" if node.get("isCrossRepository") is False else "NONE"
    return PullRequest(
        number=_typed(node["number"], int),
        branch=_typed(node["headRefName"], str),
        title=_typed(node["title"], str),
        state="merged" if node["state"] == "MERGED" else "open",
        changed_files=_typed(node["changedFiles"], int),
        closes=tuple(
            _typed(closed["number"], int)
            for closed in nodes(node.get("closingIssuesReferences"))
            if closed and not _elsewhere(closed, repository)
        ),
        author=login(node["author"]),
        association=_typed(node.get("authorAssociation", implied), str),
    )


def linked_pull_requests(issue_node: Node, repository: str) -> list[PullRequest]:
    """The pull requests linked to an issue that the list of our open ones does not show."""
    return [
        PullRequest(
            number=node["number"],
            state="merged" if node["state"] == "MERGED" else "open",
            closes=(issue_node["number"],),
            author=login(node["author"]),
            association=node["authorAssociation"],
            repository=_elsewhere(node, repository),
        )
        for node in nodes(issue_node["closedByPullRequestsReferences"])
        if node
        if node["state"] == "MERGED" or (node["state"] == "OPEN" and _elsewhere(node, repository))
    ]


def _elsewhere(node: Node, repository: str) -> str:
    """The node's repository, unless it is ours or we cannot tell."""
    if not repository or not (home := node.get("repository")):
        return ""
    name: str = home.get("nameWithOwner") or f"{home['owner']['login']}/{home['name']}"
    return "" if name.lower() == repository.lower() else name


def _typed(value: object, kind: type[Scalar]) -> Scalar:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return value
