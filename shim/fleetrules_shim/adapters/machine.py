"""The real ports of one checkout."""

from collections.abc import Iterator
from contextlib import contextmanager

from fleetrules.model.trouble import Unknown
from fleetrules_shim.adapters import repository
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.github.board import GitHub
from fleetrules_shim.adapters.local.site import LocalSite
from fleetrules_shim.adapters.state.rulebook import LocalRuleBook
from fleetrules_shim.adapters.state.store import FolderStore
from fleetrules_shim.adapters.system import locks
from fleetrules_shim.adapters.system.clock import Clock
from fleetrules_shim.adapters.system.git import Git
from fleetrules_shim.ports import BoardPort, Ports


class Machine:
    """With `writes` false, reading leaves no trace: no cache is saved and nothing is fetched."""

    def __init__(
        self, local: LocalConfig, *, writes: bool, board_port: BoardPort | None = None
    ) -> None:
        self.local, self.clock = local, Clock()
        self.git = Git(local.environ, local.settings.gh_timeout)
        self.store = FolderStore(local.state)
        self.site = LocalSite(local, self.git)
        self.rulebook = LocalRuleBook(local, self.git, fetch=writes)
        self._board_port, self._writes = board_port, writes

    def ports(self) -> Ports:
        board_port = self._board_port
        if board_port is None:
            board_port = github = GitHub(self.local, self.clock, remember=self._writes)
            if github.known_to_be_real:  # in classic mode no ledger may be asked
                self.rulebook.ask_ledger_early()
        return Ports(board_port, self.rulebook, self.store, self.site, self.clock)

    def wrong_repository(self) -> Unknown | None:
        return repository.mismatch(self.local, self.store.repository(), self.clock)

    @contextmanager
    def locked(self, wait_seconds: float = 0) -> Iterator[bool]:
        """One writer at a time. Raises OSError if the state folder cannot be written."""
        self.local.state.mkdir(parents=True, exist_ok=True)
        with locks.locked(self.local.state / "wake.lock", wait_seconds) as ours:
            yield ours
