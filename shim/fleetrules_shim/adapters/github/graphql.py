"""Our GraphQL queries, sent in as few requests as GitHub can bear.

Only numbers and GitHub's own cursors and ids go into a query.
"""

import json
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from fleetrules.board.github_json import MALFORMED, branch_name
from fleetrules.formats.text import one_line
from fleetrules.model.board import CLAIMED_LABEL, READY_LABEL, REWORK_LABEL, GitHubError
from fleetrules_shim.adapters.github.gh import Gh, GitHubFailed, Reply, errors_in
from fleetrules_shim.system.clock import Clock
from fleetrules_shim.system.programs import Work

PAGES = (5, 10, 25, 50, 100)
_READS_BEFORE_GROWING = 12  # good reads before a size that failed is tried again
UNSORTED_COMMENTS = "comments(orderBy)"
_ONLY_OPEN_LINKS = "closedByPullRequestsReferences(includeClosedPrs)"

# The fields and arguments that a server may lack or a token may not read, and what is lost.
OPTIONAL = {
    "blockedBy": "an open blocker does not hold an issue",
    "subIssues": "an open sub-issue does not hold its parent",
    "assignees": "hold-assigned holds nothing",
    "lastEditedAt": "a stranger's edit of an issue does not hold it",
    "userContentEdits": "anyone's edit of a stranger's issue holds it until it is labelled again",
    "timelineItems": (
        "an issue that a stranger has edited stays held, even if labelled again,"
        " and a new title holds none"
    ),
    "closedByPullRequestsReferences": (
        "a pull request that is in another repository or was merged long ago holds no issue"
    ),
    _ONLY_OPEN_LINKS: "a pull request that was merged long ago may hold no issue",
    "closingIssuesReferences": "a pull request may hold an issue only by its branch or title",
    "isDraft": "a draft pull request counts as a finished one",
    "isCrossRepository": "a pull request from a fork is not told from one of ours",
    "statusCheckRollup": "the checks of our pull requests are unknown",
    "contexts": "a failing check of our pull requests is not named",
    "mergeable": "the conflicts of our pull requests are unknown",
    "reviewDecision": "a review of our pull requests shows without regard to the branch's rules",
    "latestOpinionatedReviews": "a review of our pull requests shows only where one is required",
    "baseRef": "failing checks are repaired even while the base branch fails them too",
    "commit": "a review that asks for changes starts no repair",
    "defaultBranchRef": "unless base-branch is set, a brief does not name the branch to aim at",
    "fullDatabaseId": "every hold works; a comment's id is taken from its address",
    UNSORTED_COMMENTS: "every hold works, but each wake reads every comment again",
}

LINKED_PULLS, CLOSES = "closedByPullRequestsReferences", "closingIssuesReferences"
_AUTHOR = "author{__typename login} authorAssociation"
_REVIEWS = "latestOpinionatedReviews"
_LAST_RENAMING = (
    "timelineItems(last:1 itemTypes:[RENAMED_TITLE_EVENT])"
    "{nodes{...on RenamedTitleEvent{createdAt actor{__typename login}}}}"
)
_EACH_CHECK = (
    "contexts(first:100){nodes{...on CheckRun{name conclusion} ...on StatusContext{context state}}}"
)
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

Error = dict[str, Any]
_LOGIN_ERRORS = ("FORBIDDEN", "INSUFFICIENT_SCOPES", "UNAUTHENTICATED")
_SCHEMA_CODES = ("undefinedField", "undefinedType", "argumentNotAccepted")
# GitHub's words, then those of GraphQL's reference implementation. Older servers give no code.
_NOT_IN_SCHEMA = (
    r"Field '(?P<field>\w+)' doesn't (exist on type|accept argument '(?P<argument>\w+)')",
    r"Argument '(?P<argument>\w+)' on Field '(?P<field>\w+)' has an invalid value",
    r"Cannot query field .(?P<field>\w+). on type",
    r"Unknown argument .(?P<argument>\w+). on field .\w+\.(?P<field>\w+)",
)

MAX_REQUESTS = 500
MAX_SPARE_REQUESTS = 100
# GitHub answers a query that is too heavy as it answers in an outage, so each retry also shrinks.
_RETRY_SECONDS = (0.5, 1, 1, 2)


class Stub(Exception):
    """This `gh` is the fleet's test stub."""


