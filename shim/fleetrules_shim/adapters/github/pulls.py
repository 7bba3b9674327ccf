"""Reads the open pull requests and the recently merged ones."""

from dataclasses import replace

from fleetrules.formats import github_json
from fleetrules.formats.github_json import Node
from fleetrules.model.board import PullRequest
from fleetrules_shim.adapters.github import queries
from fleetrules_shim.adapters.github.batches import Ask, Batches, check_size
from fleetrules_shim.adapters.github.shape import Shape
from fleetrules_shim.adapters.github.trust import Trust

MAX_OPEN = 10_000
RECENTLY_MERGED = 100


class Pulls:
    """`page_ends` maps the cursor at which a page of open ones began to that at which it ended."""

    def __init__(self, batches: Batches, trust: Trust, last_page_ends: dict[str, str]) -> None:
        self._batches, self._trust, self._last_page_ends = batches, trust, last_page_ends
        self.by_number: dict[int, PullRequest] = {}
        self.page_ends: dict[str, str] = {}

    def ask(self, cursor: str | None = None) -> None:
        """A page that will likely end where it did last time is asked for with the one after it."""
        guess = self._last_page_ends.get(cursor or "")

        def take(page: Node) -> None:
            check_size(page["totalCount"], MAX_OPEN, "open pull requests")
            if (end := self._take_open(cursor, page)) and end != guess:
                self.ask(end)

        def take_next(page: Node) -> None:
            if self.page_ends.get(cursor or "") == guess and (end := self._take_open(guess, page)):
                self.ask(end)

        self._batches.ask(Ask(lambda shape: queries.open_pulls(shape, cursor), take))
        if guess:
            self._batches.ask(Ask(lambda shape: queries.open_pulls(shape, guess), take_next))
        # With each page, or one that is merged while we read would be on neither list.
        self._ask_merged(None, RECENTLY_MERGED, whole=cursor is None)

    def _take_open(self, cursor: str | None, page: Node) -> str | None:
        """Where the next page begins, if there is one."""
        self._take(page)
        end: str | None = page["pageInfo"]["endCursor"] if page["pageInfo"]["hasNextPage"] else None
        if cursor and end:  # the first request is heavy enough as it is
            self.page_ends[cursor] = end
        return end

    def link(self, number: int, issue: int) -> None:
        """Note what the issue's own list says, which makes up for a list that we did not page."""
        if (pull := self.by_number.get(number)) and issue not in pull.closes:
            self.by_number[number] = replace(pull, closes=(*pull.closes, issue))

    def _ask_merged(self, cursor: str | None, wanted: int, *, whole: bool) -> None:
        def take(page: Node) -> None:
            self._take(page)
            left = wanted - len(page["nodes"])
            if whole and left > 0 and page["pageInfo"]["hasNextPage"]:
                self._ask_merged(page["pageInfo"]["endCursor"], left, whole=True)

        size = wanted if whole else 10
        self._batches.ask(Ask(lambda shape: queries.merged_pulls(shape, cursor, size), take))

    def _take(self, page: Node) -> None:
        for node in page["nodes"]:
            pull = github_json.pull_request(node, self._batches.full_name)
            self.by_number[pull.number] = pull
            closes = node.get(queries.CLOSES)
            # A stranger's list may be as long as they like, so it is not paged.
            more = closes and closes["pageInfo"]["hasNextPage"]
            if more and self._trust.covers(pull, self._batches.viewer):
                self._ask_closes(pull.number, node[queries.CLOSES]["pageInfo"]["endCursor"])

    def _ask_closes(self, number: int, cursor: str) -> None:
        def field(shape: Shape) -> str:
            more = queries.nested(queries.CLOSES, shape, cursor)
            return queries.numbered("pullRequest", number, more)

        def take(node: Node) -> None:
            for issue in github_json.closed_issues(node, self._batches.full_name):
                self.link(number, issue)
            if (info := node[queries.CLOSES]["pageInfo"])["hasNextPage"]:
                self._ask_closes(number, info["endCursor"])

        self._batches.ask(Ask(field, take, weight=2))
