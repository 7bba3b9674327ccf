"""A cluster's lanes, from the wake's side: check the template, look at them, start and end one."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from fleetrules import Attempt, Dispatch, Lane, Unknown, Worktree
from fleetrules.formats import address
from fleetrules.formats.text import BOM, decode, scrubber
from fleetrules.kubernetes import manifest, messages
from fleetrules.kubernetes.jobs import NO_POD, JobState, LaneState
from fleetrules.wake.requests import Readiness, Sighting
from fleetrules_shim.adapters.kubernetes.kubectl import (
    ClusterView,
    Namespace,
    current_context,
    kubectl,
)
from fleetrules_shim.adapters.kubernetes.lane import JobLane, Placement, Records
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.lane.folder.worktrees import head_on_origin
from fleetrules_shim.system import files, programs
from fleetrules_shim.system.files import UnknownError, failing_at, fallible, or_raise
from fleetrules_shim.system.git import Git

_MAX_TEMPLATE_BYTES = 1_000_000
# An empty patch, applied here: kubectl's way to turn YAML into JSON without asking a cluster.
_TO_JSON = ("patch", "--local", "--type=merge", "--patch={}", "--output=json", "--filename=-")


class Destination(NamedTuple):
    """Where new lanes go, and what they clone."""

    template: manifest.Template
    namespace: Namespace
    origin: str


class ClusterSite:
    """The `LaneSite` of a cluster. With `writes`, a look notes what it has learnt of each Job."""

    def __init__(self, local: LocalConfig, git: Git, *, writes: bool) -> None:
        self._local, self._git, self._writes = local, git, writes
        self._surveys: dict[tuple[str, str], ClusterView] = {}
        self.target = files.once(lambda: _find_target(local, git))

    def sight(self, attempts: Sequence[Attempt]) -> tuple[Sighting, ...]:
        self._surveys = {place: each for place, each in self._surveys.items() if each.is_fresh}
        return tuple(map(self._sight, attempts))

    def _sight(self, attempt: Attempt) -> Sighting:
        records, unseen = Records(self._local, attempt), Lane(attempt.key)
        try:
            record, placement = records.result(), records.placement()
        except UnknownError as error:
            return Sighting(unseen, error.unknown)
        if record:
            lane = replace(unseen, receipt=True, alive=False, started_at=record.started_at)
            return Sighting(replace(lane, turn=record.turn, progress=record.progress))
        if placement is None:
            return Sighting(unseen)
        job_lane = JobLane(self._local, attempt, placement)
        try:
            job, verdict = job_lane.look(self._survey(job_lane))
        except OSError as error:
            return Sighting(unseen, files.error_at(job_lane.namespace, error).unknown)
        if not (job or verdict.pods or placement.created or attempt.started_at):
            return Sighting(unseen)

        started_at = (job and job.started_at) or placement.started_at
        if self._writes:
            refused = job and not (job.had_pod or job.suspended or verdict.waiting == NO_POD)
            refusal = verdict.waiting if refused else ""
            placed = replace(placement, created=True, started_at=started_at, refusal=refusal)
            with suppress(OSError):  # the next look finds the same, and tries again
                job_lane.store(placed)
        lane = Lane(
            attempt.key,
            alive=not verdict.over,
            started_at=started_at,
            turn=verdict.turn,
            progress=verdict.progress,
            waiting=verdict.waiting,
        )
        return Sighting(lane)

    def _survey(self, lane: JobLane) -> ClusterView:
        place = lane.namespace.context, lane.namespace.name
        return self._surveys.setdefault(place, ClusterView(lane.namespace))

    def worktree(self, attempt: Attempt) -> Worktree | None:
        head = head_on_origin(self._git, self._local.checkout, attempt.branch)
        return Worktree(head) if head else None

    def readiness(self, issues: Collection[int], wanted: Sequence[str]) -> Readiness:
        """Check kubectl and the template. The `wanted` programs are in the image, unchecked."""
        unknowns = []
        if not programs.find("kubectl", self._local.environ):
            unknowns.append(Unknown("kubectl", "it is not on PATH, and job-template needs it"))
        with files.collecting(unknowns):
            _template_text(self._local)
        return Readiness(
            lane_root=messages.LANE_ROOT,
            brief_folder=messages.ROOT,
            checkout=messages.CHECKOUT,
            site="kubernetes",
            unknowns=tuple(unknowns),
            has_preflight=True,
        )

    def preflight(self, agents: Sequence[str] = (), base: str = "") -> tuple[Unknown, ...]:
        unknowns: list[Unknown] = []
        with files.collecting(unknowns):
            target = self.target()
            self._git.for_base(base).require_base(self._local.checkout)
            for permission in missing_permissions(target.namespace):
                unknowns.append(permission_lacking(target.namespace, permission))
            if not unknowns:
                dry_run_job(self._local, target)
        return tuple(unknowns)

    def expect(self, attempts: Sequence[Attempt]) -> None:
        """Nothing of a Job can be made ready before its claim has won."""

    @fallible
    def prepare(self, dispatch: Dispatch, *, classic: bool) -> tuple[str, ...]:
        return ()  # the pod makes its own worktree and brief

    @fallible
    def launch(self, dispatch: Dispatch, now: datetime) -> datetime:
        attempt, git_timeout = dispatch.attempt, self._local.settings.gh_timeout
        records = Records(self._local, attempt)
        earlier = records.placement()
        if earlier and earlier.created:
            return earlier.started_at
        given, namespace, origin = self.target()
        place = namespace.context, namespace.name
        if earlier and (earlier.context, earlier.namespace) != place:
            raise OSError(f"its Job may already be on its way to namespace {earlier.namespace}")
        order = messages.order_for(dispatch, origin, git_timeout)
        job = or_raise(manifest.lane_job(given, attempt, order, now))
        lifetime = manifest.deadline_seconds(order) + manifest.GRACE_SECONDS
        expires_at = now + timedelta(seconds=lifetime)
        placement = Placement(*place, given.container, given.image, now, expires_at)
        records.place(placement)
        lane = JobLane(self._local, attempt, placement)
        try:
            lane.create(job, is_first_try=earlier is None)
        except OSError:
            self._surveys.pop(place, None)
            raise
        self._survey(lane).add(JobState(lane.name, lane.placement.started_at))
        return lane.placement.started_at

    @fallible
    def cancel(self, attempt: Attempt) -> None:
        if (lane := self._lane(attempt)) and not lane.prevent():
            raise OSError(f"{attempt.lane} has started after all; the next wake takes it up")

    def wait(self, attempts: Sequence[Attempt], seconds: float) -> None:
        """No Job ends within the few seconds that a wake would wait."""

    @fallible
    def end(self, attempt: Attempt, why: str) -> None:
        records = Records(self._local, attempt)
        if records.result():
            return
        if lane := self._lane(attempt):
            lane.end(why, self._survey(lane))
        else:  # somebody has removed its placement, so its Job is left to its deadline
            started_at = attempt.started_at or attempt.claimed_at
            records.close(started_at, LaneState(over=True), b"", why)

    @fallible
    def forget(self, attempt: Attempt) -> None:
        Records(self._local, attempt).forget()

    def live_log(self, attempt: Attempt, *, follow: bool) -> Iterator[bytes] | None:
        """The pod's log, or None once the log is in the receipts folder."""
        lane = self._lane(attempt)
        if lane is None or Records(self._local, attempt).result():
            return None
        _, verdict = lane.look()
        if not verdict.pods:
            why = f"it waits: {verdict.waiting}" if verdict.waiting else "its pod is gone"
            raise OSError(f"{attempt.lane} has no log; {why}")
        return lane.log(verdict, follow=follow)

    def _lane(self, attempt: Attempt) -> JobLane | None:
        placement = Records(self._local, attempt).placement()
        return JobLane(self._local, attempt, placement) if placement else None


