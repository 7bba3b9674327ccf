"""The real ports of one checkout."""

from collections.abc import Iterator
from contextlib import contextmanager

from fleetrules.model.trouble import Unknown
from fleetrules_shim.adapters.config import Desk
from fleetrules_shim.adapters.github.board import GitHub
from fleetrules_shim.adapters.local.site import LocalSite
from fleetrules_shim.adapters.state.rulebook import LocalRuleBook
from fleetrules_shim.adapters.state.store import FolderStore
from fleetrules_shim.adapters.system import locks
from fleetrules_shim.adapters.system.clock import Clock
from fleetrules_shim.adapters.system.git import Git
from fleetrules_shim.ports import Hub, Ports


class Machine:
    """With `writes` false, reading leaves no trace: no cache is saved and nothing is fetched."""

    def __init__(self, desk: Desk, *, writes: bool, hub: Hub | None = None) -> None:
        self.desk, self.clock = desk, Clock()
        self.git = Git(desk.environ, desk.settings.gh_timeout)
        self.store = FolderStore(desk.state)
        self.site = LocalSite(desk, self.git)
        self.rulebook = LocalRuleBook(desk, self.git, fetch=writes)
        self._hub, self._writes = hub, writes

    def ports(self) -> Ports:
        hub = self._hub
        if hub is None:
            hub = github = GitHub(self.desk, self.clock, remember=self._writes)
            if github.known_to_be_real:  # in classic mode no ledger may be asked
                self.rulebook.ask_ledger_early()
        return Ports(hub, self.rulebook, self.store, self.site, self.clock)

    def wrong_repository(self) -> Unknown | None:
        """Attempts are keyed by issue number, so two repositories must not share a state folder."""
        served, wanted = self.store.repository(), self.desk.settings.repo
        if served and served.lower() != wanted.lower():
            reason = f"serves {served}, not {wanted}; set EDDA_MANAGER_STATE to another folder"
            return Unknown(str(self.desk.state), reason)
        return None

    @contextmanager
    def locked(self, patience: float = 0) -> Iterator[bool]:
        """One writer at a time. Raises OSError if the state folder cannot be written."""
        self.desk.state.mkdir(parents=True, exist_ok=True)
        with locks.locked(self.desk.state / "wake.lock", patience) as ours:
            yield ours