class Shape(NamedTuple):
    """What this server can bear: the size of a page, and the optional fields that it lacks.

    `grows_in` counts down the good reads until a larger page is tried.
    """

    page: int = PAGES[-1]
    grows_in: int = 0
    lacks: frozenset[str] = frozenset()

    def after_failure(self) -> "Shape":
        smaller = max((size for size in PAGES if size < self.page), default=self.page)
        return self._replace(page=smaller, grows_in=_READS_BEFORE_GROWING)

    def after_answer(self) -> "Shape":
        larger = min((size for size in PAGES if size > self.page), default=self.page)
        return self if self.grows_in else self._replace(page=larger)

    def after_read(self) -> "Shape":
        return self._replace(grows_in=max(0, self.grows_in - 1))

    def only_known(self, *fields: str) -> list[str]:
        return [field for field in fields if field not in self.lacks]


class Ask(NamedTuple):
    """One field of a query, and what to do with its answer.

    `take` gets the answer, or None if the thing does not exist, and may add further asks.
    """

    field: Callable[[Shape], str]
    take: Callable[[Any], None]
    weight: float = 0  # a request carries as much weight as a page has rows
    in_repository: bool = True
    counted: bool = True  # towards MAX_REQUESTS


class Batches:
    """Sends many small asks as few requests, and shrinks them when GitHub cannot cope.

    `shape` keeps what the answers have taught us, also after a read that fails. `meanwhile` is
    called while a request is under way.
    """

    def __init__(
        self, gh: Gh, repository: str, clock: Clock, shape: Shape, meanwhile: Work | None = None
    ) -> None:
        self._gh, self._repository, self._clock, self._meanwhile = gh, repository, clock, meanwhile
        self._waiting: list[Ask] = []
        self._spare: list[tuple[int, Ask]] = []
        self._retries = list(_RETRY_SECONDS)
        self._requests = self._spare_requests = 0
        self._early: threading.Thread | None = None
        self._early_replies: dict[str, Reply | None] = {}
        self.second_query = ""
        self.shape = shape
        self.viewer = ""  # empty until a request has been answered
        self.full_name = repository  # as GitHub spells it, which differs after a rename
        self.repository_id: int | None = None
        self.has_issues, self.default_branch = True, ""
        self.scopes: tuple[str, ...] = ()
        self.skew_sample: tuple[datetime, datetime] | None = None  # GitHub's time, and ours then

    def ask(self, ask: Ask) -> None:
        self._waiting.append(ask)

    def ask_if_spare(self, ask: Ask, size: int) -> None:
        """Ask for a list that a stranger can make long, while spare requests last.

        `size` is the list's length: the shortest lists are read first.
        """
        self._spare.append((size, ask._replace(counted=False)))

    def send_early(self, query: str) -> None:
        """Send the query that the second request is likely to be, alongside the first request.

        The reply is used only if the second request is that very query.
        """

        def send() -> None:
            with suppress(GitHubFailed):  # it is then sent again in its turn
                reply = self._gh.query(query, self._repository)
                # By the time the reply is used, its date says little about our clock.
                self._early_replies[query] = reply and reply._replace(date=None)

        self._early = threading.Thread(target=send, daemon=True)
        self._early.start()

    def drain(self, *, spare: bool = True) -> None:
        """Send requests until every ask is answered. Raises GitHubFailed or Stub.

        With `spare` false, the asks of `ask_if_spare` only fill up requests that are sent anyway.
        """
        while self._waiting or (spare and self._spare_asks()):
            batch = self._next_batch()
            data = self._send(batch)
            if data is None:
                continue
            spare_ones = max(0, len(batch) - len(self._waiting))
            self._spare_requests += bool(spare_ones)
            del self._waiting[: len(batch)], self._spare[:spare_ones]
            self._take(batch, data)
            del data  # or two pages are in memory at once

    def _spare_asks(self) -> list[Ask]:
        self._spare.sort(key=lambda entry: entry[0])
        return [ask for _, ask in self._spare] if self._spare_requests < MAX_SPARE_REQUESTS else []

    def _next_batch(self) -> list[Ask]:
        asks, weight = self._waiting + self._spare_asks(), 0.0
        for count, ask in enumerate(asks):
            weight += ask.weight
            if count and weight > self.shape.page:
                return asks[:count]
        return asks

    def _take(self, batch: list[Ask], data: Any) -> None:
        try:
            repository = data["repository"]
            self.viewer, self.full_name = data["viewer"]["login"], repository["nameWithOwner"]
            self.repository_id = repository["databaseId"]
            self.has_issues = repository["hasIssuesEnabled"]
            self.default_branch = branch_name(
                (repository.get("defaultBranchRef") or {}).get("name")
            )
            for index, ask in enumerate(batch):
                ask.take((repository if ask.in_repository else data)[f"a{index}"])
        except MALFORMED as error:
            raise GitHubFailed(GitHubError("outage", f"a malformed reply: {error!r}")) from error
        self.shape = self.shape.after_answer()

    def _send(self, batch: list[Ask]) -> Any:
        """The reply's data, or None after changing the shape so that a retry may succeed."""
        self._requests += any(ask.counted for ask in batch)
        if self._requests > MAX_REQUESTS:
            raise GitHubFailed(GitHubError("too_large", f"it takes over {MAX_REQUESTS} requests"))
        try:
            reply = self._reply_to(self._query(batch))
        except GitHubFailed as failure:
            return self._retry_or_fail(failure.error)
        if reply is None:
            if self._requests == 1 and not self.viewer:
                raise Stub
            raise GitHubFailed(GitHubError("outage", "gh printed nothing"))
        self.scopes = reply.scopes
        if reply.date:
            self.skew_sample = reply.date, self._clock.now()

        harmful = [error for error in errors_in(reply.body) if not _is_harmless(error)]
        if lacking := can_do_without(harmful) - self.shape.lacks:
            self.shape = self.shape._replace(lacks=self.shape.lacks | lacking)
            return None
        data = reply.body.get("data") if isinstance(reply.body, dict) else None
        if harmful or not data:
            return self._retry_or_fail(_failure_in(harmful))
        return data

    def _reply_to(self, query: str) -> Reply | None:
        if self.viewer and not self.second_query:
            self.second_query = query
            if reply := self._early_replies.pop(query, None):
                return reply
        try:
            return self._gh.query(query, self._repository, self._meanwhile)
        finally:
            if self._early:
                self._early.join()

    def _query(self, batch: list[Ask]) -> str:
        fields = {True: ["nameWithOwner databaseId hasIssuesEnabled"], False: ["viewer{login}"]}
        fields[True] += (f"{name}{{name}}" for name in self.shape.only_known("defaultBranchRef"))
        for index, ask in enumerate(batch):
            fields[ask.in_repository].append(f"a{index}:{ask.field(self.shape)}")
        return (
            f"query($owner:String!,$name:String!){{{' '.join(fields[False])}"
            f" repository(owner:$owner,name:$name){{{' '.join(fields[True])}}}}}"
        )

    def _retry_or_fail(self, error: GitHubError) -> None:
        if error.cause == "refused" and error.detail.startswith("HTTP 403"):
            error = replace(error, cause="login")  # a read is forbidden only to the wrong login
        if error.cause not in ("outage", "timeout") or error.retry_at:
            raise GitHubFailed(error)
        self.shape = self.shape.after_failure()
        if not self._retries:
            raise GitHubFailed(error)
        self._clock.sleep(self._retries.pop(0))


