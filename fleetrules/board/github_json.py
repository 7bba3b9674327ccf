"""Parses GitHub's JSON into board values, and trims threads to what a plan can depend on.

The JSON is either GraphQL nodes, or what `gh issue list --json` prints.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any, Literal

from returns.result import Failure, Result, Success

from fleetrules.board.survey import INSIDERS
from fleetrules.formats.dependencies import stated_in
from fleetrules.formats.protocol import MANAGERS_CLAIM, patch, read_comment, read_status
from fleetrules.formats.text import BOM, one_line, parse_time, split_lines
from fleetrules.model.board import (
    BRANCH_PATTERN,
    READY_LABEL,
    REWORK_LABEL,
    Board,
    Comment,
    Issue,
    PullRequest,
    Review,
)
from fleetrules.model.trouble import Unknown, explains_failure

Node = dict[str, Any]
# What this module's functions raise for a node of the wrong shape.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError)
# Listed as an issue's blocker while strangers have put more on the issue than one read can take.
UNREAD = "comments or links that are not all read yet"
# How much we keep from authors who may be strangers, as measured by `_parsed_size`.
_ROOM_IN_COMMENT = 6_000
_ROOM_IN_THREAD = 30_000
_ROOM_ON_BOARD = 500_000
_SHORTENED = "<!-- fleetrules kept only a part of this comment -->"
_MAX_LINES = 1_000  # past these only a claim is looked for
_LONGEST_LINE = 600  # more than a request for a rule may have
_CHECKS: dict[str, Literal["passing", "failing", "pending"]] = {
    "SUCCESS": "passing",
    "FAILURE": "failing",
    "ERROR": "failing",
    "PENDING": "pending",
    "EXPECTED": "pending",
}
_FAILED_CHECK = {"FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE", "ACTION_REQUIRED"}
_MAX_CHECKS_NAMED = 20
_REVIEWS: dict[str, Literal["approved", "changes_requested"]] = {
    "CHANGES_REQUESTED": "changes_requested",  # it outranks another reviewer's approval
    "APPROVED": "approved",
}


@explains_failure
def board_from_gh(
    issues: str, pull_requests: str, *, taken_at: datetime, viewer: str = "", repository: str = ""
) -> Result[Board, Unknown]:
    """A board from the output of these two commands:

    gh issue list --json number,title,state,labels,comments
    gh pr list --state all --json number,title,state,headRefName,changedFiles,author,\
isCrossRepository,closingIssuesReferences

    These are used too if given: an issue's `author`, `assignees` and `body`, a pull request's
    `isDraft` and `labels`. A dependency that a body states holds only if it is listed, and open.
    """
    place = "the issues"
    try:
        found = [
            issue(node, repository, tuple(map(comment, nodes(node["comments"]))))
            for node in json.loads(issues.removeprefix(BOM))
        ]
        place = "the pull requests"
        listed = json.loads(pull_requests.removeprefix(BOM))
        pulls = tuple(pull_request(n, repository) for n in listed if n["state"] != "CLOSED")
    except KeyError as error:
        return Failure(Unknown(place, f"the field {error} is missing; add it to --json"))
    except (*MALFORMED, RecursionError) as error:
        return Failure(Unknown(place, f"not the JSON that gh prints ({error})"))
    still_open = {each.number for each in found if each.state == "open"}
    still_open |= {pull.number for pull in pulls if pull.state == "open"}
    held = (
        blocked_by(i, still_open.intersection(stated_in(i.body or "", i.number))) for i in found
    )
    return Success(Board(taken_at, tuple(held), pulls, viewer, repository=repository))


def blocked_by(issue: Issue, numbers: Iterable[int]) -> Issue:
    """The issue with these open dependencies among its blockers."""
    more = [name for number in sorted(numbers) if (name := f"#{number}") not in issue.blocked_by]
    return replace(issue, blocked_by=(*issue.blocked_by, *more)) if more else issue


def nodes(connection: Node | list[Any] | None) -> list[Any]:
    return connection["nodes"] if isinstance(connection, dict) else connection or []


def next_cursor(page: Node) -> str | None:
    """Where a list's next page begins; None after its last."""
    return str(page["pageInfo"]["endCursor"]) if page["pageInfo"]["hasNextPage"] else None


def login(author: Node | None) -> str | None:
    if not author:
        return None
    name: str = author["login"]
    return name + ("[bot]" if author.get("__typename") == "Bot" else "")


def comment_id(node: Node) -> str:
    return str(node.get("fullDatabaseId") or node["url"].rpartition("#issuecomment-")[2])


def comment(node: Node) -> Comment:
    return Comment(
        id=int(comment_id(node)),
        body=node["body"],
        author=login(node["author"]),
        association=node["authorAssociation"],
        created_at=_time(node["createdAt"]),
        updated_at=parse_time(node.get("updatedAt", "")),
    )


