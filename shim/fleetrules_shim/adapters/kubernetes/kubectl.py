"""One namespace of one cluster, through the operator's `kubectl`. Every failure is an OSError.

Requests go by `--raw`: each is then exactly one request, with no discovery and no cache on disk.
"""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import urlencode

from fleetrules.formats.text import one_line, scrubber
from fleetrules.kubernetes import jobs
from fleetrules.kubernetes.jobs import JobState, PodState
from fleetrules.kubernetes.manifest import JOB_LABEL, Manifest, Permission
from fleetrules_shim.lane.supervisor.records import LOG_LIMIT
from fleetrules_shim.system import programs
from fleetrules_shim.system.files import once, or_default

Value = TypeVar("Value")
# With these the server has said no. After any other failure, a write may yet take effect.
_REFUSAL = re.compile(
    r"Error from server \((AlreadyExists|BadRequest|Forbidden|Invalid|NotFound)\)"
    r"|^The .* is (invalid)|\((Unauthorized)\)$",
    re.MULTILINE,
)

_FRESH_SECONDS = 15  # a wake that starts many lanes looks again between them, for overruns


class Refused(OSError):
    """The API server has said no, so the request certainly had no effect."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Namespace:
    """Requests to one namespace.

    Each names the context, since in any other cluster our Jobs would seem to have vanished.
    """

    def __init__(self, context: str, name: str, environ: Mapping[str, str], timeout: int) -> None:
        self.context, self.name = context, name
        self._environ, self._timeout = environ, timeout
        self._flags = [f"--context={context}"] if context else []
        self._jobs = f"/apis/batch/v1/namespaces/{name}/jobs"
        self._core = f"/api/v1/namespaces/{name}"

    def __str__(self) -> str:
        return f"namespace {self.name}" + (f" of {self.context}" if self.context else "")

    def jobs(self, name: str = "") -> dict[str, JobState]:
        """Every lane's Job by its name, or only the one of that name."""
        path = _url(self._jobs, labelSelector=_selector(name))
        found = self._read(path, lambda reply: list(map(jobs.read_job, reply["items"])))
        return {job.name: job for job in found}

    def pods(self, job: str = "") -> list[PodState]:
        path = _url(f"{self._core}/pods", labelSelector=_selector(job))
        return self._read(path, lambda reply: list(map(jobs.read_pod, reply["items"])))

    def refusals(self, job: str = "") -> dict[str, str]:
        """Why the cluster made no pod, by the Job's name."""
        fields = "involvedObject.kind=Job,reason=FailedCreate"
        fields += f",involvedObject.name={job}" if job else ""
        path = _url(f"{self._core}/events", fieldSelector=fields)
        return self._read(path, lambda reply: jobs.refusals(reply["items"]))

    def create(self, job: Manifest, *, dry_run: bool = False) -> list[str]:
        """Create a Job, and return the server's warnings."""
        path = _url(self._jobs, fieldValidation="Strict", **{"dryRun": "All"} if dry_run else {})
        lines = self._post(path, job).err.splitlines()
        return [one_line(line.removeprefix("Warning: ")) for line in lines if "Warning: " in line]

    def delete(self, job: str) -> None:
        path = _url(f"{self._jobs}/{job}", propagationPolicy="Background")
        try:
            self._run("delete", "--raw", path)
        except Refused as refusal:
            if refusal.reason != "NotFound":
                raise

    def stop(self, pod: str) -> None:
        """Stop a pod by moving its deadline. Deleting it would delete its log and its report."""
        patch = json.dumps({"spec": {"activeDeadlineSeconds": 1}})
        self._run("patch", "pod", pod, f"--namespace={self.name}", "--type=merge", "-p", patch)

    def allows(self, permission: Permission) -> bool:
        resource, _, subresource = permission.resource.partition("/")
        wanted = {"namespace": self.name, "verb": permission.verb, "group": permission.group}
        wanted |= {"resource": resource, "subresource": subresource}
        version = "authorization.k8s.io/v1"
        review = {"apiVersion": version, "kind": "SelfSubjectAccessReview"}
        body = review | {"spec": {"resourceAttributes": wanted}}
        answer = self._post(f"/apis/{version}/selfsubjectaccessreviews", body)
        return _parse_reply(answer.out, lambda reply: reply["status"]["allowed"] is True)

    def log(self, pod: str, container: str) -> bytes:
        path = _url(f"{self._core}/pods/{pod}/log", container=container, limitBytes=str(LOG_LIMIT))
        return self._run("get", "--raw", path).out

    def follow(self, pod: str, container: str) -> Iterator[bytes]:
        """Yield a pod's log as it grows. A person watches, so there is no time limit."""
        path = _url(f"{self._core}/pods/{pod}/log", container=container, follow="true")
        argv = ["kubectl", *self._flags, "get", "--raw", path]
        command = programs.command_for(argv, self._environ)
        with tempfile.TemporaryFile() as errors:
            with subprocess.Popen(
                command, bufsize=0, stdout=subprocess.PIPE, stderr=errors, env=self._environ
            ) as process:
                assert process.stdout
                try:
                    while piece := process.stdout.read(1 << 16):
                        yield piece
                    process.wait()
                finally:
                    process.kill()
            if process.returncode:
                errors.seek(0)
                raise OSError(one_line(errors.read().decode(errors="replace")))

    def _read(self, path: str, read: Callable[[Any], Value]) -> Value:
        return _parse_reply(self._run("get", "--raw", path).out, read)

    def _post(self, path: str, body: Manifest) -> programs.Finished:
        return self._run("create", "--raw", path, "-f", "-", stdin=json.dumps(body).encode())

    def _run(self, *words: str, stdin: bytes = b"") -> programs.Finished:
        return kubectl([*self._flags, *words], self._environ, self._timeout, stdin)


