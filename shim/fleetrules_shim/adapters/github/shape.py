"""What this GitHub can bear: how large a page may be, and which fields it knows."""

from typing import NamedTuple

PAGES = (5, 10, 25, 50, 100)
_PATIENCE = 12  # good reads before a size that failed is tried again
UNSORTED_COMMENTS = "comments(orderBy)"
ONLY_OPEN_LINKS = "closedByPullRequestsReferences(includeClosedPrs)"

# The fields and arguments that an Enterprise Server may lack, and what is lost with each.
OPTIONAL = {
    "blockedBy": "an open blocker does not hold an issue",
    "subIssues": "an open sub-issue does not hold its parent",
    "assignees": "hold-assigned holds nothing",
    "lastEditedAt": "a stranger's edit of an issue does not hold it",
    "userContentEdits": "anyone's edit of a stranger's issue holds it until it is labelled again",
    "timelineItems": "an issue that a stranger has edited stays held, even if labelled again",
    "closedByPullRequestsReferences": (
        "a pull request that is in another repository or was merged long ago holds no issue"
    ),
    ONLY_OPEN_LINKS: "a pull request that was merged long ago may hold no issue",
    "closingIssuesReferences": "a pull request may hold an issue only by its branch or title",
    "isDraft": "a draft pull request counts as a finished one",
    "isCrossRepository": "a pull request from a fork is not told from one of ours",
    "fullDatabaseId": "every hold works; a comment's id is taken from its address",
    UNSORTED_COMMENTS: "every hold works, but each wake reads every comment again",
}


class Shape(NamedTuple):
    """`grows_in` counts down the good reads until a larger page is tried."""

    page: int = PAGES[-1]
    grows_in: int = 0
    lacks: frozenset[str] = frozenset()

    def after_failure(self) -> "Shape":
        smaller = max((size for size in PAGES if size < self.page), default=self.page)
        return self._replace(page=smaller, grows_in=_PATIENCE)

    def after_answer(self) -> "Shape":
        larger = min((size for size in PAGES if size > self.page), default=self.page)
        return self if self.grows_in else self._replace(page=larger)

    def after_read(self) -> "Shape":
        return self._replace(grows_in=max(0, self.grows_in - 1))

    def only_known(self, *fields: str) -> list[str]:
        return [field for field in fields if field not in self.lacks]
