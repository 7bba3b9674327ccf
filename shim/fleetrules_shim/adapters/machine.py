"""The real ports of one checkout."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from fleetrules import Attempt, Lanes, wake
from fleetrules.formats import log_lines
from fleetrules.formats.text import scrubber
from fleetrules.model.trouble import Unknown
from fleetrules.rules import precedence
from fleetrules_shim import loop
from fleetrules_shim.adapters.github.board import GitHub
from fleetrules_shim.adapters.github.gh import Gh, GitHubFailed
from fleetrules_shim.adapters.local import LocalSite
from fleetrules_shim.adapters.notifier import CommandNotifier, missing_program
from fleetrules_shim.adapters.pool import ConfiguredPool
from fleetrules_shim.adapters.state.rulebook import LocalRuleBook
from fleetrules_shim.adapters.state.store import FolderStore
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.ports import BoardPort, LaneSite, Ports, WakeLog
from fleetrules_shim.system import files
from fleetrules_shim.system.clock import Clock
from fleetrules_shim.system.git import Git
from fleetrules_shim.system.locks import locked
from fleetrules_shim.system.log import Log

if TYPE_CHECKING:
    from fleetrules import Snapshot
    from fleetrules_shim.adapters.kubernetes.site import ClusterSite


Value = TypeVar("Value")


class Machine:
    """Makes the adapters, and runs a wake's steps on them.

    With `writes` false, reading changes nothing: no cache is saved and nothing is fetched.
    """

    def __init__(
        self, local: LocalConfig, *, writes: bool, board_port: BoardPort | None = None
    ) -> None:
        self.local, self.clock, self._writes = local, Clock(), writes
        self.git = Git(local.environ, local.settings.gh_timeout)
        self.store = FolderStore(local.state, scrubber(local.environ))
        self.local_site = LocalSite(local, self.git)
        self.rulebook = LocalRuleBook(local, self.git, fetch=writes)
        self.board = board_port or GitHub(local, self.clock, remember=writes)

    @classmethod
    def for_a_wake(cls, local: LocalConfig, gh: Gh, *, writes: bool) -> Self:
        board = partial(GitHub, clock=Clock(), remember=writes, gh=gh)
        # The fleet's test suite sets nothing, and expects the script's defaults in any checkout.
        if (local.inferred or local.unset) and board(local).is_a_stub():
            local = local.with_inferred()
        return cls(local, writes=writes, board_port=board(local))

    def run(self, steps: wake.Steps[Value], log: WakeLog | None = None) -> Value:
        log = log or Log(scrubber(self.local.environ), prefix="fleetrules")
        notifier, pool = CommandNotifier(self.local), ConfiguredPool(self.local)
        ports = Ports(
            self.board, self.rulebook, self.store, self.site_for, notifier, self.clock, log, pool
        )
        try:
            return loop.run(steps, ports)
        finally:
            pool.unlock()

    def site_for(self, attempt: Attempt | None) -> LaneSite:
        """An attempt stays at the site where it began. New lanes go where the settings say."""
        on_cluster = attempt.site if attempt else self.local.settings.job_template
        return self.cluster if on_cluster else self.local_site

    @cached_property
    def cluster(self) -> "ClusterSite":
        from fleetrules_shim.adapters.kubernetes.site import ClusterSite  # few fleets need it

        return ClusterSite(self.local, self.git, writes=self._writes)

    def run_wake(self, log: Log, *, post_status: bool) -> "Snapshot":
        """Run a wake, and return what it saw. The caller holds the lock."""
        if lack := missing_program(self.local):
            log.note(f"warning: {lack}")
        self.ask_ledger_early()
        return self.run(wake.wake(post_status=post_status), log)

    def run_dry(self, log: Log) -> None:
        self.run(wake.dry_run(), log)

    def gather(self, issues: Iterable[int] = ()) -> "Snapshot":
        self.ask_ledger_early()
        return self.run(wake.gather(issues))

    def snapshot(self, issues: Iterable[int] = ()) -> "Snapshot":
        """Like `gather`, but raises UnknownError for a board that may not or cannot be read."""
        if wrong := self.refusal():
            raise files.UnknownError(wrong.place, wrong.reason)
        snapshot = self.gather(issues)
        if error := snapshot.board.error:
            raise files.UnknownError(self.local.settings.repo, log_lines.github_error(error))
        return snapshot

    def policy(self, *, offline: bool = True) -> precedence.Policy:
        """The settings in force. Unless `offline`, the ledger is asked too."""
        return precedence.resolve(self.rulebook.read(offline=offline))

    def lanes(self) -> Lanes:
        """The attempts and their lanes, without a request to GitHub."""
        return self.run(wake.read_lanes(worktrees=False))

    @property
    def knows_gh_is_real(self) -> bool:
        return isinstance(self.board, GitHub) and self.board.known_to_be_real

    def ask_ledger_early(self) -> None:
        # Not before gh has proved to be real: in classic mode no ledger may be asked.
        if self.knows_gh_is_real:
            self.rulebook.ask_ledger_early()

    def refusal(self) -> Unknown | None:
        """Why this checkout may neither read nor write a board, if so."""
        return self.local.not_set_up or self.wrong_repository()

    def wrong_repository(self) -> Unknown | None:
        """Why the state folder cannot serve the configured repository, if it cannot.

        Attempts are keyed by issue number, so two repositories must not share a folder. Two names
        may be one repository; if GitHub cannot say so, this wake takes them for two.
        """
        served, wanted = self.store.repository(), self.local.settings.repo
        if served and "repo" in self.local.unset:
            return self.local.not_set_up
        if not served or served.lower() == wanted.lower():
            return None
        try:
            if GitHub(self.local, self.clock, remember=False).is_same_as(served):
                return None
            remedy = "run fleetrules init, or set EDDA_MANAGER_STATE to another folder"
            reason = f"serves {served}, not {wanted}; {remedy}"
            return Unknown(str(self.local.state), reason)
        except GitHubFailed as failure:
            why = log_lines.github_error(failure.error)
            reason = f"serves {served}, and GitHub did not say whether that is {wanted} now ({why})"
            is_outage = log_lines.kind_of(failure.error) == "outage"
            return Unknown(str(self.local.state), reason, kind="outage" if is_outage else "fault")

    def locked(self, wait_seconds: float = 0) -> AbstractContextManager[bool]:
        """The lock of all that writes, which yields whether we got it. Raises OSError."""
        files.make_private(self.local.state)
        for folder in filter(Path.exists, (self.local.receipts, self.local.lane_root)):
            with suppress(OSError):  # a lane that needs it says what is wrong
                files.make_private(folder)
        return locked(self.local.state / "wake.lock", wait_seconds)
