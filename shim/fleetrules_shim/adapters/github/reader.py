"""One whole read of the board: every list paged to its end, in as few requests as it takes.

A list that strangers have made too long for one read holds its own issue, and fails nothing.
"""

from dataclasses import replace

from fleetrules.board import deliveries
from fleetrules.formats import digest, github_json
from fleetrules.formats.github_json import MALFORMED, Node
from fleetrules.formats.quoting import Scrub
from fleetrules.model.board import (
    CLAIMED_LABEL,
    READY_LABEL,
    REWORK_LABEL,
    Board,
    GitHubError,
    Issue,
    PullRequest,
)
from fleetrules_shim.adapters.github import queries
from fleetrules_shim.adapters.github.batches import Ask, Batches, ReadFailed, check_size
from fleetrules_shim.adapters.github.cache import Cache
from fleetrules_shim.adapters.github.edits import Edits
from fleetrules_shim.adapters.github.pulls import Pulls
from fleetrules_shim.adapters.github.queries import LINKED_PULLS
from fleetrules_shim.adapters.github.shape import Shape
from fleetrules_shim.adapters.github.threads import Threads
from fleetrules_shim.adapters.github.trust import Trust
from fleetrules_shim.adapters.system.clock import Clock

MAX_READY = 10_000
MAX_CONTESTED = 2_000
_BOARD_COMMENT_PAGE = 30
_MAX_OUTSIDE_LINKS = 20  # kept for an issue; one is enough to hold it


