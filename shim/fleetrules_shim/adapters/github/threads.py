"""Reads every comment of an issue, mostly from the cache that the last read left.

Comments are asked for by their last change, latest first, until one is older than the cache. That
finds every new comment and every edit. If those and the cached ones add up to more than the issue
has, one was deleted, and the whole thread is read again.
"""

import json
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from fleetrules.board import github_json, survey
from fleetrules.board.github_json import Node
from fleetrules.formats.text import Scrub
from fleetrules.model.board import Comment, PullRequest
from fleetrules_shim.adapters.github import graphql
from fleetrules_shim.adapters.github.graphql import Ask, Batches, Shape
from fleetrules_shim.system import files

_CACHE_VERSION = 7
_MAX_OUTSIDERS = 100  # in one read; they take turns
_MAX_PAGES = 2_000  # GitHub's 2,500 comments fit twice at the smallest page
_PROSE_KEPT = 40  # comments; a lane may have written some of them
_LONG_COMMENT = 4_000  # characters


@dataclass
class Cache:
    """What the last read learned, so that the next one asks only for what changed.

    `threads` maps an issue's number to the fields of its `Thread`; they hold only for the same
    `repository_id`, `viewer` and `trusted`. `contested`, `edited`, `own_pulls` and `dependencies`
    are what the last read had to ask about in a second request. `page_ends` is that of `Pulls`. A
    board too large for one request usually needs the same `second_query` each time, so it can be
    sent early.
    """

    repository_id: int | None = None
    viewer: str = ""
    trusted: list[str] = field(default_factory=list)
    threads: dict[str, Any] = field(default_factory=dict)
    next_author: int = 0
    contested: list[int] = field(default_factory=list)
    edited: list[int] = field(default_factory=list)
    own_pulls: list[int] = field(default_factory=list)
    dependencies: list[int] = field(default_factory=list)
    page_ends: dict[str, str] = field(default_factory=dict)
    second_query: str = ""
    second_query_repeats: bool = False
    page: int = graphql.PAGES[-1]
    grows_in: int = 0
    lacks: list[str] = field(default_factory=list)
    lacks_on: str = ""

    def shape(self, today: date) -> Shape:
        """The server's limits. What it lacks is asked anew each day, in case of an upgrade."""
        lacks = self.lacks if self.lacks_on == today.isoformat() else ()
        return Shape(self.page, self.grows_in, frozenset(lacks))

    def with_shape(self, shape: Shape, today: date) -> "Cache":
        lacks, day = sorted(shape.lacks), today.isoformat() if shape.lacks else ""
        return replace(self, page=shape.page, grows_in=shape.grows_in, lacks=lacks, lacks_on=day)


def load_cache(path: Path) -> Cache:
    """The stored cache, or an empty one if it is missing, damaged or of another version."""
    header, _, body = files.or_default(b"", lambda: files.read_bytes(path)).partition(b"\n")
    return Cache(**json.loads(body)) if header == _header(body) else Cache()


def save_cache(path: Path, cache: Cache) -> None:
    body = json.dumps(vars(cache), separators=(",", ":")).encode()
    with suppress(OSError):
        files.write_atomically(path, _header(body) + b"\n" + body, durable=False)


def _header(body: bytes) -> bytes:
    return json.dumps({"format_version": _CACHE_VERSION, "crc32": zlib.crc32(body)}).encode()


@dataclass(frozen=True)
class ReadContext:
    """What the parts of one read share.

    The `essential` issues, which include the board issue, are read whole whatever their labels.
    `trusted_authors` are the machine's own: the rules may name more, but are read after the board.
    """

    batches: Batches
    cache: Cache
    scrub: Scrub
    trusted_authors: Collection[str]
    board_issue: int
    essential: set[int]

    @cached_property
    def trusted(self) -> list[str]:
        return sorted(name.lower() for name in self.trusted_authors)

    def trusts(self, item: Node | PullRequest) -> bool:
        if isinstance(item, PullRequest):
            author, association = item.author, item.association
        else:
            author, association = github_json.login(item["author"]), item["authorAssociation"]
        viewer = self.batches.viewer or self.cache.viewer  # until GitHub's first answer
        return survey.is_insider(author, association, viewer, self.trusted)


