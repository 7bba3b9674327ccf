"""The little that we keep of the API server's Jobs, pods and events.

A reply of another shape raises LookupError, TypeError or AttributeError.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from fleetrules.formats.text import parse_time
from fleetrules.kubernetes.manifest import JOB_LABEL, STARTED_AT, WITHDRAWN

Item = Mapping[str, Any]
_SUCCEEDED, _FAILED = ("Complete", "SuccessCriteriaMet"), ("Failed", "FailureTarget")


class JobState(NamedTuple):
    """`ending` is empty while it goes on, then `Complete` or the reason of its failure."""

    name: str
    started_at: datetime | None = None
    withdrawn: bool = False
    deleted: bool = False
    suspended: bool = False
    had_pod: bool = False
    ending: str = ""
    message: str = ""
    ended_at: datetime | None = None


class ContainerState(NamedTuple):
    """`state` is `waiting`, `running` or `terminated`."""

    state: str = "waiting"
    reason: str = ""
    message: str = ""
    exit_code: int = 0
    started_at: datetime | None = None
    ended_at: datetime | None = None


class PodState(NamedTuple):
    """`trouble` is the pod's own reason for waiting or failing. `disruption` is an eviction's."""

    name: str
    job: str
    phase: str
    deleted: bool
    trouble: str
    disruption: str
    containers: Mapping[str, ContainerState]
    init_containers: Mapping[str, ContainerState]


def read_job(item: Item) -> JobState:
    head, status = item["metadata"], item.get("status", {})
    notes, conditions = head.get("annotations", {}), _conditions(status, "True")
    end = next((conditions[kind] for kind in (*_SUCCEEDED, *_FAILED) if kind in conditions), None)
    counts = ("active", "terminating", "succeeded", "failed", "uncountedTerminatedPods")
    job = JobState(
        head["name"],
        started_at=_time(notes.get(STARTED_AT)),
        withdrawn=WITHDRAWN in notes,
        deleted="deletionTimestamp" in head,
        suspended="Suspended" in conditions,
        had_pod=any(status.get(count) for count in counts),
    )
    if end is None:
        return job
    ending = "Complete" if end["type"] in _SUCCEEDED else end.get("reason") or "Failed"
    ended_at = _time(end.get("lastTransitionTime"))
    return job._replace(ending=ending, message=end.get("message", ""), ended_at=ended_at)


def read_pod(item: Item) -> PodState:
    head, status = item["metadata"], item.get("status", {})
    disruption = _conditions(status, "True").get("DisruptionTarget")
    return PodState(
        head["name"],
        job=head["labels"][JOB_LABEL],
        phase=status.get("phase", "Pending"),
        deleted="deletionTimestamp" in head,
        trouble=_said(status) or _said(_conditions(status, "False").get("PodScheduled", {})),
        disruption=(_said(disruption) or "disrupted") if disruption else "",
        containers=_containers(status.get("containerStatuses", ())),
        init_containers=_containers(status.get("initContainerStatuses", ())),
    )


def refusals(events: Iterable[Item]) -> dict[str, str]:
    """For each Job, why the cluster last refused to make its pod."""
    in_order = sorted(events, key=lambda event: event.get("lastTimestamp") or "")
    return {event["involvedObject"]["name"]: event.get("message", "") for event in in_order}


def _containers(statuses: Iterable[Item]) -> dict[str, ContainerState]:
    return {
        status["name"]: ContainerState(
            state,
            reason=about.get("reason", ""),
            message=about.get("message", ""),
            exit_code=about.get("exitCode", 0),
            started_at=_time(about.get("startedAt")),
            ended_at=_time(about.get("finishedAt")),
        )
        for status in statuses
        for state, about in status.get("state", {}).items()
    }


def _conditions(status: Item, value: str) -> dict[str, Item]:
    return {each["type"]: each for each in status.get("conditions", ()) if each["status"] == value}


def _said(about: Item) -> str:
    return ": ".join(filter(None, (about.get("reason"), about.get("message"))))


def _time(text: str | None) -> datetime | None:
    """A container that could not be started is said to have started in 1970."""
    return parse_time(text) if text and not text.startswith("1970") else None
