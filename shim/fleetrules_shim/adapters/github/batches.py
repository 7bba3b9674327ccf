"""Sends many small questions as few GraphQL requests, shrinking them when GitHub cannot cope."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from returns.pipeline import is_successful

from fleetrules.formats.github_json import MALFORMED
from fleetrules.formats.quoting import one_line
from fleetrules.model.board import GitHubError
from fleetrules_shim.adapters.github import queries
from fleetrules_shim.adapters.github.gh import Gh, errors_in
from fleetrules_shim.adapters.github.queries import Shape
from fleetrules_shim.adapters.system.clock import Clock

MAX_REQUESTS = 500
# GitHub answers a query that is too heavy as it answers in an outage, so each retry also shrinks.
_RETRIES = ((0.5, 50), (1, 25), (1, 10), (2, 5))  # seconds to wait, then the page size
_LOGIN_ERRORS = ("FORBIDDEN", "INSUFFICIENT_SCOPES", "UNAUTHENTICATED")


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


class Batches:
    def __init__(self, gh: Gh, repository: str, clock: Clock) -> None:
        self._gh, self._repository, self._clock = gh, repository, clock
        self._waiting: list[Ask] = []
        self._shape = Shape()
        self._retries = list(_RETRIES)
        self._requests = 0
        self.viewer = ""
        self.full_name = repository  # as GitHub spells it, which differs after a rename
        self.skew_sample: tuple[datetime, datetime] | None = None  # GitHub's time, and ours then

    def ask(self, ask: Ask) -> None:
        self._waiting.append(ask)

    def drain(self) -> None:
        """Raises ReadFailed or Stub."""
        while self._waiting:
            batch = self._next_batch()
            data = self._send(batch)
            if data is None:
                continue
            del self._waiting[: len(batch)]
            try:
                self.viewer = data["viewer"]["login"]
                self.full_name = data["repository"]["nameWithOwner"]
                for index, ask in enumerate(batch):
                    ask.take((data["repository"] if ask.in_repository else data)[f"a{index}"])
            except MALFORMED as error:
                raise ReadFailed(GitHubError("outage", f"a malformed reply: {error!r}")) from error

    def _next_batch(self) -> list[Ask]:
        weight = 0
        for count, ask in enumerate(self._waiting):
            weight += ask.weight
            if count and weight > self._shape.page:
                return self._waiting[:count]
        return self._waiting[:]

    def _send(self, batch: list[Ask]) -> Any:
        """The reply's data, or None after changing the shape so that a retry may succeed."""
        self._requests += 1
        if self._requests > MAX_REQUESTS:
            raise ReadFailed(GitHubError("too_large", f"it takes over {MAX_REQUESTS} requests"))
        owner, name = self._repository.split("/")
        payload = {"query": self._query(batch), "variables": {"owner": owner, "name": name}}
        answer = self._gh.api("POST", "graphql", payload)
        if not is_successful(answer):
            return self._retry_or_fail(answer.failure())
        if (reply := answer.unwrap()) is None:
            if self._requests == 1:
                raise Stub
            raise ReadFailed(GitHubError("outage", "gh printed nothing"))
        if reply.date:
            self.skew_sample = reply.date, self._clock.now()

        errors = [error for error in errors_in(reply.body) if not _is_harmless(error)]
        if self._shape.blockers and any(_lacks_blockers(error) for error in errors):
            self._shape = self._shape._replace(blockers=False)
            return None
        data = reply.body.get("data") if isinstance(reply.body, dict) else None
        if errors or not data:
            return self._retry_or_fail(_error_of(errors))
        return data

    def _query(self, batch: list[Ask]) -> str:
        fields: dict[bool, list[str]] = {True: ["nameWithOwner"], False: ["viewer{login}"]}
        for index, ask in enumerate(batch):
            fields[ask.in_repository].append(f"a{index}:{ask.field(self._shape)}")
        return (
            f"query($owner:String!,$name:String!){{{' '.join(fields[False])}"
            f" repository(owner:$owner,name:$name){{{' '.join(fields[True])}}}}}"
        )

    def _retry_or_fail(self, error: GitHubError) -> None:
        if error.cause == "refused" and error.detail.startswith("HTTP 403"):
            error = replace(error, cause="login")  # a read is forbidden only to the wrong login
        if error.cause not in ("outage", "timeout") or error.retry_at or not self._retries:
            raise ReadFailed(error)
        seconds, page = self._retries.pop(0)
        self._clock.sleep(seconds)
        self._shape = self._shape._replace(page=page)


def _is_harmless(error: dict[str, Any]) -> bool:
    """One issue or comment that no longer exists, or a link into a repository hidden from us."""
    if str(error.get("message")).startswith("Could not resolve to an Issue"):
        return True  # by its words, since GitHub documents no shape for it
    match error.get("type"), error.get("path"):
        case "NOT_FOUND", ["repository", str()]:
            return True
        case "NOT_FOUND", [str(alias)]:
            return alias != "repository"
        case "NOT_FOUND" | "FORBIDDEN", [*_, str(name), "nodes", int()]:
            return name in queries.NESTED and name != "labels"
    return False


def _lacks_blockers(error: dict[str, Any]) -> bool:
    message = str(error.get("message"))
    return "blockedBy" in message and ("doesn't exist" in message or "Cannot query" in message)


def _error_of(errors: list[dict[str, Any]]) -> GitHubError:
    if not errors:
        return GitHubError("outage", "a reply without data")
    kind, detail = errors[0].get("type"), one_line(str(errors[0].get("message")))
    if kind == "NOT_FOUND":
        return GitHubError("not_found", detail)
    return GitHubError("login" if kind in _LOGIN_ERRORS else "outage", detail)
