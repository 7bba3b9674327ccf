"""Reads who edited an issue's body and when it was approved, where a stranger may have edited it.

The issues that needed this last time are asked about with the first request.
"""

from collections.abc import Iterable

from fleetrules.board import deliveries
from fleetrules.formats import github_json
from fleetrules.formats.github_json import Node
from fleetrules_shim.adapters.github import queries
from fleetrules_shim.adapters.github.batches import Ask, Batches
from fleetrules_shim.adapters.github.shape import Shape


class Edits:
    def __init__(self, batches: Batches, expected: Iterable[int]) -> None:
        self._batches = batches
        self._histories: dict[int, Node] = {}
        self.needed: set[int] = set()
        for number in expected:
            self._ask(number)

    def need(self, issue: Node) -> None:
        """Call it once the first answers are in."""
        edited = issue.get("lastEditedAt")
        author, association = github_json.login(issue["author"]), issue["authorAssociation"]
        if not edited or deliveries.is_insider(author, association, self._batches.viewer):
            return
        self.needed.add(number := issue["number"])
        if self._histories.get(number, {}).get("lastEditedAt") != edited:
            self._ask(number)

    def history(self, issue: Node) -> Node:
        """The fields to add to an issue; none where an edit cannot matter."""
        if issue["number"] not in self.needed:
            return {}
        return {"lastEditedAt": issue["lastEditedAt"]} | self._histories[issue["number"]]

    def _ask(self, number: int) -> None:
        def field(shape: Shape) -> str:
            return queries.numbered("issue", number, queries.history_fields(shape))

        def take(node: Node | None) -> None:
            self._histories[number] = node or {}

        self._batches.ask(Ask(field, take, weight=1))
