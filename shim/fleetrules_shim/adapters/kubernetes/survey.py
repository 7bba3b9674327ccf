"""One look at a namespace, for any number of lanes. It asks only for what some lane needs."""

import time
from collections import defaultdict
from functools import cached_property
from typing import TypeVar

from returns.result import Result, Success

from fleetrules.kubernetes.listings import JobState, PodState
from fleetrules_shim.adapters.kubernetes.kubectl import Namespace
from fleetrules_shim.adapters.system.failing import fallible

Answer = TypeVar("Answer")
_FRESH_SECONDS = 15  # a wake that starts many lanes looks again between them, for overruns


class Survey:
    """With `only`, it is of that one Job. A failure is remembered as an answer is."""

    def __init__(self, namespace: Namespace, only: str = "") -> None:
        self.namespace, self._only = namespace, only
        self._taken = time.monotonic()
        self._created: dict[str, JobState] = {}

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self._taken < _FRESH_SECONDS

    def add(self, job: JobState) -> None:
        """A Job that was created since."""
        self._created[job.name] = job

    def find(self, name: str) -> Result[tuple[JobState | None, list[PodState]], str]:
        """Jobs are read before pods, so a Job that has ended is never seen with an older pod."""

        def with_pods(job: JobState | None) -> Result[tuple[JobState | None, list[PodState]], str]:
            if job and not (job.had_pod or job.ending or job.deleted or self._only):
                return Success((job, []))
            return self._pods.map(lambda pods: (job, pods.get(name, [])))

        if name in self._created:
            return Success((self._created[name], []))
        return self._jobs.bind(lambda jobs: with_pods(jobs.get(name)))

    def refusal(self, name: str) -> str:
        """Only an explanation, so a failure to get it is none."""
        return "" if name in self._created else self._refusals.get(name, "")

    @cached_property
    def _jobs(self) -> Result[dict[str, JobState], str]:
        return self._answered(fallible(self.namespace.jobs)(self._only))

    @cached_property
    def _pods(self) -> Result[dict[str, list[PodState]], str]:
        return self._answered(fallible(self.namespace.pods)(self._only).map(_by_job))

    @cached_property
    def _refusals(self) -> dict[str, str]:
        return fallible(self.namespace.refusals)(self._only).value_or({})

    def _answered(self, answer: Answer) -> Answer:
        """A slow answer must not be stale on arrival."""
        self._taken = time.monotonic()
        return answer


def _by_job(pods: list[PodState]) -> dict[str, list[PodState]]:
    grouped = defaultdict(list)
    for pod in pods:
        grouped[pod.job].append(pod)
    return grouped