def check_size(count: int, limit: int, what: str) -> None:
    """Fail the read if `count` is over the limit."""
    if count > limit:
        raise GitHubFailed(GitHubError("too_large", f"{count:,} {what}; the limit is {limit:,}"))


# The pieces of a query


def _connection(name: str, arguments: str, size: int, cursor: str | None, fields: str) -> str:
    after = f" after:{json.dumps(cursor)}" if cursor else ""
    page = "totalCount pageInfo{hasNextPage endCursor}"
    return f"{name}(first:{size}{after} {arguments}){{{page} nodes{{{fields}}}}}"


def nested(name: str, shape: Shape, cursor: str | None = None) -> str:
    first, fields = NESTED[name]
    closed_too = name == LINKED_PULLS and _ONLY_OPEN_LINKS not in shape.lacks
    size = shape.page if cursor else min(first, shape.page)
    return _connection(name, "includeClosedPrs:true" if closed_too else "", size, cursor, fields)


def comments(shape: Shape, size: int, cursor: str | None, *, latest_first: bool) -> str:
    order = _BY_UPDATE if latest_first and UNSORTED_COMMENTS not in shape.lacks else ""
    number = "url" if "fullDatabaseId" in shape.lacks else "fullDatabaseId"
    fields = f"id {number} body createdAt updatedAt {_AUTHOR}"
    return _connection("comments", order, min(size, shape.page), cursor, fields)


def issue_fields(shape: Shape, comment_page: int = 10) -> str:
    plain = shape.only_known("number title body state", _AUTHOR, "lastEditedAt")
    plain += [_LAST_RENAMING for _ in shape.only_known("timelineItems")]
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