def issue(node: Node, repository: str, comments: tuple[Comment, ...]) -> Issue:
    listed = node["comments"]
    return Issue(
        number=node["number"],
        title=node["title"],
        labels=tuple(label["name"] for label in nodes(node["labels"])),
        comments=comments,
        state="open" if node["state"] == "OPEN" else "closed",
        blocked_by=_still_open(node.get("blockedBy"), repository),
        comment_count=listed["totalCount"] if isinstance(listed, dict) else len(listed),
        open_children=_still_open(node.get("subIssues"), repository),
        assignees=tuple(who["login"] for who in nodes(node.get("assignees")) if who),
        author=login(node.get("author")),
        association=node.get("authorAssociation", "NONE"),
        author_edited_at=max(
            filter(None, (_author_edited_at(node), renamed_at(node))), default=None
        ),
        approved_at=_approved_at(node),
        body=node.get("body"),
    )


def _still_open(linked: Node | list[Any] | None, repository: str) -> tuple[str, ...]:
    # An issue that we may not see comes as null; it may well be open.
    return tuple(
        f"{_foreign_repository(other, repository)}#{other['number']}" if other else "a hidden issue"
        for other in nodes(linked)
        if not other or other["state"] == "OPEN"
    )


def _author_edited_at(node: Node) -> datetime | None:
    """When the issue's author last edited its body. If unclear, the latest possible time."""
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


def renamed_at(node: Node) -> datetime | None:
    """When the issue got its title, if that was by a change that its author may have made."""
    for event in filter(None, nodes(node.get("renamed"))):
        if login(event["actor"]) in (None, login(node.get("author"))):
            return _time(event["createdAt"])
    return None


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
    pull = PullRequest(
        number=node["number"],
        branch=node["headRefName"],
        title=node["title"],
        state="merged" if node["state"] == "MERGED" else "open",
        changed_files=node["changedFiles"],
        closes=closed_issues(node, repository),
        author=login(node["author"]),
        association=node.get("authorAssociation", implied),
        draft=node.get("isDraft") is True,
        from_fork=node.get("isCrossRepository") is True,
    )
    return with_standing(pull, {"labels": node["labels"]}) if "labels" in node else pull


def with_standing(pull: PullRequest, node: Node) -> PullRequest:
    """Add a pull request's labels, checks, conflicts and review, as far as the node has them."""
    # `reviewDecision` is null where no review is required.
    reviews = nodes(node.get("latestOpinionatedReviews"))
    verdicts = {each["state"] for each in reviews if each and each["authorAssociation"] in INSIDERS}
    if decision := node.get("reviewDecision"):
        verdicts = {decision}
    return replace(
        pull,
        labels=tuple(label["name"] for label in nodes(node.get("labels"))),
        checks=_checks(node),
        conflicts={"CONFLICTING": True, "MERGEABLE": False}.get(node.get("mergeable", "")),
        review=next((word for state, word in _REVIEWS.items() if state in verdicts), None),
        failing_checks=_failing_checks(node),
        head=node.get("headRefOid") or "",
        base=branch_name(node.get("baseRefName")),
        base_checks=_checks((node.get("baseRef") or {}).get("target") or {}),
        change_requests=tuple(
            _review(each) for each in reviews if each and each["state"] == "CHANGES_REQUESTED"
        ),
    )


def _checks(node: Node) -> Literal["passing", "failing", "pending"] | None:
    return _CHECKS.get((node.get("statusCheckRollup") or {}).get("state", ""))


def _failing_checks(node: Node) -> tuple[str, ...] | None:
    """The first names. A token may be shown that the checks fail, and not which of them."""
    if (checks := _checks(node)) != "failing":
        return None if checks is None else ()
    results: dict[str, set[str]] = {}
    for check in filter(None, nodes(node["statusCheckRollup"].get("contexts")) or ()):
        name = one_line(check.get("name") or check.get("context") or "", 100)
        results.setdefault(name, set()).add(check.get("conclusion") or check.get("state"))
    # A run that a newer one has replaced stays in the list, as cancelled.
    failing = (
        name
        for name, found in results.items()
        if name and (found & _FAILED_CHECK or found == {"CANCELLED"})
    )
    return tuple(failing)[:_MAX_CHECKS_NAMED] or None


def _review(node: Node) -> Review:
    commit = (node.get("commit") or {}).get("oid", "")
    return Review(
        _time(node["submittedAt"]), commit, login(node["author"]), node["authorAssociation"]
    )


def branch_name(name: str | None) -> str:
    """The name, if it is plain enough to stand in a brief's commands."""
    return name if name and re.fullmatch(BRANCH_PATTERN, name) else ""


