"""What `init` and `doctor` ask of GitHub, and make there. Each call raises GitHubFailed."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from fleetrules import GitHubError, Issue
from fleetrules.board import github_json
from fleetrules.board.github_json import Node
from fleetrules.operator.first_day import BOARD_BODY, BOARD_TITLE, LABELS, Repository
from fleetrules_shim.adapters.github import graphql
from fleetrules_shim.adapters.github.gh import Gh, GitHubFailed
from fleetrules_shim.adapters.github.graphql import Ask, Batches, Shape, Stub
from fleetrules_shim.system.clock import Clock


class RepositoryClient:
    def __init__(self, name: str, environ: Mapping[str, str], timeout: int) -> None:
        self._gh = Gh(environ, timeout, Clock())
        self._batches = Batches(self._gh, name, Clock(), Shape())
        fields = ("viewerPermission", "isArchived", "parent{nameWithOwner}")
        labels = (f'label(name:"{label}"){{name}}' for label in LABELS)
        permission, archived, parent, *found = self._ask(*map(_plain, (*fields, *labels)))
        batches, upstream = self._batches, parent["nameWithOwner"] if parent else ""
        self.name, self.viewer, self.scopes = batches.full_name, batches.viewer, batches.scopes
        self.about = Repository(self.name, permission, archived, batches.has_issues, upstream)
        self.missing_labels = [name for name, label in zip(LABELS, found, strict=True) if not label]

    def probe(self, board_issue: int) -> tuple[Node | None, frozenset[str]]:
        """The board issue, and which of the fields that a wake uses this server lacks."""

        def board(shape: Shape) -> str:
            return graphql.numbered(
                "issue", board_issue, f"locked {graphql.issue_fields(shape, 1)}"
            )

        def edits(shape: Shape) -> str:
            return graphql.numbered("issue", board_issue, graphql.history_fields(shape))

        node, *_ = self._ask(board, edits, lambda shape: graphql.merged_pulls(shape, None, 1))
        return node, self._batches.shape.lacks

    def make_label(self, name: str) -> None:
        colour, description = LABELS[name]
        self._post("labels", {"name": name, "color": colour, "description": description})

    def issue(self, number: int) -> Issue | None:
        """The issue with its hundred most recently changed comments."""

        def field(shape: Shape) -> str:
            return graphql.numbered("issue", number, graphql.outline(shape, 100))

        [node] = self._ask(field)
        return node and _issue(node)

    def open_issues(self) -> Iterator[Issue]:
        """All of them, each with its ten most recently changed comments."""
        cursor: str | None = ""
        while cursor is not None:
            [page] = self._ask(partial(graphql.open_issues, cursor=cursor))
            yield from map(_issue, page["nodes"])
            cursor = github_json.next_cursor(page)

    def make_board(self) -> int:
        return int(self._post("issues", {"title": BOARD_TITLE, "body": BOARD_BODY})["number"])

    def _ask(self, *fields: Callable[[Shape], str]) -> list[Any]:
        answers: list[Any] = []
        for field in fields:
            self._batches.ask(Ask(field, answers.append))
        try:
            self._batches.drain()
        except Stub as stub:
            raise GitHubFailed(GitHubError("no_gh", "this gh is a test stub")) from stub
        return answers

    def _post(self, path: str, payload: object) -> Any:
        reply = self._gh.api("POST", f"repos/{self.name}/{path}", payload)
        return reply and reply.body


def _plain(field: str) -> Callable[[Shape], str]:
    return lambda _: field


def _issue(node: Node) -> Issue:
    comments = tuple(map(github_json.comment, github_json.nodes(node["comments"])))
    return github_json.issue(node | {"labels": []}, "", comments)