@dataclass
class Thread:
    """An issue's comments by id, with None for each that no plan can depend on.

    The latest prose is kept without its text, since a brief names people's answers by id.
    Every edit before `until` is included. `first_lost_claim` is the lowest id among the strangers'
    claims that there was no room for.
    """

    until: str = ""
    comments: dict[str, Node | None] = field(default_factory=dict)
    first_lost_claim: int | None = None

    def kept(self) -> list[Node]:
        return [node for node in self.comments.values() if node and node["body"]]

    def prose(self) -> list[Node]:
        found = (node for node in self.comments.values() if node and not node["body"])
        return sorted(found, key=lambda node: int(github_json.comment_id(node)))

    def lose_claim(self, comment_id: int | None) -> None:
        if comment_id is not None:
            self.first_lost_claim = min(comment_id, self.first_lost_claim or comment_id)


class Threads:
    """Reads the comments of many issues.

    Anyone can make a thread long. The `essential` ones are always read to their end, and the others
    as far as the spare requests go. Finished threads are cached, so the next read gets further.
    """

    def __init__(self, reading: ReadContext) -> None:
        self._reading, self._batches = reading, reading.batches
        self._cached = dict(reading.cache.threads)
        self._read: dict[int, Thread] = {}
        self._pages: dict[int, int] = {}
        self.unfinished: set[int] = set()
        self.next_author = self._check_authors()

    def comments(self, issue: int, *, with_prose: bool) -> tuple[Comment, ...]:
        thread = self._read[issue]
        nodes = thread.kept() + (thread.prose() if with_prose else [])
        return github_json.without_old_statuses(map(github_json.comment, nodes))

    def to_cache(self) -> dict[str, Any]:
        finished = {n: t for n, t in self._read.items() if t.until and n not in self.unfinished}
        as_before = {str(n): known for n in self.unfinished if (known := self._known(n))}
        return as_before | {str(number): vars(thread) for number, thread in finished.items()}

    def take(self, issue: int, page: Node) -> None:
        """Start from the issue's most recently changed comments."""
        self._read[issue] = Thread()
        if (
            not page["pageInfo"]["hasNextPage"]
            or graphql.UNSORTED_COMMENTS in self._batches.shape.lacks
        ):
            self._take_in_order(issue, page)
            return
        self._read[issue].until = page["nodes"][0]["updatedAt"]
        if known := self._known(issue):
            self._take_recent(issue, Thread(**known), page)
        else:
            self._start_over(issue, page)

    def _known(self, issue: int) -> dict[str, Any] | None:
        """The issue's cached thread, if the cache still applies."""
        cache, batches = self._reading.cache, self._batches
        then = cache.repository_id, cache.viewer, cache.trusted
        now = batches.repository_id, batches.viewer, self._reading.trusted
        return self._cached.get(str(issue)) if then == now else None

    def _take_recent(self, issue: int, cached: Thread, page: Node) -> None:
        thread, info = self._read[issue], page["pageInfo"]
        self._add(issue, page)
        if info["hasNextPage"] and page["nodes"][-1]["updatedAt"] >= cached.until:
            take = partial(self._take_recent, issue, cached)
            self._ask_next_page(issue, page, take, by_change=True)
            return
        if info["hasNextPage"]:
            thread.comments = cached.comments | thread.comments
            thread.lose_claim(cached.first_lost_claim)
            self._make_room(issue)
            self._forget_old_prose(issue)
        if len(thread.comments) != page["totalCount"] or self._misses_a_claim(thread):
            self._start_over(issue, page)

    def _start_over(self, issue: int, page: Node) -> None:
        self._read[issue] = Thread(self._read[issue].until)
        from_the_start = page | {"pageInfo": {"endCursor": None}}
        self._ask_next_page(issue, from_the_start, partial(self._take_in_order, issue))

    def _take_in_order(self, issue: int, page: Node) -> None:
        self._add(issue, page)
        if page["pageInfo"]["hasNextPage"]:
            self._ask_next_page(issue, page, partial(self._take_in_order, issue))

    def _ask_next_page(
        self, issue: int, page: Node, take: Callable[[Node], None], *, by_change: bool = False
    ) -> None:
        cursor = page["pageInfo"]["endCursor"]
        self._pages[issue] = self._pages.get(issue, 0) + 1
        graphql.check_size(self._pages[issue], _MAX_PAGES, f"pages of comments on issue {issue}")

        def question(shape: Shape) -> str:
            more = graphql.comments(shape, shape.page, cursor, latest_first=by_change)
            return graphql.numbered("issue", issue, more)

        def answered(node: Node) -> None:
            # An issue that vanishes halfway fails the read as malformed; the next finds it gone.
            self.unfinished.remove(issue)
            take(node["comments"])

        # A page of long comments gets a request to itself, to keep the reply in hand small.
        long = sum(len(node["body"]) for node in page["nodes"]) > _LONG_COMMENT * len(page["nodes"])
        ask = Ask(question, answered, weight=100 if long else 10, counted=False)
        self.unfinished.add(issue)
        if issue in self._reading.essential:
            self._batches.ask(ask)
        else:
            self._batches.ask_if_spare(ask, page["totalCount"] - len(self._read[issue].comments))

    def _add(self, issue: int, page: Node) -> None:
        comments, from_outside = self._read[issue].comments, False
        for node in page["nodes"]:
            body, kept = node["body"], None
            if github_json.is_oversized(body) and not self._reading.trusts(node):
                body = github_json.shortened(body)
            if (body := github_json.relevant_part(body)) is not None:
                kept = node | {"body": self._reading.scrub(body)}
                from_outside = from_outside or not self._reading.trusts(node)
            elif issue != self._reading.board_issue:
                kept = node | {"body": ""}
            comments[github_json.comment_id(node)] = kept
        if from_outside:
            self._make_room(issue)
        self._forget_old_prose(issue)

    def _forget_old_prose(self, issue: int) -> None:
        """Outsiders, whom the rules may trust, have room of their own: they displace no answer."""
        thread = self._read[issue]
        prose = thread.prose() if len(thread.comments) > _PROSE_KEPT else []
        for trusted in (True, False):
            for node in [n for n in prose if self._reading.trusts(n) == trusted][:-_PROSE_KEPT]:
                thread.comments[github_json.comment_id(node)] = None

    def _make_room(self, issue: int) -> None:
        """Drop the strangers' comments that are over the limit."""
        thread, on_board = self._read[issue], issue == self._reading.board_issue
        for comment in github_json.comments_to_drop(self._outside(thread), on_board=on_board):
            thread.comments[str(comment.id)] = None
            if github_json.has_claim(comment):
                thread.lose_claim(comment.id)

    def _misses_a_claim(self, thread: Thread) -> bool:
        """Whether claims were dropped, and no earlier one is left to hold the issue for them."""
        lost = thread.first_lost_claim
        return lost is not None and not any(
            comment.id < lost and github_json.has_claim(comment)
            for comment in self._outside(thread)
        )

    def _outside(self, thread: Thread) -> list[Comment]:
        return [github_json.comment(n) for n in thread.kept() if not self._reading.trusts(n)]

    def _check_authors(self) -> int:
        """Ask whether cached comments' authors have joined or left, which edits no comment.

        Each thread with an author who has changed is forgotten. Outsiders take turns; the result is
        the index of the one whose turn is next.
        """
        batches, cache, trusts = self._batches, self._reading.cache, self._reading.trusts
        authors: dict[tuple[str, str], tuple[Node, set[str]]] = {}
        for issue, thread in cache.threads.items():
            for node in Thread(**thread).kept():
                if (login := github_json.login(node["author"])) and login != cache.viewer:
                    who = login, node["authorAssociation"]
                    authors.setdefault(who, (node, set()))[1].add(issue)

        def ask(sample: Node, issues: set[str]) -> None:
            def take(now: Node | None) -> None:
                if now is None or any(sample[key] != value for key, value in now.items()):
                    for issue in issues:
                        self._cached.pop(issue, None)

            batches.ask(Ask(lambda _: graphql.author_of(sample["id"]), take, in_repository=False))

        known = [authors[key] for key in sorted(authors)]
        insiders = [author for author in known if trusts(author[0])]
        outsiders = [author for author in known if not trusts(author[0])]
        start = cache.next_author if cache.next_author < len(outsiders) else 0
        end = start + _MAX_OUTSIDERS
        for author in insiders + outsiders[start:end]:
            ask(*author)
        return end if end < len(outsiders) else 0
