"""What `init` asks of GitHub, and makes there. Each call raises GitHubFailed."""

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


class NewRepository:
    def __init__(self, name: str, environ: Mapping[str, str], timeout: int) -> None:
        self._gh = Gh(environ, timeout, Clock())
        self._batches = Batches(self._gh, name, Clock(), Shape())
        self._ask(lambda _: "databaseId")
        self.name, self.viewer = self._batches.full_name, self._batches.viewer

    def about(self) -> Repository:
        fields = ("viewerPermission", "isArchived", "parent{nameWithOwner}")
        permission, archived, parent = self._ask(*(_plain(field) for field in fields))
        upstream = parent["nameWithOwner"] if parent else ""
        return Repository(self.name, permission, archived, self._batches.has_issues, upstream)

    def missing_labels(self) -> list[str]:
        found = self._ask(*(_plain(f'label(name:"{name}"){{name}}') for name in LABELS))
        return [name for name, label in zip(LABELS, found, strict=True) if not label]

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
            cursor = page["pageInfo"]["endCursor"] if page["pageInfo"]["hasNextPage"] else None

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