# What must be in order before a claim


def template_path(local: LocalConfig) -> Path:
    return local.path(local.settings.job_template)


def _template_text(local: LocalConfig) -> str:
    path = template_path(local)
    return or_raise(decode(local.own_files().require(path, _MAX_TEMPLATE_BYTES), str(path)))


def read_template(local: LocalConfig) -> manifest.Template:
    data = _template_text(local).removeprefix(BOM).encode()
    with failing_at(template_path(local)):
        out = kubectl(_TO_JSON, local.environ, local.settings.gh_timeout, data).out
        try:
            document = json.loads(out)
        except ValueError:  # several manifests
            document = None
        return or_raise(manifest.read_template(document))


def read_origin(local: LocalConfig, git: Git) -> str:
    """The address that a pod clones, without any login."""
    try:
        return address.without_login(git.text(local.checkout, "remote", "get-url", "origin"))
    except OSError as error:
        raise UnknownError(local.checkout, f"a pod has no origin to clone: {error}") from error


def _find_target(local: LocalConfig, git: Git) -> Destination:
    """Read and check the template, origin and the context, without asking a cluster."""
    settings, scrub = local.settings, scrubber(local.environ)
    template, origin = read_template(local), read_origin(local, git)
    in_manifest = {
        "dispatch-command": settings.dispatch_command,
        "setup-command": settings.setup_command,
        "test-command": settings.test_command,
        "agent-args": [word for _, words in settings.agent_args for word in words],
    }
    for name, words in in_manifest.items():
        if any(scrub(word) != word for word in words):
            reason = "holds a secret, which would be written into every Job; use a Secret"
            raise UnknownError(name, reason)
    with failing_at("kubectl"):
        context = current_context(local.environ, settings.gh_timeout)
    namespace = Namespace(context, template.namespace, local.environ, settings.gh_timeout)
    return Destination(template, namespace, origin)


def missing_permissions(namespace: Namespace) -> list[manifest.Permission]:
    with failing_at(namespace):
        return [each for each in manifest.PERMISSIONS if not namespace.allows(each)]


def permission_lacking(namespace: Namespace, permission: manifest.Permission) -> Unknown:
    place = f"the permission to {permission.verb} {permission.resource} in {namespace}"
    return Unknown(place, f"it is not granted, and is needed to {permission.purpose}")


def dry_run_job(local: LocalConfig, target: Destination) -> list[str]:
    """Have the API server judge a lane's Job in a dry run, and return its warnings."""
    now = datetime.fromtimestamp(0, UTC)
    attempt = Attempt(1, now, token="dry-run", budget=Decimal(1), timeout=1)
    dispatch = Dispatch(
        id="", rule="R1", issue=1, attempt=attempt, command=(), custom=True, brief="", brief_path=""
    )
    order = messages.order_for(dispatch, target.origin, local.settings.gh_timeout)
    with failing_at(template_path(local)):
        job = or_raise(manifest.lane_job(target.template, attempt, order, now))
        return target.namespace.create(job, dry_run=True)
