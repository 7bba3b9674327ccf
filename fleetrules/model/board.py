"""The repository's issues and pull requests at one moment."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal, TypeVar

from fleetrules.model.checked import Checked

READY_LABEL = "fleet:ready"
CLAIMED_LABEL = "fleet:claimed"
REWORK_LABEL = "fleet:rework"
BRANCH_PATTERN = r"(?!.*\.\.)\w[\w./+-]{0,199}"  # it is safe in a shell, where a brief names it
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Cause = Literal[
    "login",
    "unexplained",
    "rate_limit",
    "outage",
    "timeout",
    "not_found",
    "refused",
    "too_large",
    "no_gh",
]


@dataclass(frozen=True, slots=True)
class Comment(Checked):
    """A comment. Ids grow with time. `author` is None for a deleted account."""

    id: int
    body: str
    author: str | None = None
    association: str = "NONE"  # GitHub's word for its author, such as `OWNER` or `MEMBER`
    created_at: datetime = EPOCH
    updated_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Issue(Checked):
    """An issue. `gone` means deleted, transferred or really a pull request.

    `comments` may leave out those without a protocol line, or their text; `comment_count` counts
    them all.
    `blocked_by` and `open_children` name open blockers and sub-issues, as `#1` or `owner/repo#1`.
    Whoever reads the board fills them in, also from a `Depends on #1` in the body. The planner
    looks neither at the body nor at whether those issues are still open.
    `author_edited_at` is when its author last edited the title or the body, and `approved_at` when
    `fleet:ready` or `fleet:rework` was last put on; they are read only where an edit may matter.
    `body` is kept only where the author may be a stranger, and is None if it was not.
    """

    number: int
    title: str = ""
    labels: tuple[str, ...] = ()
    comments: tuple[Comment, ...] = ()
    state: Literal["open", "closed", "gone"] = "open"
    blocked_by: tuple[str, ...] = ()
    comment_count: int = 0
    open_children: tuple[str, ...] = ()
    assignees: tuple[str, ...] = ()
    author: str | None = None
    association: str = "NONE"
    author_edited_at: datetime | None = None
    approved_at: datetime | None = None
    body: str | None = None

    def has_label(self, name: str) -> bool:
        # GitHub ignores the case of label names.
        return name.lower() in map(str.lower, self.labels)


@dataclass(frozen=True, slots=True)
class Review(Checked):
    """A reviewer's latest verdict, given on `commit`."""

    submitted_at: datetime
    commit: str = ""
    author: str | None = None
    association: str = "NONE"


@dataclass(frozen=True, slots=True)
class PullRequest(Checked):
    """An open or merged pull request. `repository` is set only when it lives in another one.

    `labels` and the fields after it are read only for an open one of ours, and are empty or None if
    unknown. `head` is its latest commit, and `base` the branch that it is to be merged into.
    """

    number: int
    branch: str = ""
    title: str = ""
    state: Literal["open", "merged"] = "open"
    changed_files: int = 0
    closes: tuple[int, ...] = ()  # the issues that GitHub will close with it
    author: str | None = None
    association: str = "NONE"
    repository: str = ""
    draft: bool = False
    from_fork: bool = False
    labels: tuple[str, ...] = ()
    checks: Literal["passing", "failing", "pending"] | None = None
    conflicts: bool | None = None
    review: Literal["approved", "changes_requested"] | None = None
    head: str = ""
    base: str = ""
    base_checks: Literal["passing", "failing", "pending"] | None = None
    change_requests: tuple[Review, ...] = ()
    failing_checks: tuple[str, ...] | None = None  # by name

    def has_label(self, name: str) -> bool:
        return name.lower() in map(str.lower, self.labels)

    @property
    def name(self) -> str:
        return f"{self.repository}#{self.number}"


@dataclass(frozen=True)
class GitHubError(Checked):
    """Why a request failed, and when GitHub allows the next one if it said so."""

    cause: Cause
    detail: str
    retry_at: datetime | None = None


@dataclass(frozen=True)
class Board(Checked):
    """A snapshot of the board; the board issue is among `issues`.

    `taken_at` is this machine's clock and the planner's "now". `viewer` is the account that the
    manager posts from. With `error` set the read failed, and nothing is decided.
    """

    taken_at: datetime
    issues: tuple[Issue, ...] = ()
    pull_requests: tuple[PullRequest, ...] = ()
    viewer: str = ""
    github_time: datetime | None = None  # GitHub's clock at `taken_at`
    classic: bool = False  # it was read from the stub `gh` of edda's test suite
    error: GitHubError | None = None
    repository: str = ""  # as GitHub names it now, which differs after a rename
    default_branch: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(numbers := Counter(issue.number for issue in self.issues)) < len(self.issues):
            [(twice, _)] = numbers.most_common(1)
            raise ValueError(f"Board.issues must have each issue once; it has #{twice} again")

    @property
    def clock_skew(self) -> timedelta:
        """How far this machine's clock is ahead of GitHub's."""
        return self.taken_at - (self.github_time or self.taken_at)


def with_comment_body(issue: Issue, comment_id: int, body: str) -> Issue:
    comments = (replace(c, body=body) if c.id == comment_id else c for c in issue.comments)
    return replace(issue, comments=tuple(comments))


_Labelled = TypeVar("_Labelled", Issue, PullRequest)


def with_label(item: _Labelled, name: str, *, present: bool) -> _Labelled:
    others: list[str] = [label for label in item.labels if label.lower() != name.lower()]
    return replace(item, labels=(*others, name) if present else tuple(others))
