"""One call to `gh`, and what its failure means."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from fleetrules.formats.text import one_line
from fleetrules.model.board import Cause, GitHubError
from fleetrules_shim.system import programs
from fleetrules_shim.system.clock import Clock
from fleetrules_shim.system.programs import Finished, Started, Work

LONGEST_WAIT = timedelta(hours=2)  # GitHub's windows are an hour; more is a bad clock
# These put colour codes into piped JSON, or the token into stderr.
_UNSET = ("CLICOLOR_FORCE", "GH_FORCE_TTY", "GH_DEBUG", "DEBUG")
_SET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}
_RATE_LIMIT = re.compile(r"rate limit|submitted too quickly|abuse detection", re.IGNORECASE)
_NO_NETWORK = re.compile(
    r"error connecting|\bEOF\b|dial |connection (refused|reset)|time ?out|timed out|no such host"
    r"|tls|unexpected end of JSON|invalid character|stream error|broken pipe|HTTP 5\d\d"
    r'|(Post|Get) "',
    re.IGNORECASE,
)
# The limit for callers without a login is counted by address.
_NO_TOKEN = re.compile(
    r"Authenticated requests get a higher|limit exceeded for [\da-f]*[.:][\da-f:]"
)
_SENT_NO_TOKEN = GitHubError(
    "login",
    "gh sent no token, as when it cannot reach its keyring;"
    " set GH_TOKEN, or run gh auth login --insecure-storage",
)


class GitHubFailed(Exception):
    """A request, or a whole read, has failed. `GitHub` turns this into a `Result` at its port."""

    def __init__(self, error: GitHubError) -> None:
        super().__init__(error.detail)
        self.error = error


class Reply(NamedTuple):
    """A reply with a 2xx status; a GraphQL one may still carry errors."""

    body: Any
    date: datetime | None
    scopes: tuple[str, ...] = ()  # only a classic token has any


class Gh:
    """Runs `gh`. Raises GitHubFailed. `meanwhile` is called while a request is under way."""

    def __init__(self, environ: Mapping[str, str], timeout: int, clock: Clock) -> None:
        self._environ = {k: v for k, v in environ.items() if k not in _UNSET} | _SET
        self._timeout, self._clock = timeout, clock
        self._waiting: dict[tuple[str, ...], Started] = {}

    @contextmanager
    def head_start(self, repository: str) -> Iterator[None]:
        """Start gh now for the block's first query about the repository, since gh starts slowly.

        It connects to nothing until it is given the query. If the block has none, it is ended.
        """
        words = _query_words(repository)
        with suppress(programs.NotRun):  # the request itself will fail, and say why
            self._waiting[words] = Started(["gh", *words], self._environ)
        try:
            yield
        finally:
            if unused := self._waiting.pop(words, None):
                unused.end()

    def run(self, *arguments: str, stdin: bytes = b"", meanwhile: Work | None = None) -> Finished:
        try:
            gh = self._waiting.pop(arguments, None) or Started(["gh", *arguments], self._environ)
            return gh.finish(stdin, self._timeout, meanwhile)
        except programs.NotRun as error:
            cause: Cause = "timeout" if error.kind == "timeout" else "no_gh"
            raise GitHubFailed(GitHubError(cause, str(error))) from error

    def api(self, method: str, path: str, payload: object = None) -> Reply | None:
        """Send one request to GitHub's REST API, and return its reply.

        A stub gives None: it succeeds without even the headers that we ask for. The payload goes
        through stdin, so board text is never part of a command line.
        """
        sending = () if payload is None else ("--input", "-")
        stdin = b"" if payload is None else json.dumps(payload).encode()
        words = ("api", path, "--include", "--method", method, *sending)
        return self._reply(self.run(*words, stdin=stdin))

    def query(self, text: str, repository: str = "", meanwhile: Work | None = None) -> Reply | None:
        """Like `api`, for GraphQL. The repository gives the variables `$owner` and `$name`."""
        words = _query_words(repository)
        return self._reply(self.run(*words, stdin=text.encode(), meanwhile=meanwhile))

    def _reply(self, finished: Finished) -> Reply | None:
        if finished.code == 0 and not finished.out.strip():
            return None
        if not finished.out.startswith(b"HTTP/"):
            raise GitHubFailed(failure_of(finished))
        head, *rest = re.split(rb"\r?\n\r?\n", finished.out, maxsplit=1)
        status_line, *lines = head.decode(errors="replace").splitlines()
        status = int(found[0]) if (found := re.search(r"\b\d{3}\b", status_line)) else 0
        headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
        try:
            body = json.loads(rest[0]) if status != 204 else {}
        except (ValueError, IndexError, RecursionError):
            body = None
        date, message = _date(headers.get("date", "")), _message(body)

        if _NO_TOKEN.search(message):
            raise GitHubFailed(_SENT_NO_TOKEN)
        limited = any("RATE_LIMIT" in str(error.get("type")) for error in errors_in(body))
        if status == 429 or limited or _RATE_LIMIT.search(message):
            detail = message or f"HTTP {status}"
            raise GitHubFailed(GitHubError("rate_limit", detail, self._retry_at(headers, date)))
        if status >= 300:
            detail = f"HTTP {status} {message}".strip()
            retry_at = self._retry_at(headers, date) if "retry-after" in headers else None
            raise GitHubFailed(GitHubError(_cause(status), detail, retry_at))
        if body is None:
            raise GitHubFailed(GitHubError("outage", "the reply was cut short or is not JSON"))
        scopes = tuple(headers.get("x-oauth-scopes", "").replace(",", " ").split())
        return Reply(body, date, scopes)

    def _retry_at(self, headers: dict[str, str], date: datetime | None) -> datetime | None:
        """When GitHub allows the next request, by our clock."""
        now = self._clock.now()
        after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
        if after.isdecimal():
            seconds = float(after)
        elif reset.isdecimal() and headers.get("x-ratelimit-remaining", "0") == "0":
            seconds = float(reset) - (date or now).timestamp()  # by GitHub's clock, not ours
        else:
            return None
        return now + timedelta(seconds=max(0, min(seconds, LONGEST_WAIT.total_seconds())))


def _query_words(repository: str) -> tuple[str, ...]:
    # gh reads a field to its end before it connects. With `--input` it would connect at once.
    owner, _, name = repository.partition("/")
    variables = ("-f", f"owner={owner}", "-f", f"name={name}") if repository else ()
    return ("api", "graphql", "--include", "-F", "query=@-", *variables)


def failure_of(finished: Finished) -> GitHubError:
    """The cause of a failure that came without a reply."""
    detail = one_line(finished.complaint)
    if finished.code == 0:
        return GitHubError("outage", "gh printed something that is not a reply")
    if finished.code == 4 or "HTTP 401" in detail:
        return GitHubError("login", detail)
    if _NO_TOKEN.search(detail):
        return _SENT_NO_TOKEN
    if _RATE_LIMIT.search(detail):
        return GitHubError("rate_limit", detail)
    return GitHubError("outage" if _NO_NETWORK.search(detail) else "unexplained", detail)


def errors_in(body: Any) -> list[dict[str, Any]]:
    """The errors that a reply's body lists."""
    errors = body.get("errors") if isinstance(body, dict) else None
    if not isinstance(errors, list):
        return []
    return [error if isinstance(error, dict) else {"message": error} for error in errors]


def _message(body: Any) -> str:
    sources = [body, *errors_in(body)[:2]] if isinstance(body, dict) else []
    return one_line("; ".join(str(source["message"]) for source in sources if "message" in source))


def _cause(status: int) -> Cause:
    if status >= 500 or status == 408:
        return "outage"
    if status == 401:
        return "login"
    return "not_found" if status in (404, 410) else "refused"


def _date(text: str) -> datetime | None:
    try:
        return parsedate_to_datetime(text).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