class Reader:
    """Reads the ready and claimed issues, the board issue, the contested ones and the `watched`."""

    def __init__(
        self,
        batches: Batches,
        cache: Cache,
        trust: Trust,
        scrub: Scrub,
        *,
        board_issue: int,
        watched: set[int],
    ) -> None:
        self._batches, self._cache, self._trust = batches, cache, trust
        self._board_issue, self._vital = board_issue, {board_issue, *watched}
        self._threads = Threads(
            batches, cache, trust, scrub, board_issue=board_issue, vital=self._vital
        )
        self._edits = Edits(batches, cache.edited)
        self._pulls = Pulls(batches, trust, cache.page_ends)
        self._issues: dict[int, Node | None] = {}
        self._ready: set[int] = set()
        self._unfinished_links: set[int] = set()

    def read(self, clock: Clock) -> tuple[Board, Cache]:
        """Raises ReadFailed or Stub."""
        batches = self._batches
        self._ask_ready(None)
        self._pulls.ask()
        self._ask_issues({*self._vital, *self._cache.contested})
        batches.drain(spare=False)
        if self._issues[self._board_issue] is None:
            detail = f"{batches.full_name} has no issue {self._board_issue} to be the board issue"
            if not batches.has_issues:
                detail = f"issues are disabled in {batches.full_name}; enable them in its settings"
            raise ReadFailed(GitHubError("not_found", detail))
        try:
            contested = self._contested()
            self._ask_issues(contested)
            for number in sorted((self._ready | self._vital) - {self._board_issue}):
                if node := self._issues[number]:
                    self._edits.need(node)
            batches.drain()
            board = self._board(self._vital | self._ready | contested, clock)
        except MALFORMED as error:
            raise ReadFailed(GitHubError("outage", f"a malformed reply: {error!r}")) from error
        learned = Cache(
            repository_id=batches.repository_id,
            viewer=batches.viewer,
            trusted=self._trust.named,
            threads=self._threads.to_cache(),
            next_author=self._threads.next_author,
            contested=sorted(contested - self._ready),
            page_ends=self._pulls.page_ends,
            edited=sorted(self._edits.needed),
        )
        return board, learned

    def _contested(self) -> set[int]:
        certain, possible = deliveries.contests(self._pulls.by_number.values(), self._trusts)
        check_size(len(certain), MAX_CONTESTED, "issues with several pull requests")
        return certain | possible

    def _trusts(self, item: Node | PullRequest) -> bool:
        return self._trust.covers(item, self._batches.viewer)

    def _board(self, numbers: set[int], clock: Clock) -> Board:
        batches, issues, linked = self._batches, [], []
        repository = batches.full_name
        for number in sorted(numbers):
            if (node := self._issues[number]) is None:
                issues.append(Issue(number, state="gone"))
                continue
            node = node | {"lastEditedAt": None} | self._edits.history(node)
            issues.append(github_json.issue(node, repository, self._threads.comments(number)))
            if number in self._threads.unfinished or number in self._unfinished_links:
                issues[-1] = replace(issues[-1], blocked_by=(digest.UNREAD,))
            for pull in github_json.linked_pull_requests(node, repository):
                if pull.state == "merged" or pull.repository:
                    linked.append(pull)
                else:
                    self._pulls.link(pull.number, number)
        pulls = (*self._pulls.by_number.values(), *linked)
        if unread := self._threads.unfinished:
            # A ruling may be among the comments that we lack, and must not be given again.
            waiting = unread & deliveries.rivals(pulls).keys()
            issues = [issue for issue in issues if issue.number not in waiting]
        asked_for = self._vital | deliveries.rivals(pulls).keys()
        issues = [issue for issue in issues if issue.number in asked_for or _is_in_play(issue)]
        now, sample = clock.now(), batches.skew_sample
        github_time = sample[0] + (now - sample[1]) if sample else None
        return Board(now, tuple(issues), pulls, batches.viewer, github_time, repository=repository)

    def _ask_ready(self, cursor: str | None) -> None:
        def take(page: Node) -> None:
            check_size(page["totalCount"], MAX_READY, "ready issues")
            for node in page["nodes"]:
                self._ready.add(node["number"])
                self._take_issue(node["number"], node)
            if page["pageInfo"]["hasNextPage"]:
                self._ask_ready(page["pageInfo"]["endCursor"])

        self._batches.ask(Ask(lambda shape: queries.ready_issues(shape, cursor), take))

    def _ask_issues(self, numbers: set[int]) -> None:
        for number in sorted(numbers - self._issues.keys()):
            self._ask_issue(number)

    def _ask_issue(self, number: int) -> None:
        def field(shape: Shape) -> str:
            page = _BOARD_COMMENT_PAGE if number == self._board_issue else 10
            return queries.numbered("issue", number, queries.issue_fields(shape, page))

        self._batches.ask(Ask(field, lambda node: self._take_issue(number, node), weight=2))

    def _take_issue(self, number: int, node: Node | None) -> None:
        if number in self._issues:
            return
        self._issues[number] = node
        if node is not None:
            self._threads.take(number, node["comments"])
            node["comments"]["nodes"] = []  # the bodies are most of a read's memory
            for name in queries.NESTED:
                if node.get(name) and node[name]["pageInfo"]["hasNextPage"]:
                    self._ask_rest(node, name, node[name]["pageInfo"]["endCursor"])

    def _ask_rest(self, node: Node, name: str, cursor: str) -> None:
        number, listed = node["number"], node[name]

        def field(shape: Shape) -> str:
            return queries.numbered("issue", number, queries.nested(name, shape, cursor))

        def take(more: Node) -> None:
            listed["nodes"] += more[name]["nodes"]
            if name == LINKED_PULLS:
                listed["nodes"] = self._worth_keeping(listed["nodes"])
                self._unfinished_links.remove(number)
            if (info := more[name]["pageInfo"])["hasNextPage"]:
                self._ask_rest(node, name, info["endCursor"])

        if name == LINKED_PULLS:  # the one list here to which anyone can add
            self._unfinished_links.add(number)
            self._batches.ask_if_spare(Ask(field, take, weight=2), listed["totalCount"])
        else:
            self._batches.ask(Ask(field, take, weight=2))

    def _worth_keeping(self, links: list[Node | None]) -> list[Node]:
        sure, outside = [], []
        for link in filter(None, links):
            ours = link["repository"]["nameWithOwner"] == self._batches.full_name
            if link["state"] == "CLOSED":
                continue
            if self._trusts(link) or (ours and link["state"] == "MERGED"):
                sure.append(link)
            else:
                outside.append(link)
        return sure + outside[:_MAX_OUTSIDE_LINKS]


def _is_in_play(issue: Issue) -> bool:
    """`fleet:claimed` alone is how we find a reopened issue whose claim took `fleet:ready` off."""
    wanted = issue.has_label(READY_LABEL) or issue.has_label(REWORK_LABEL)
    only_claimed = issue.has_label(CLAIMED_LABEL) and not wanted
    return not only_claimed or any(map(digest.has_managers_claim, issue.comments))
