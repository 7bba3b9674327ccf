"""The pool of `config.toml`: the other checkouts' lanes, and the lock that is held to start one."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from fleetrules import Lanes, Unknown
from fleetrules.model.lanes import Pool
from fleetrules.rules import precedence
from fleetrules.rules.settings import TABLE
from fleetrules.wake import observe
from fleetrules.wake.requests import Members
from fleetrules_shim.adapters.local import look_at
from fleetrules_shim.adapters.state.store import FolderStore
from fleetrules_shim.checkout import config, config_file, upgrade
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.checkout.config_file import ConfigFile
from fleetrules_shim.system import files
from fleetrules_shim.system.locks import locked

_LOCK_WAIT_SECONDS = 60  # a wake that starts four lanes holds it for about ten


class ConfiguredPool:
    """The `PoolPort` of a checkout. One that `config.toml` does not list is in no pool."""

    def __init__(self, local: LocalConfig) -> None:
        self._local, self._held = local, ExitStack()

    def members(self) -> Members | None:
        local, file = self._local, self._local.file
        if file.pool is None or not file.lists(local.checkout):
            return None
        found = read_members(file, local.environ, besides=local.state)
        seen_as = files.or_default(
            local, lambda: config.folders_of(local.checkout, local.environ, file)
        )
        if seen_as.state.resolve() == local.state.resolve() or len(file.checkouts()) == 1:
            return found
        why = f"the pool looks for our lanes in {seen_as.state}; set `state` in {file.path}"
        return found._replace(unknowns=(*found.unknowns, Unknown(TABLE["state"].variable, why)))

    def lock(self) -> bool:
        path = config_file.config_path().with_name("pool.lock")
        return self._held.enter_context(locked(path, _LOCK_WAIT_SECONDS))

    def unlock(self) -> None:
        self._held.close()


def read_members(
    file: ConfigFile, environ: Mapping[str, str], besides: Path | None = None
) -> Members:
    """The pool's caps, and the lanes in each listed checkout's state folder but that one."""
    values, unknowns = precedence.pool_settings(file.pool or ())
    others, states = [], {besides and besides.resolve()}
    for checkout in file.checkouts():
        with files.collecting(unknowns), files.failing_at(checkout):
            member = config.folders_of(checkout, environ, file)
            if (state := member.state.resolve()) not in states:
                states.add(state)
                has_woken = member.entry.home or config.woken_flag(state).exists()
                if has_woken and not upgrade.holds_state(state):
                    remedy = "restore it, or remove that checkout's table if it runs no more"
                    raise files.UnknownError(state, f"this state folder is gone; {remedy}")
                others.append(local_lanes(member))
    unknowns += (u for lanes in others for u in lanes.unknowns if u.issue is None)
    return Members(Pool(**values), tuple(others), tuple(map(_of_the_pool, unknowns)))


def local_lanes(local: LocalConfig) -> Lanes:
    """A checkout's attempts, and what can be seen of their lanes without asking a cluster."""
    lanes = FolderStore(local.state).load()
    watched = [a for a in lanes.attempts if observe.needs_lane(a) and not a.site]
    return observe.with_sightings(lanes, watched, [look_at(attempt, local) for attempt in watched])


def _of_the_pool(unknown: Unknown) -> Unknown:
    return replace(unknown, reason=f"{unknown.reason} (the pool depends on it)")
