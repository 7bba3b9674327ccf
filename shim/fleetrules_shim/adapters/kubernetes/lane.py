"""One attempt's Job, and what the state folder holds of it.

Its placement is stored before the Job is created. The usual record and receipt are written when it
is over, and from then on the cluster is not asked about it.
"""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime

from fleetrules import Attempt
from fleetrules.formats import script_files
from fleetrules.formats.text import one_line, scrubber
from fleetrules.kubernetes import jobs, manifest
from fleetrules.kubernetes.jobs import JobState, LaneState
from fleetrules_shim.adapters.kubernetes.kubectl import ClusterView, Namespace, Refused
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.lane.supervisor.records import CappedLog, LaneFiles, Receipts, Supervision
from fleetrules_shim.system import files
from fleetrules_shim.system.clock import Clock

_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Placement:
    """Where and when a Job was placed. Until it is `created`, the Job may or may not exist.

    `refusal` is why the cluster made no pod for it, and `stopped` why we asked it to end.
    """

    context: str
    namespace: str
    container: str
    image: str
    started_at: datetime
    expires_at: datetime
    created: bool = False
    refusal: str = ""
    stopped: str = ""


class Records:
    """A Job's files on this machine: its placement, record and receipt."""

    def __init__(self, local: LocalConfig, attempt: Attempt) -> None:
        self._files = LaneFiles(local.state, attempt.key)
        self._placement = self._files.folder / f"{attempt.key}.kubernetes.json"
        self.receipts = Receipts(local.receipts, attempt.lane)

    def placement(self) -> Placement | None:
        path = self._placement
        return files.read_json(Placement, path) if path.exists() else None

    def result(self) -> Supervision | None:
        return self._files.read_record()

    def place(self, placement: Placement) -> None:
        self._files.folder.mkdir(parents=True, exist_ok=True)
        files.write_json(self._placement, placement)

    def close(self, started_at: datetime, verdict: LaneState, log: bytes, why: str) -> None:
        """Write the log, the receipt and then the record, so that after a kill all is redone."""
        self.receipts.reopen()
        with closing(CappedLog(self.receipts.log)) as kept:
            kept.write(log)
            kept.flush()
        if turn := verdict.turn:
            self.receipts.write(str(turn.exit_code), script_files.exit_line(turn.exit_code))
        else:
            self.receipts.write("stopped", script_files.stopped_line(why))
        record = Supervision(started_at, (), turn, self.receipts.log_size(), verdict.progress)
        self._files.folder.mkdir(parents=True, exist_ok=True)
        files.write_json(self._files.record, record)

    def unplace(self) -> None:
        self._placement.unlink(missing_ok=True)

    def forget(self) -> None:
        self.unplace()
        self._files.record.unlink(missing_ok=True)


class JobLane:
    """A Job that may exist: look at it, end it, and collect what it leaves."""

    def __init__(self, local: LocalConfig, attempt: Attempt, placement: Placement) -> None:
        self._local, self._attempt, self.placement = local, attempt, placement
        self._records, self.name = Records(local, attempt), manifest.job_name(attempt)
        self.namespace = Namespace(
            placement.context, placement.namespace, local.environ, local.settings.gh_timeout
        )

    def store(self, placement: Placement) -> None:
        """Store the placement, if it has changed."""
        if placement != self.placement:
            self._records.place(placement)
            self.placement = placement

    def look(self, survey: ClusterView | None = None) -> tuple[JobState | None, LaneState]:
        placement, survey = self.placement, survey or ClusterView(self.namespace, self.name)
        job, pods = survey.find(self.name)
        job = None if job and job.withdrawn else job
        verdict = jobs.judge(
            job,
            pods,
            placement.container,
            now=Clock().now(),
            expires_at=placement.expires_at,
            stopped=bool(placement.stopped),
        )
        if verdict.waiting == jobs.NO_POD:
            refusal = placement.refusal or one_line(survey.refusal(self.name))
            verdict = verdict._replace(waiting=refusal or jobs.NO_POD)
        return job, verdict

    def create(self, job: manifest.Manifest, *, is_first_try: bool) -> None:
        started_at = self.placement.started_at
        try:
            self.namespace.create(job)
        except Refused as refusal:
            if refusal.reason != "AlreadyExists":
                if is_first_try:  # else an earlier request may still be on its way
                    self._records.unplace()
                raise
            there = self.namespace.jobs(self.name).get(self.name)
            if there is None or there.started_at is None:
                raise OSError(f"the Job {self.name} was withdrawn before it started") from refusal
            started_at = there.started_at
        self.store(replace(self.placement, created=True, started_at=started_at))
        self._records.receipts.reopen()

    def prevent(self) -> bool:
        """Take the Job's name with a placeholder. Returns whether the Job can now never exist."""
        placement = self.placement
        if placement.created:
            return False
        placeholder = manifest.placeholder_job(self._attempt, placement.namespace, placement.image)
        try:
            self.namespace.create(placeholder)
        except Refused:
            if there := self.namespace.jobs(self.name).get(self.name):
                return there.withdrawn
            # The cluster takes no placeholder either. No request lives as long as a whole Job.
            if Clock().now() <= placement.expires_at:
                raise
        return True

    def end(self, why: str, survey: ClusterView) -> None:
        """Stop the Job, unless the wake's `survey` shows that it has ended. Then collect it."""
        _, verdict = self.look(survey)
        if verdict.turn or (verdict.over and self.placement.stopped):
            return self.collect(verdict)
        self.store(replace(self.placement, stopped=why))
        _, verdict = self.look()
        waited_for = verdict.waiting
        if waited_for:
            self.namespace.delete(self.name)
        for pod in () if verdict.over else verdict.pods:
            self.namespace.stop(pod)
        seconds = 2 * self._local.settings.gh_timeout
        give_up, ran = time.monotonic() + seconds, bool(verdict.pods)
        while not verdict.over:
            if time.monotonic() > give_up:
                raise OSError(f"the pod of {self.name} was told to end, and has yet to")
            _, verdict = self.look()
            ran |= bool(verdict.pods)
            time.sleep(0 if verdict.over else _POLL_SECONDS)
        if waited_for and not ran:
            verdict = verdict._replace(turn=jobs.unplaced_turn(waited_for, Clock().now()))
        return self.collect(verdict)

    def collect(self, verdict: LaneState) -> None:
        """Store the Job's log and result, and delete the Job.

        If the log cannot be had, the Job is left for a person until it expires.
        """
        try:
            log, whole = b"".join(self.log(verdict)), True
        except OSError as error:
            log, whole = f"fleetrules: no log from the Job {self.name}: {error}\n".encode(), False
        text = scrubber(self._local.environ)(log.decode(errors="surrogateescape"))
        started_at = self._attempt.started_at or self.placement.started_at
        scrubbed = text.encode(errors="surrogateescape")
        self._records.close(started_at, verdict, scrubbed, self.placement.stopped)
        if whole:
            with suppress(OSError):
                self.namespace.delete(self.name)

    def log(self, verdict: LaneState, *, follow: bool = False) -> Iterator[bytes]:
        for pod in verdict.pods:
            if follow:
                yield from self.namespace.follow(pod, self.placement.container)
            else:
                yield self.namespace.log(pod, self.placement.container)