def standing_fields(shape: Shape) -> str:
    commit = "" if "commit" in shape.lacks else "commit{oid}"
    checks = "" if "contexts" in shape.lacks else _EACH_CHECK
    fields = {
        "labels": _connection("labels", "", 100, None, "name"),
        "statusCheckRollup": f"statusCheckRollup{{state {checks}}}",
        "mergeable": "mergeable",
        "reviewDecision": "reviewDecision",
        _REVIEWS: f"{_REVIEWS}(first:20){{nodes{{state submittedAt {_AUTHOR} {commit}}}}}",
    }
    if "statusCheckRollup" not in shape.lacks:
        fields["baseRef"] = "baseRef{target{...on Commit{statusCheckRollup{state}}}}"
    return " ".join(["headRefOid baseRefName", *map(fields.__getitem__, shape.only_known(*fields))])


def numbered(kind: str, number: int, fields: str) -> str:
    return f"{kind}(number:{number}){{{fields}}}"


def state_of(number: int) -> str:
    """The two kinds have states of different types, so each needs a name of its own."""
    fields = "...on Issue{issue:state} ...on PullRequest{pull:state}"
    return numbered("issueOrPullRequest", number, fields)


def ready_issues(shape: Shape, cursor: str | None) -> str:
    arguments = f"states:OPEN labels:{json.dumps([READY_LABEL, REWORK_LABEL, CLAIMED_LABEL])}"
    return _connection("issues", arguments, shape.page, cursor, issue_fields(shape))


def outline(shape: Shape, comment_page: int = 10) -> str:
    return f"number title state {_AUTHOR} {comments(shape, comment_page, None, latest_first=True)}"


def open_issues(shape: Shape, cursor: str | None) -> str:
    return _connection("issues", "states:OPEN", shape.page, cursor, outline(shape))


def open_pulls(shape: Shape, cursor: str | None) -> str:
    return _connection("pullRequests", "states:OPEN", shape.page, cursor, _pull_fields(shape))


def merged_pulls(shape: Shape, cursor: str | None, wanted: int) -> str:
    arguments, size = f"states:MERGED {_BY_UPDATE}", min(wanted, shape.page)
    return _connection("pullRequests", arguments, size, cursor, _pull_fields(shape))


def author_of(comment_node_id: str) -> str:
    return f"node(id:{json.dumps(comment_node_id)}){{...on IssueComment{{{_AUTHOR}}}}}"


# The errors in a reply


def _is_harmless(error: Error) -> bool:
    """Whether an error is only a deleted issue or comment, or a link or check that is hidden."""
    if str(error.get("message")).startswith("Could not resolve to an Issue"):
        return True  # by its words, since GitHub documents no shape for it
    match error.get("type"), error.get("path"):
        case "NOT_FOUND", ["repository", str()]:
            return True
        case "NOT_FOUND", [str(alias)]:
            return alias != "repository"
        case "NOT_FOUND" | "FORBIDDEN", [*_, str(name), "nodes", int()]:
            return name in (*NESTED, "contexts") and name != "labels"
    return False


def can_do_without(errors: list[Error]) -> set[str]:
    """The optional fields and arguments that these errors are about."""
    names = (_unknown_names(error) or _forbidden_field(error) for error in errors)
    found = (next((name for name in each if name in OPTIONAL), None) for each in names)
    return {name for name in found if name}


def _forbidden_field(error: Error) -> list[str]:
    match error.get("type"), error.get("path"):
        case "FORBIDDEN" | "INSUFFICIENT_SCOPES", [*_, str(name)]:
            return [name]
    return []


def _failure_in(errors: list[Error]) -> GitHubError:
    """The failure that a reply's errors amount to."""
    if not errors:
        return GitHubError("outage", "a reply without data")
    if unknown := next(filter(_unknown_names, errors), None):
        lacking = one_line(str(unknown.get("message")))
        return GitHubError("refused", f"this server is too old, and must be upgraded: {lacking}")
    kind, detail = errors[0].get("type"), one_line(str(errors[0].get("message")))
    if kind == "NOT_FOUND":
        return GitHubError("not_found", detail)
    return GitHubError("login" if kind in _LOGIN_ERRORS else "outage", detail)


def _unknown_names(error: Error) -> list[str]:
    """The field or argument that the schema lacks, then the fields around it; else nothing."""
    path = error.get("path")
    around = list(map(str, path[::-1])) if isinstance(path, list) else []
    for pattern in _NOT_IN_SCHEMA:
        if found := re.match(pattern, str(error.get("message"))):
            field, argument = found["field"], found.groupdict().get("argument")
            return [f"{field}({argument})", field, *around]
    match error.get("extensions"):
        case {"code": code, **details} if code in _SCHEMA_CODES:
            return [str(details.get("fieldName")), *around]
    return []
