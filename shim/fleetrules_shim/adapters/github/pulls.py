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
    def __init__(self, batches: Batches, trust: Trust) -> None:
        self._batches, self._trust = batches, trust
        self.by_number: dict[int, PullRequest] = {}

    def ask(self, cursor: str | None = None) -> None:
        def take(page: Node) -> None:
            check_size(page["totalCount"], MAX_OPEN, "open pull requests")
            self._take(page)
            if page["pageInfo"]["hasNextPage"]:
                self.ask(page["pageInfo"]["endCursor"])

        self._batches.ask(Ask(lambda shape: queries.open_pulls(shape, cursor), take))
        # With each page, or one that is merged while we read would be on neither list.
        self._ask_merged(None, RECENTLY_MERGED, whole=cursor is None)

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
