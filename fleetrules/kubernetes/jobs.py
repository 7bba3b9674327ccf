"""Reads Jobs, pods and events, and judges from them how a lane stands.

In doubt, a turn is taken to have run, spent money and left work. The readers raise LookupError,
TypeError or AttributeError for a reply of the wrong shape.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from returns.pipeline import is_successful

from fleetrules.agents.limits import EXIT_CODES
from fleetrules.formats.script_files import unstarted_turn
from fleetrules.formats.text import one_line, parse_time
from fleetrules.kubernetes import messages
from fleetrules.kubernetes.manifest import JOB_LABEL, STARTED_AT, WITHDRAWN
from fleetrules.model.attempt import Progress, Turn

_Item = Mapping[str, Any]
_SUCCEEDED, _FAILED = ("Complete", "SuccessCriteriaMet"), ("Failed", "FailureTarget")
_UNSTARTABLE = ("StartError", "ContainerCannotRun")
NO_POD = "the Job has no pod yet"
OLD_IMAGE = "the image's fleetrules cannot read this job"


class JobState(NamedTuple):
    """`ending` is empty while the Job runs, then `Complete` or the reason for its failure."""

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
    """`trouble` says why the pod waits or failed; `disruption` says why it was evicted."""

    name: str
    job: str
    phase: str
    deleted: bool
    trouble: str
    disruption: str
    containers: Mapping[str, ContainerState]
    init_containers: Mapping[str, ContainerState]


def read_job(item: _Item) -> JobState:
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


def read_pod(item: _Item) -> PodState:
    head, status = item["metadata"], item.get("status", {})
    disruption = _conditions(status, "True").get("DisruptionTarget")
    return PodState(
        head["name"],
        job=head["labels"][JOB_LABEL],
        phase=status.get("phase", "Pending"),
        deleted="deletionTimestamp" in head,
        trouble=_reason_and_message(status)
        or _reason_and_message(_conditions(status, "False").get("PodScheduled", {})),
        disruption=(_reason_and_message(disruption) or "disrupted") if disruption else "",
        containers=_containers(status.get("containerStatuses", ())),
        init_containers=_containers(status.get("initContainerStatuses", ())),
    )


def refusals(events: Iterable[_Item]) -> dict[str, str]:
    """For each Job, why the cluster last refused to make its pod."""
    in_order = sorted(events, key=lambda event: event.get("lastTimestamp") or "")
    return {event["involvedObject"]["name"]: event.get("message", "") for event in in_order}


def _containers(statuses: Iterable[_Item]) -> dict[str, ContainerState]:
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


def _conditions(status: _Item, value: str) -> dict[str, _Item]:
    return {each["type"]: each for each in status.get("conditions", ()) if each["status"] == value}


def _reason_and_message(about: _Item) -> str:
    return ": ".join(filter(None, (about.get("reason"), about.get("message"))))


def _time(text: str | None) -> datetime | None:
    """Parse a time. 1970 means never: a container that could not start is given that date."""
    return parse_time(text) if text and not text.startswith("1970") else None


# Judging a lane


class LaneState(NamedTuple):
    """How a lane stands. One that is `over` with no `turn` was stopped, or its Job has vanished.

    `pods` are those whose lane container has started, and so have a log.
    """

    over: bool
    waiting: str = ""
    turn: Turn | None = None
    progress: Progress | None = None
    pods: tuple[str, ...] = ()


def judge(
    job: JobState | None,
    pods: Sequence[PodState],
    container: str,
    *,
    now: datetime,
    expires_at: datetime,
    stopped: bool = False,
) -> LaneState:
    """Judge a lane by its Job and pods. `stopped` says that we asked the lane to end.

    A pod on a lost node never ends. So a deleted pod counts as ended after `expires_at`, by when
    its own supervisor has ended the turn.
    """
    lanes = {pod.name: pod.containers.get(container, ContainerState()) for pod in pods}
    started = tuple(name for name, lane in lanes.items() if lane.started_at)
    living = [
        pod
        for pod in pods
        if pod.phase not in ("Succeeded", "Failed") and lanes[pod.name].state != "terminated"
        if not (pod.deleted and now > expires_at)
    ]
    if living:
        waiting = "" if started else _why_waiting(living[0], lanes[living[0].name])
        return LaneState(False, one_line(waiting), pods=started)
    if job and not (pods or job.ending or job.deleted):
        waiting = "the Job is suspended" if job.suspended else NO_POD
        return LaneState(False, "" if job.had_pod else waiting)

    pod = max(pods, key=lambda each: each.name in started, default=None)
    lane = lanes[pod.name] if pod else None
    report = messages.read_report(lane.message if lane else "").value_or(messages.PodReport())
    turn = report.turn
    if turn is None or turn.cause == "evicted":  # a pod reports any signal as an eviction
        if stopped or not job or job.deleted:
            turn = None
        else:
            turn = _interrupted_turn(job, pod, lane, report, now)
    return LaneState(True, turn=turn, progress=report.progress, pods=started)


def unplaced_turn(reason: str, now: datetime) -> Turn:
    return replace(unstarted_turn(reason, now), cause="unplaced")


def _why_waiting(pod: PodState, lane: ContainerState) -> str:
    for each in (*pod.init_containers.values(), lane):
        if each.state == "waiting" and each.reason not in ("", "PodInitializing"):
            return f"{each.reason}: {each.message}".rstrip(": ")
    return pod.trouble or lane.reason or "its pod is pending"


def _interrupted_turn(
    job: JobState,
    pod: PodState | None,
    lane: ContainerState | None,
    report: messages.PodReport,
    now: datetime,
) -> Turn:
    """Reconstruct the turn of a pod that was interrupted, or whose report is gone."""
    at = (lane and lane.ended_at) or job.ended_at or now
    if pod and lane and (unstarted := _never_ran(pod, lane, at)):
        return unstarted
    if not (pod or job.had_pod or job.ending == "Complete"):
        return unplaced_turn(f"the Job never had a pod: {job.message}", at)

    seen = report.progress or Progress()
    began = (lane and lane.started_at) or job.started_at or at
    seconds = max(0, round((at - began).total_seconds()))
    lost = Turn("crash", 1, at, seen.cost, seconds, tokens=seen.tokens, model=seen.model)
    turn = report.turn or replace(lost, cut_short=True, unpriced=seen.unpriced)
    if pod and pod.disruption:
        return _evicted(turn, pod.disruption)
    if job.ending == "DeadlineExceeded":
        code, error = EXIT_CODES["timeout"], "the Job passed its deadline"
        return replace(turn, outcome="timeout", exit_code=code, cause="timeout", error=error)
    if pod and lane:
        # Eviction for passing the pod's own limit (`trouble`) would recur, so it counts as a crash.
        if not pod.trouble and (pod.deleted or report.turn):
            return _evicted(turn, "its pod was told to stop")
        code, error = lane.exit_code or 1, one_line(pod.trouble or _crash_reason(lane))
        return replace(turn, outcome="crash", exit_code=code, cause="crash", error=error)
    if job.ending == "PodFailurePolicy":
        return _evicted(turn, job.message)
    if job.ending == "Complete":
        return replace(turn, outcome="done", exit_code=0)
    return replace(turn, cause="crash", error="its pod failed, and is gone with its result")


def _never_ran(pod: PodState, lane: ContainerState, at: datetime) -> Turn | None:
    if lane.reason in _UNSTARTABLE:
        return unstarted_turn(f"the image cannot run fleetrules: {lane.message}", at)
    if lane.exit_code == 2 and f"invalid choice: '{messages.COMMAND[1]}'" in lane.message:
        return unstarted_turn(f"{OLD_IMAGE}: it has no such verb; upgrade fleetrules", at)
    if lane.state != "waiting":
        return None
    for name, init in pod.init_containers.items():
        if init.exit_code and not pod.disruption:
            why = f"the init container {name} ended with exit {init.exit_code}"
            return replace(unstarted_turn(why, at), cause="setup")
    if pod.disruption or pod.deleted:
        return None  # a node that is lost may have started the lane without telling
    return unplaced_turn(pod.trouble or "its pod failed", at)


def _evicted(turn: Turn, why: str) -> Turn:
    return replace(turn, outcome="stopped", cause="evicted", error=one_line(why))


def _crash_reason(lane: ContainerState) -> str:
    if lane.reason == "OOMKilled":
        return "OOMKilled: the lane passed its memory limit"
    report = messages.read_report(lane.message)
    if is_successful(report):
        return f"its pod was killed ({lane.reason})"
    if lane.message.startswith('{"format_version"'):
        return str(report.failure())
    # Without a report, the message is the end of the log.
    return lane.message.strip().rpartition("\n")[2] or f"its pod left no result ({lane.reason})"
