"""One whole read of the board: every list paged to its end, in as few requests as it takes."""

from fleetrules.facts import watching
from fleetrules.formats import github_json
from fleetrules.formats.github_json import MALFORMED, Node
from fleetrules.model.board import Board, GitHubError, Issue, PullRequest
from fleetrules_shim.adapters.github import queries
from fleetrules_shim.adapters.github.batches import Ask, Batches, ReadFailed
from fleetrules_shim.adapters.github.cache import Cache
from fleetrules_shim.adapters.github.edits import Edits
from fleetrules_shim.adapters.github.threads import Threads
from fleetrules_shim.adapters.system.clock import Clock
from fleetrules_shim.adapters.system.secrets import Scrub

MAX_LISTED = 10_000
MAX_CONTESTED = 2_000
RECENTLY_MERGED = 100
_BOARD_COMMENT_PAGE = 30


class Reader:
    def __init__(self, batches: Batches, board_issue: int, cache: Cache, scrub: Scrub) -> None:
        self._batches, self._board_issue, self._cache = batches, board_issue, cache
        self._threads = Threads(batches, cache, scrub)
        self._edits = Edits(batches, cache.edited)
        self._issues: dict[int, Node | None] = {}
        self._ready: set[int] = set()
        self._pulls: dict[int, Node] = {}

    def read(self, watched: set[int], clock: Clock) -> tuple[Board, Cache]:
        """Raises ReadFailed or Stub."""
        batches = self._batches
        self._ask_ready(None)
        self._ask_open_pulls(None)
        self._ask_issues({self._board_issue, *watched, *self._cache.contested})
        batches.drain()
        if self._issues[self._board_issue] is None:
            detail = f"{batches.full_name} has no issue {self._board_issue} to be the board issue"
            raise ReadFailed(GitHubError("not_found", detail))
        try:
            pulls = [github_json.pull_request(n, batches.full_name) for n in self._pulls.values()]
            contested = watching.contested_issues(pulls)
            _check_size(len(contested), MAX_CONTESTED, "issues with several pull requests")
            self._ask_issues(contested)
            for number in sorted(self._ready | watched):
                if node := self._issues[number]:
                    self._edits.need(node)
            batches.drain()
            board = self._board(
                {self._board_issue, *self._ready, *watched, *contested}, pulls, clock
            )
        except MALFORMED as error:
            raise ReadFailed(GitHubError("outage", f"a malformed reply: {error!r}")) from error
        unlisted = sorted(contested - self._ready)
        return board, Cache(
            self._cache.repository,
            batches.viewer,
            self._threads.to_cache,
            unlisted,
            sorted(self._edits.needed),
        )

    def _board(self, numbers: set[int], pulls: list[PullRequest], clock: Clock) -> Board:
        repository, issues = self._batches.full_name, []
        for number in sorted(numbers):
            if (node := self._issues[number]) is None:
                issues.append(Issue(number, state="gone"))
            else:
                node = node | {"lastEditedAt": None} | self._edits.history(node)
                issues.append(github_json.issue(node, repository, self._threads.comments(number)))
                pulls += github_json.linked_pull_requests(node, repository)
        now, sample = clock.now(), self._batches.skew_sample
        github_time = sample[0] + (now - sample[1]) if sample else None
        return Board(
            now,
            tuple(issues),
            tuple(pulls),
            self._batches.viewer,
            github_time,
            repository=repository,
        )

    def _ask_ready(self, cursor: str | None) -> None:
        def take(page: Node) -> None:
            _check_size(page["totalCount"], MAX_LISTED, "ready issues")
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
        def field(shape: queries.Shape) -> str:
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
            self._complete("issue", node)

    def _ask_open_pulls(self, cursor: str | None) -> None:
        def take(page: Node) -> None:
            _check_size(page["totalCount"], MAX_LISTED, "open pull requests")
            self._take_pulls(page)
            if page["pageInfo"]["hasNextPage"]:
                self._ask_open_pulls(page["pageInfo"]["endCursor"])

        self._batches.ask(Ask(lambda shape: queries.open_pulls(shape, cursor), take))
        # With each page, or one that is merged while we read would be on neither list.
        self._ask_merged_pulls(None, RECENTLY_MERGED, whole=cursor is None)

    def _ask_merged_pulls(self, cursor: str | None, wanted: int, *, whole: bool) -> None:
        def take(page: Node) -> None:
            self._take_pulls(page)
            left = wanted - len(page["nodes"])
            if whole and left > 0 and page["pageInfo"]["hasNextPage"]:
                self._ask_merged_pulls(page["pageInfo"]["endCursor"], left, whole=True)

        size = wanted if whole else 10
        self._batches.ask(Ask(lambda shape: queries.merged_pulls(shape, cursor, size), take))

    def _take_pulls(self, page: Node) -> None:
        for node in page["nodes"]:
            self._pulls[node["number"]] = node
            self._complete("pullRequest", node)

    def _complete(self, kind: str, node: Node) -> None:
        for name in queries.NESTED:
            if name in node:
                self._ask_rest(kind, node, name, node[name]["pageInfo"])

    def _ask_rest(self, kind: str, node: Node, name: str, info: Node) -> None:
        if not info["hasNextPage"]:
            return

        def field(shape: queries.Shape) -> str:
            return queries.numbered(
                kind, node["number"], queries.nested(name, shape, info["endCursor"])
            )

        def take(more: Node) -> None:
            node[name]["nodes"] += more[name]["nodes"]
            self._ask_rest(kind, node, name, more[name]["pageInfo"])

        self._batches.ask(Ask(field, take, weight=2))


def _check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ReadFailed(GitHubError("too_large", f"{count:,} {what}; the limit is {limit:,}"))
