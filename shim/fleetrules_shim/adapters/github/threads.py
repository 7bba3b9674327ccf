"""Reads every comment of an issue, mostly without fetching them.

Comments are asked for by their last change, latest first, until one is older than the cache. That
finds every new comment and every edit. If the cache and those then add up to more than the issue
has, one was deleted, and the whole thread is read again.
"""

from collections.abc import Callable
from typing import Any

from fleetrules.formats import digest, github_json
from fleetrules.formats.github_json import Node
from fleetrules.model.board import Comment
from fleetrules_shim.adapters.github import queries
from fleetrules_shim.adapters.github.batches import Ask, Batches
from fleetrules_shim.adapters.github.cache import Cache
from fleetrules_shim.adapters.system.secrets import Scrub

_MAX_AUTHORS = 100
Entries = dict[str, Node | None]


class Threads:
    def __init__(self, batches: Batches, cache: Cache, scrub: Scrub) -> None:
        self._batches, self._scrub = batches, scrub
        self._cached, self._cached_viewer = cache.threads, cache.viewer
        self._read: dict[int, Entries] = {}
        self.to_cache: dict[str, Any] = {}
        self._check_authors()

    def comments(self, issue: int) -> tuple[Comment, ...]:
        nodes = (node for node in self._read.get(issue, {}).values() if node)
        return digest.without_old_statuses(map(github_json.comment, nodes))

    def take(self, issue: int, page: Node) -> None:
        """Start from the issue's most recently changed comments."""
        entries = self._read.setdefault(issue, {})
        if not page["pageInfo"]["hasNextPage"]:
            self._add(entries, page)
            return
        self.to_cache[str(issue)] = {"until": page["nodes"][0]["updatedAt"], "comments": entries}
        if str(issue) in self._cached and self._batches.viewer == self._cached_viewer:
            self._take_recent(issue, self._cached[str(issue)], page)
        else:
            self._ask(issue, None, self._take_in_order, latest_first=False)

    def _take_recent(self, issue: int, cached: dict[str, Any], page: Node) -> None:
        entries, info = self._read[issue], page["pageInfo"]
        self._add(entries, page)
        if info["hasNextPage"] and page["nodes"][-1]["updatedAt"] >= cached["until"]:
            cursor = info["endCursor"]
            self._ask(
                issue, cursor, lambda n, p: self._take_recent(n, cached, p), latest_first=True
            )
            return
        if info["hasNextPage"]:
            entries.update(cached["comments"] | entries)
        if len(entries) != page["totalCount"]:
            entries.clear()
            self._ask(issue, None, self._take_in_order, latest_first=False)

    def _take_in_order(self, issue: int, page: Node) -> None:
        self._add(self._read[issue], page)
        if page["pageInfo"]["hasNextPage"]:
            self._ask(issue, page["pageInfo"]["endCursor"], self._take_in_order, latest_first=False)

    def _ask(
        self,
        issue: int,
        cursor: str | None,
        take: Callable[[int, Node], None],
        *,
        latest_first: bool,
    ) -> None:
        def field(shape: queries.Shape) -> str:
            page = queries.comments(shape.page, cursor, latest_first=latest_first)
            return queries.numbered("issue", issue, page)

        # An issue that vanishes halfway fails the read as malformed; the next wake finds it gone.
        self._batches.ask(Ask(field, lambda node: take(issue, node["comments"]), weight=10))

    def _add(self, entries: Entries, page: Node) -> None:
        for node in page["nodes"]:
            kept = digest.essence(node["body"])
            entries[node["fullDatabaseId"]] = (
                None if kept is None else node | {"body": self._scrub(kept)}
            )

    def _check_authors(self) -> None:
        """Joining or leaving the project edits no comment, so ask again about each author."""
        samples = {
            (node["author"]["login"], node["authorAssociation"]): node
            for thread in self._cached.values()
            for node in thread["comments"].values()
            if node and node["author"] and node["author"]["login"] != self._cached_viewer
        }
        if len(samples) > _MAX_AUTHORS:
            self._cached = {}
            return
        for _, sample in sorted(samples.items()):
            self._check_author(sample)

    def _check_author(self, sample: Node) -> None:
        def take(now: Node | None) -> None:
            if now is None or any(sample[key] != value for key, value in now.items()):
                self._cached = {}

        self._batches.ask(Ask(lambda _: queries.author_of(sample["id"]), take, in_repository=False))
