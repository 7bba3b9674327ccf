"""Sends many small questions as few GraphQL requests, shrinking them when GitHub cannot cope."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from returns.pipeline import is_successful

from fleetrules.formats.github_json import MALFORMED
from fleetrules.model.board import GitHubError
from fleetrules_shim.adapters.github import errors
from fleetrules_shim.adapters.github.gh import Gh, errors_in
from fleetrules_shim.adapters.github.shape import Shape
from fleetrules_shim.adapters.system.clock import Clock

MAX_REQUESTS = 500
MAX_SPARE_REQUESTS = 100
# GitHub answers a query that is too heavy as it answers in an outage, so each retry also shrinks.
_RETRY_SECONDS = (0.5, 1, 1, 2)


class Stub(Exception):
    """This `gh` is the fleet's test stub."""


class ReadFailed(Exception):
    def __init__(self, error: GitHubError) -> None:
        super().__init__(error.detail)
        self.error = error


class Ask(NamedTuple):
    """One field of a query. `take` gets its answer, None if it does not exist, and may ask on."""

    field: Callable[[Shape], str]
    take: Callable[[Any], None]
    weight: int = 0  # a request carries as much weight as a page has rows
    in_repository: bool = True
    counted: bool = True  # towards MAX_REQUESTS


class Batches:
    """`shape` changes as GitHub's answers teach us, also in a read that fails."""

    def __init__(self, gh: Gh, repository: str, clock: Clock, shape: Shape) -> None:
        self._gh, self._repository, self._clock = gh, repository, clock
        self._waiting: list[Ask] = []
        self._spare: list[tuple[int, Ask]] = []
        self._retries = list(_RETRY_SECONDS)
        self._requests = self._spare_requests = 0
        self.shape = shape
        self.viewer = ""  # empty until a request has been answered
        self.full_name = repository  # as GitHub spells it, which differs after a rename
        self.repository_id: int | None = None
        self.has_issues = True
        self.scopes: tuple[str, ...] = ()
        self.skew_sample: tuple[datetime, datetime] | None = None  # GitHub's time, and ours then

    def ask(self, ask: Ask) -> None:
        self._waiting.append(ask)

    def ask_if_spare(self, ask: Ask, size: int) -> None:
        """For a list that a stranger can make long. The shortest goes first, if any does."""
        self._spare.append((size, ask._replace(counted=False)))

    def drain(self, *, spare: bool = True) -> None:
        """Raises ReadFailed or Stub. Without `spare`, those asks only fill up other requests."""
        while self._waiting or (spare and self._spare_asks()):
            batch = self._next_batch()
            data = self._send(batch)
            if data is None:
                continue
            spare_ones = max(0, len(batch) - len(self._waiting))
            self._spare_requests += bool(spare_ones)
            del self._waiting[: len(batch)], self._spare[:spare_ones]
            self._take(batch, data)
            del data  # or two pages are in memory at once

    def _spare_asks(self) -> list[Ask]:
        self._spare.sort(key=lambda entry: entry[0])
        return [ask for _, ask in self._spare] if self._spare_requests < MAX_SPARE_REQUESTS else []

    def _next_batch(self) -> list[Ask]:
        asks, weight = self._waiting + self._spare_asks(), 0
        for count, ask in enumerate(asks):
            weight += ask.weight
            if count and weight > self.shape.page:
                return asks[:count]
        return asks

    def _take(self, batch: list[Ask], data: Any) -> None:
        try:
            repository = data["repository"]
            self.viewer, self.full_name = data["viewer"]["login"], repository["nameWithOwner"]
            self.repository_id = repository["databaseId"]
            self.has_issues = repository["hasIssuesEnabled"]
            for index, ask in enumerate(batch):
                ask.take((repository if ask.in_repository else data)[f"a{index}"])
        except MALFORMED as error:
            raise ReadFailed(GitHubError("outage", f"a malformed reply: {error!r}")) from error
        self.shape = self.shape.after_answer()

    def _send(self, batch: list[Ask]) -> Any:
        """The reply's data, or None after changing the shape so that a retry may succeed."""
        self._requests += any(ask.counted for ask in batch)
        if self._requests > MAX_REQUESTS:
            raise ReadFailed(GitHubError("too_large", f"it takes over {MAX_REQUESTS} requests"))
        owner, name = self._repository.split("/")
        payload = {"query": self._query(batch), "variables": {"owner": owner, "name": name}}
        answer = self._gh.api("POST", "graphql", payload)
        if not is_successful(answer):
            return self._retry_or_fail(answer.failure())
        if (reply := answer.unwrap()) is None:
            if self._requests == 1 and not self.viewer:
                raise Stub
            raise ReadFailed(GitHubError("outage", "gh printed nothing"))
        self.scopes = reply.scopes
        if reply.date:
            self.skew_sample = reply.date, self._clock.now()

        harmful = [error for error in errors_in(reply.body) if not errors.is_harmless(error)]
        if lacking := errors.can_do_without(harmful) - self.shape.lacks:
            self.shape = self.shape._replace(lacks=self.shape.lacks | lacking)
            return None
        data = reply.body.get("data") if isinstance(reply.body, dict) else None
        if harmful or not data:
            return self._retry_or_fail(errors.failure(harmful))
        return data

    def _query(self, batch: list[Ask]) -> str:
        fields = {True: ["nameWithOwner databaseId hasIssuesEnabled"], False: ["viewer{login}"]}
        for index, ask in enumerate(batch):
            fields[ask.in_repository].append(f"a{index}:{ask.field(self.shape)}")
        return (
            f"query($owner:String!,$name:String!){{{' '.join(fields[False])}"
            f" repository(owner:$owner,name:$name){{{' '.join(fields[True])}}}}}"
        )

    def _retry_or_fail(self, error: GitHubError) -> None:
        if error.cause == "refused" and error.detail.startswith("HTTP 403"):
            error = replace(error, cause="login")  # a read is forbidden only to the wrong login
        if error.cause not in ("outage", "timeout") or error.retry_at:
            raise ReadFailed(error)
        self.shape = self.shape.after_failure()
        if not self._retries:
            raise ReadFailed(error)
        self._clock.sleep(self._retries.pop(0))


def check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ReadFailed(GitHubError("too_large", f"{count:,} {what}; the limit is {limit:,}"))
