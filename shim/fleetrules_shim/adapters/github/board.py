"""The real board: reads through the cache, paces its writes, and obeys GitHub's rate limits."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from fleetrules.board import github_json
from fleetrules.formats import protocol
from fleetrules.formats.text import format_time, scrubber
from fleetrules.model.board import Board, GitHubError
from fleetrules.stored import codec
from fleetrules_shim.adapters.github import CACHE_FILE
from fleetrules_shim.adapters.github.classic import Classic
from fleetrules_shim.adapters.github.gh import LONGEST_WAIT, Gh, GitHubFailed
from fleetrules_shim.adapters.github.graphql import Ask, Batches, Shape, Stub
from fleetrules_shim.adapters.github.reader import BoardReader
from fleetrules_shim.adapters.github.threads import Cache, ReadContext, load_cache, save_cache
from fleetrules_shim.adapters.state.store import FolderStore, Identity, load_identity, save_identity
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.system import files
from fleetrules_shim.system.clock import Clock

_WRITE_SPACING = 1.0  # seconds from one to the next, as GitHub asks
_MAX_UNANSWERED = 3  # writes in a row, after which the rest of the wake would only time out too
_as_result = files.as_result(GitHubFailed, lambda failure: failure.error)


@dataclass(frozen=True)
class _Wait:
    """The stored time until which GitHub has asked us to make no request."""

    retry_at: datetime


class GitHub:
    """The `BoardPort` of a real repository. With `remember` false it writes no file."""

    def __init__(
        self, local: LocalConfig, clock: Clock, *, remember: bool, gh: Gh | None = None
    ) -> None:
        self._settings, self._clock, self._remember = local.settings, clock, remember
        self._gh = gh or Gh(local.environ, local.settings.gh_timeout, clock)
        self._scrub = scrubber(local.environ, keep=protocol.READ_BACK)
        self._cache_file = local.state / CACHE_FILE
        self._wait_file = local.state / "rate-limit.json"
        self._cache = load_cache(self._cache_file)
        self._state = local.state
        self._classic: Classic | None = None
        self._halted: GitHubError | None = None
        self._unanswered = 0
        self._next_write = 0.0

    @cached_property
    def _identity(self) -> Identity:
        return load_identity(self._state)  # not before the first request: the codec loads slowly

    @property
    def known_to_be_real(self) -> bool:
        """Whether an earlier wake got a proper answer, so that this gh is no stub."""
        return bool(self._cache.viewer)

    @_as_result
    def read(self, issues: set[int]) -> Board:
        if error := self._halted or self._earlier_limit():
            raise GitHubFailed(error)
        try:
            return self._read(issues)
        except GitHubFailed as failure:
            self._note_failure(failure.error)
            raise

    def is_a_stub(self) -> bool:
        """Whether gh is the fleet's test stub. Unless an earlier wake knows, it takes a request."""
        try:
            return not self.known_to_be_real and self._gh.query("{viewer{login}}") is None
        except GitHubFailed:
            return False

    def is_same_as(self, other: str) -> bool:
        """Whether the configured name is the state folder's repository, last known as `other`."""
        known = self._identity
        if known.answers_to(other) and known.answers_to(self._settings.repo):
            return True  # and each read checks that the name has not been reused
        if error := self._earlier_limit():
            raise GitHubFailed(error)
        ours = self._id_of(self._settings.repo)
        theirs = known.id if known.answers_to(other) else ours and self._id_of(other)
        return ours is not None and ours == theirs

    def _id_of(self, repository: str) -> int | None:
        """The repository's id; None if it does not exist, or if gh is a stub."""
        batches = Batches(self._gh, repository, self._clock, Shape())
        batches.ask(Ask(lambda _: "databaseId", lambda _: None))
        try:
            batches.drain()
        except Stub:
            return None
        except GitHubFailed as failure:
            if failure.error.cause != "not_found":
                raise
        return batches.repository_id

    def _read(self, issues: set[int]) -> Board:
        if self._classic:
            return self._classic.board()
        settings, today = self._settings, self._clock.now().date()
        cache, essential = self._cache, {settings.board_issue, *issues}
        batches = Batches(self._gh, settings.repo, self._clock, cache.shape(today), _load_planner)
        batches.ask(Ask(lambda _: "databaseId", self._check_repository_id))
        reading = ReadContext(
            batches, cache, self._scrub, settings.trusted_authors, settings.board_issue, essential
        )
        try:
            board, learned = BoardReader(reading).read(self._clock)
        except Stub:
            lanes = FolderStore(self._state).load()
            self._classic = Classic(self._gh, settings.repo, self._clock, essential, lanes)
            return self._classic.board()
        except GitHubFailed as failure:
            shape = batches.shape
            # If no size worked, or small pages were the trouble, grow at the first answer.
            if not batches.viewer or failure.error.cause == "too_large":
                shape = shape._replace(grows_in=0)
            self._keep_cache(cache.with_shape(shape, today))
            raise
        self._keep_cache(learned.with_shape(batches.shape.after_read(), today))
        known = self._identity.confirmed(batches.repository_id, batches.full_name, settings.repo)
        if self._remember and known != self._identity:
            save_identity(self._state, known)
        self._identity = known
        return board

    def _keep_cache(self, learned: Cache) -> None:
        if self._remember and learned != self._cache:
            save_cache(self._cache_file, learned)
        self._cache = learned

    def _check_repository_id(self, repository_id: int | None) -> None:
        """Fail the read if the configured name now belongs to another repository."""
        if self._identity.id not in (None, repository_id):
            self._halted = GitHubError(
                "not_found",
                f"{self._settings.repo} is no longer the repository that {self._state} serves;"
                " configure that one's new name, or set EDDA_MANAGER_STATE to another folder",
            )
            raise GitHubFailed(self._halted)

    @_as_result
    def post(self, issue: int, body: str) -> int | None:
        if self._classic:
            self._classic.post(issue, self._scrub(body))
            return None
        return self._write("POST", f"issues/{issue}/comments", {"body": self._scrub(body)})

    @_as_result
    def edit(self, comment_id: int, body: str) -> int | None:
        if github_json.is_shortened(body):  # the edit would lose the part that we did not keep
            detail = f"comment {comment_id} is too long for us to edit safely; edit it by hand"
            raise GitHubFailed(GitHubError("refused", detail))
        return self._write("PATCH", f"issues/comments/{comment_id}", {"body": self._scrub(body)})

    @_as_result
    def label(self, issue: int, name: str, *, present: bool) -> int | None:
        if self._classic:  # the script labels nothing
            return None
        if present:  # REST creates the label if the repository lacks it
            return self._write("POST", f"issues/{issue}/labels", {"labels": [name]})
        try:
            return self._write("DELETE", f"issues/{issue}/labels/{name}", None)
        except GitHubFailed as failure:
            if failure.error.cause != "not_found":  # else the label is off already
                raise
        return None

    def _write(self, method: str, path: str, payload: object) -> int | None:
        """Send one write, and return the id of its comment, if the reply has one.

        It is never retried: a write that fails may have landed, and only the next read can tell.
        """
        if self._halted:
            raise GitHubFailed(self._halted)
        self._clock.sleep(max(0, self._next_write - time.monotonic()))
        # GitHub redirects a write to an old name, and gh does not follow.
        repository = self._identity.current_name(self._settings.repo)
        self._next_write = time.monotonic() + _WRITE_SPACING
        try:
            reply = self._gh.api(method, f"repos/{repository}/{path}", payload)
        except GitHubFailed as failure:
            self._note_failure(failure.error)
            raise
        self._unanswered = 0
        if reply is None:
            raise GitHubFailed(GitHubError("outage", "gh printed nothing"))
        comment_id = reply.body.get("id") if isinstance(reply.body, dict) else None
        return comment_id if isinstance(comment_id, int) else None

    def _note_failure(self, error: GitHubError) -> None:
        """Stop all further requests after a rate limit, or after too many timeouts."""
        self._unanswered += error.cause == "timeout"
        if error.cause == "rate_limit" or error.retry_at or self._unanswered >= _MAX_UNANSWERED:
            self._halted = error
        if error.retry_at and self._remember:
            with suppress(OSError):  # a state folder that cannot be written is reported elsewhere
                files.write_json(self._wait_file, _Wait(error.retry_at))

    def _earlier_limit(self) -> GitHubError | None:
        """The rate limit that an earlier wake met, if it still holds."""
        if not self._wait_file.exists():
            return None
        now = self._clock.now()
        wait = files.or_default(None, lambda: files.read_json(_Wait, self._wait_file))
        if wait and now < wait.retry_at <= now + LONGEST_WAIT:
            until = format_time(wait.retry_at)
            return GitHubError("rate_limit", f"GitHub asked us to wait until {until}")
        if self._remember:
            with suppress(OSError):
                self._wait_file.unlink()
        return None


def _load_planner() -> None:
    """Import the rest of a wake while GitHub answers the read. That is half of its own time."""
    from fleetrules import Recording
    from fleetrules.wake import cycle, result  # noqa: F401

    codec.warm_up(result.LastWake, to_read=True)
    codec.warm_up(Recording)  # last, since cattrs forgets an encoder when it builds a decoder
