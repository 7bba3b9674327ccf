"""Whom a read can trust. The rules may name more authors, but they are read after the board."""

from collections.abc import Iterable

from fleetrules.board import deliveries
from fleetrules.formats import github_json
from fleetrules.formats.github_json import Node
from fleetrules.model.board import PullRequest


class Trust:
    """`named` are the machine's own `trusted-authors`."""

    def __init__(self, named: Iterable[str]) -> None:
        self.named = sorted(name.lower() for name in named)

    def covers(self, item: Node | PullRequest, viewer: str) -> bool:
        if isinstance(item, PullRequest):
            author, association = item.author, item.association
        else:
            author, association = github_json.login(item["author"]), item["authorAssociation"]
        return deliveries.is_insider(author, association, viewer, self.named)
