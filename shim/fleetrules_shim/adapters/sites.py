"""Both sites behind one port: new lanes go where the settings say, and each attempt stays put."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from returns.result import Failure, Result

from fleetrules import Attempt, Dispatch, Unknown, Worktree
from fleetrules.wake.requests import Readiness, Sighting
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.local import LocalSite
from fleetrules_shim.adapters.system.git import Git
from fleetrules_shim.ports import Done, Warnings

if TYPE_CHECKING:
    from fleetrules_shim.adapters.kubernetes.site import ClusterSite

KUBERNETES = "kubernetes"


class Sites:
    def __init__(self, local: LocalConfig, git: Git, *, writes: bool) -> None:
        self._local, self._git, self._writes = local, git, writes
        self._here = LocalSite(local, git)
        self._for_new_lanes = KUBERNETES if local.settings.job_template else ""

    @cached_property
    def cluster(self) -> "ClusterSite":
        from fleetrules_shim.adapters.kubernetes.site import ClusterSite  # few fleets need it

        return ClusterSite(self._local, self._git, writes=self._writes)

    def _at(self, site: str) -> "LocalSite | ClusterSite":
        return self.cluster if site else self._here

    def sight(self, attempts: Sequence[Attempt]) -> tuple[Sighting, ...]:
        found = {
            site: iter(self._at(site).sight(group)) for site, group in _by_site(attempts).items()
        }
        return tuple(next(found[attempt.site]) for attempt in attempts)

    def worktree(self, attempt: Attempt) -> Worktree | None:
        return self._at(attempt.site).worktree(attempt)

    def readiness(self, issues: Collection[int], wanted: Sequence[str]) -> Readiness:
        return self._at(self._for_new_lanes).readiness(issues, wanted)

    def preflight(self) -> tuple[Unknown, ...]:
        return self._at(self._for_new_lanes).preflight()

    def expect(self, attempts: Sequence[Attempt]) -> None:
        self._here.expect(_by_site(attempts).get("", ()))

    def prepare(self, dispatch: Dispatch, *, classic: bool) -> Warnings:
        if dispatch.attempt.site != self._for_new_lanes:  # its command has the other site's paths
            return Failure("job-template was set or unset between its claim and its start")
        return self._at(dispatch.attempt.site).prepare(dispatch, classic=classic)

    def launch(self, dispatch: Dispatch, now: datetime) -> Result[datetime, str]:
        return self._at(dispatch.attempt.site).launch(dispatch, now)

    def cancel(self, attempt: Attempt) -> Done:
        return self._at(attempt.site).cancel(attempt)

    def wait(self, attempts: Sequence[Attempt], seconds: float) -> None:
        for site, group in _by_site(attempts).items():
            self._at(site).wait(group, seconds)

    def end(self, attempt: Attempt, why: str) -> Done:
        return self._at(attempt.site).end(attempt, why)

    def forget(self, attempt: Attempt) -> Done:
        return self._at(attempt.site).forget(attempt)


def _by_site(attempts: Sequence[Attempt]) -> dict[str, list[Attempt]]:
    groups: dict[str, list[Attempt]] = {}
    for attempt in attempts:
        groups.setdefault(attempt.site, []).append(attempt)
    return groups