class ClusterView:
    """One look at a namespace, for any number of lanes, or for the one Job named by `only`.

    It asks only for what some lane needs, and once: a failure is remembered as an answer is.
    """

    def __init__(self, namespace: Namespace, only: str = "") -> None:
        self._only, self._taken = only, time.monotonic()
        self._created: dict[str, JobState] = {}
        self._jobs = once(lambda: self._timed(namespace.jobs))
        self._pods = once(lambda: self._timed(namespace.pods))
        self._refusals = once(lambda: namespace.refusals(only))

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self._taken < _FRESH_SECONDS

    def add(self, job: JobState) -> None:
        """Note a Job that was created after the listing."""
        self._created[job.name] = job

    def find(self, name: str) -> tuple[JobState | None, list[PodState]]:
        """A Job and its pods. Jobs are read first, so an ended Job has no outdated pod."""
        if name in self._created:
            return self._created[name], []
        job = self._jobs().get(name)
        if job and not (job.had_pod or job.ending or job.deleted or self._only):
            return job, []
        return job, [pod for pod in self._pods() if pod.job == name]

    def refusal(self, name: str) -> str:
        """Why the Job has no pod; empty if the events cannot be read."""
        if name in self._created:
            return ""
        return or_default("", lambda: self._refusals().get(name, ""))

    def _timed(self, ask: Callable[[str], Value]) -> Value:
        """Ask the cluster. Freshness counts from the answer, so a slow one is not stale at once."""
        try:
            return ask(self._only)
        finally:
            self._taken = time.monotonic()


def kubectl(
    words: Sequence[str], environ: Mapping[str, str], timeout: int, stdin: bytes = b""
) -> programs.Finished:
    # Not `--request-timeout`, with which kubectl ignores a pod's service account.
    finished = programs.run(["kubectl", *words], environ, timeout, stdin=stdin)
    if finished.code:
        message = one_line(scrubber(environ)(finished.complaint), 500)
        if refusal := _REFUSAL.search(finished.err.strip()):
            raise Refused(next(filter(None, refusal.groups())), message)
        raise programs.failure(message)
    return finished


def current_context(environ: Mapping[str, str], timeout: int) -> str:
    """The name of kubectl's context; empty inside a pod, where kubectl needs none."""
    try:
        return kubectl(["config", "current-context"], environ, timeout).out.decode().strip()
    except OSError:
        if environ.get("KUBERNETES_SERVICE_HOST"):
            return ""
        raise


def _parse_reply(data: bytes, read: Callable[[Any], Value]) -> Value:
    try:
        return read(json.loads(data, object_hook=_without_bulk))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise OSError(f"kubectl's answer is not the API server's: {error!r:.200}") from error


def _without_bulk(mapping: dict[str, Any]) -> dict[str, Any]:
    """Drop the fields that are most of a listing while it is parsed, to save memory."""
    mapping.pop("managedFields", None)
    mapping.pop("spec", None)
    return mapping


def _selector(job: str) -> str:
    return f"{JOB_LABEL}={job}" if job else JOB_LABEL


def _url(path: str, **query: str) -> str:
    return f"{path}?{urlencode(query)}"
