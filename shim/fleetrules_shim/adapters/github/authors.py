"""Checks the authors of cached comments: joining or leaving the project edits no comment."""

from collections.abc import Callable

from fleetrules.formats import github_json
from fleetrules.formats.github_json import Node
from fleetrules_shim.adapters.github import queries
from fleetrules_shim.adapters.github.batches import Ask, Batches
from fleetrules_shim.adapters.github.cache import Cache

_MAX_OUTSIDERS = 100  # in one read; they take turns


def check(
    batches: Batches, cache: Cache, trusts: Callable[[Node], bool], forget: Callable[[str], object]
) -> int:
    """Calls `forget` for each thread with an author who has changed. Gives whose turn is next."""
    authors: dict[tuple[str, str], tuple[Node, set[str]]] = {}
    for issue, thread in cache.threads.items():
        for node in filter(None, thread["comments"].values()):
            if (login := github_json.login(node["author"])) and login != cache.viewer:
                authors.setdefault((login, node["authorAssociation"]), (node, set()))[1].add(issue)

    def ask(sample: Node, issues: set[str]) -> None:
        def take(now: Node | None) -> None:
            if now is None or any(sample[key] != value for key, value in now.items()):
                for issue in issues:
                    forget(issue)

        batches.ask(Ask(lambda _: queries.author_of(sample["id"]), take, in_repository=False))

    known = [authors[key] for key in sorted(authors)]
    insiders = [author for author in known if trusts(author[0])]
    outsiders = [author for author in known if not trusts(author[0])]
    start = cache.next_author if cache.next_author < len(outsiders) else 0
    end = start + _MAX_OUTSIDERS
    for author in insiders + outsiders[start:end]:
        ask(*author)
    return end if end < len(outsiders) else 0