def closed_issues(pull_node: Node, repository: str) -> tuple[int, ...]:
    return tuple(
        closed["number"]
        for closed in nodes(pull_node.get("closingIssuesReferences"))
        if closed and not _foreign_repository(closed, repository)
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
            repository=_foreign_repository(node, repository),
        )
        for node in nodes(issue_node.get("closedByPullRequestsReferences"))
        if node and node["state"] != "CLOSED"
    ]


def _foreign_repository(node: Node, repository: str) -> str:
    """The name of the node's repository; empty if it is ours, or if we cannot tell."""
    if not repository or not (home := node.get("repository")):
        return ""
    name: str = home.get("nameWithOwner") or f"{home['owner']['login']}/{home['name']}"
    return "" if name.lower() == repository.lower() else name


def _time(text: str) -> datetime:
    if (time := parse_time(text)) is None:
        raise ValueError(f"{text[:40]!r} is not a time")
    return time


# Trimming threads, so that caches and recordings stay small


def relevant_part(body: str) -> str | None:
    """The part of a comment that a plan can use: None for prose, the first line for a status."""
    lines = read_comment(Comment(0, body))
    if len(lines) == 1 and lines[0].kind == "status" and lines[0].place[1] == 0:
        return split_lines(body)[0]
    return body if lines else None


def is_oversized(body: str) -> bool:
    """Whether a comment is too large to keep whole if its author may be a stranger."""
    return _parsed_size(body) > _ROOM_IN_COMMENT


def shortened(body: str) -> str:
    """Cut an oversized comment down to its first claim and the other protocol lines that fit.

    Those other lines are kept because `trusted-authors` may name the author.
    """
    text = split_lines(body)
    late_claims = (
        line for line in text[_MAX_LINES:] if "taking:" in line and has_claim(Comment(0, line))
    )
    text[_MAX_LINES:] = list(islice(late_claims, 1))
    lines = read_comment(Comment(0, "\n".join(text)))
    first_claim = next((line for line in lines if line.kind == "claim"), None)
    parts, room = [], _ROOM_IN_COMMENT
    for line in lines:
        if line is first_claim or (room > 0 and line.kind != "claim"):
            part = text[line.place[1]].lstrip()[:_LONGEST_LINE]
            parts.append(patch("", f"{part}\n") if line.kind == "patch" else part)
            room -= _parsed_size(parts[-1])
    return "\n".join([*parts, _SHORTENED])


def is_shortened(body: str) -> bool:
    return _SHORTENED in split_lines(body)


def comments_to_drop(comments: list[Comment], *, on_board: bool) -> list[Comment]:
    """The comments to drop when possible strangers have written more than a thread has room for.

    The authors share the room evenly and keep their latest comments, so a flood displaces only
    itself. The earliest claim always stays: it holds the issue, and beats any later one.
    """
    room = _ROOM_ON_BOARD if on_board else _ROOM_IN_THREAD
    sizes = {comment.id: _parsed_size(comment.body) for comment in comments}
    if sum(sizes.values()) <= room:
        return []
    oldest_first = sorted(comments, key=lambda comment: comment.id)
    first_claim = next(filter(has_claim, oldest_first), None)
    used, ranks, left_out = Counter[str | None](), {}, []
    for comment in reversed(oldest_first):
        used[comment.author] += sizes[comment.id]
        ranks[comment.id] = used[comment.author]
    for comment in sorted(oldest_first, key=lambda comment: ranks[comment.id]):
        room -= sizes[comment.id]
        if room < 0 and comment is not first_claim:
            left_out.append(comment)
    return left_out


def has_claim(comment: Comment) -> bool:
    return any(line.kind == "claim" for line in read_comment(comment))


def has_managers_claim(comment: Comment) -> bool:
    """Whether the comment holds a live claim by a manager, not by a person or another tool."""
    return MANAGERS_CLAIM in comment.body and has_claim(comment)


def _parsed_size(body: str) -> int:
    """Roughly the bytes of memory that a comment takes once it is parsed."""
    return 200 + len(body) + 100 * max(body.count("\n"), body.count("\r"))


def without_old_statuses(comments: Iterable[Comment]) -> tuple[Comment, ...]:
    """Drop old one-line status comments, of which the shell script left thousands.

    For each author and manager, keep the last one posted and the one with the latest wake time.
    These are the same comment unless a clock has been wrong.
    """
    kept: set[Comment] = set()
    statuses: dict[tuple[str | None, str], dict[Comment, datetime]] = {}
    for comment in comments:
        bare = comment.body.startswith("in-progress ") and len(split_lines(comment.body)) == 1
        if bare and (status := read_status(comment.body)):
            statuses.setdefault((comment.author, status.identity), {})[comment] = status.wake
        else:
            kept.add(comment)
    for wakes in statuses.values():
        kept.add(max(wakes, key=lambda comment: comment.id))
        kept.add(max(wakes.items(), key=lambda entry: (entry[1], entry[0].id))[0])
    return tuple(sorted(kept, key=lambda comment: comment.id))
