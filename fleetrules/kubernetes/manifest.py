"""The manifests that we make: a lane's Job, and a manager that lives in the cluster."""

import json
import re
from collections.abc import Mapping
from copy import deepcopy
from datetime import datetime
from typing import Any, NamedTuple

from returns.result import Failure, Result, Success

from fleetrules.agents.limits import kill_after
from fleetrules.formats import address
from fleetrules.formats.text import format_time
from fleetrules.kubernetes import messages
from fleetrules.model.attempt import Attempt
from fleetrules.rules.settings import TABLE

Manifest = dict[str, Any]
JOB_LABEL = "fleetrules/job"  # on a lane's Job and on its pod; the value is the Job's name
STARTED_AT, WITHDRAWN = "fleetrules/started-at", "fleetrules/withdrawn"
_VOLUME = "fleetrules"
GRACE_SECONDS = 120  # to end the agent and push its work
_PLACEMENT_SECONDS = 900  # ten minutes of waiting, and the wake that notices
_KEPT_SECONDS = 7 * 86400  # for a Job that no wake comes to collect
_LONGEST_ORDER = 120_000  # Linux takes 128 kB for one variable
_DNS_LABEL = re.compile(r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?")
# Karpenter would otherwise evict a paid turn, or a wake, to save a node.
_NOT_TO_BE_MOVED = {"karpenter.sh/do-not-disrupt": "true"}
# Each of these could run a turn twice, or keep it from counting as ended.
_DROPPED_JOB_FIELDS = (
    *("completionMode", "backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"),
    *("podReplacementPolicy", "selector", "manualSelector"),
)

MANAGER_NAME = "fleetrules-manager"  # of each resource of a manager in the cluster
_ROOT, _TEMPLATE_FOLDER = messages.ROOT, "/etc/fleetrules"
# The settings that are local paths, with the values that replace them in the cluster.
PATHS_IN_CLUSTER = {
    "state": f"{_ROOT}/state",
    "lanes-dir": f"{_ROOT}/receipts",
    "lane-root": f"{_ROOT}/lanes",
    "job-template": f"{_TEMPLATE_FOLDER}/job.json",
}
# `$0` is origin's URL. The clone is renamed once complete, so a partial one is never used.
_MANAGER_SCRIPT = (
    f"set -e; cd {_ROOT}; mkdir -p home tmp; if [ ! -d checkout ]; then"
    ' rm -rf cloning; git clone --quiet -- "$0" cloning; mv cloning checkout; fi;'
    ' cd checkout; exec fleetrules "$@"'
)


class Permission(NamedTuple):
    verb: str
    group: str
    resource: str
    purpose: str


# All that a manager asks of a cluster.
PERMISSIONS = (
    Permission("create", "batch", "jobs", "start a lane"),
    Permission("list", "batch", "jobs", "see the lanes"),
    Permission("delete", "batch", "jobs", "let a lane's Job go"),
    Permission("list", "", "pods", "read a lane's result"),
    Permission("get", "", "pods", "stop a lane"),
    Permission("patch", "", "pods", "stop a lane"),
    Permission("get", "", "pods/log", "read a lane's log"),
    Permission("list", "", "events", "say why a lane waits"),
)


class Template(NamedTuple):
    """The operator's Job manifest. `container` names its first container, which runs the lane."""

    document: Manifest
    namespace: str
    container: str
    image: str


def read_template(document: object) -> Result[Template, str]:
    """Check the parts of a Job template that we build on. The API server checks the rest."""
    if not isinstance(document, dict) or document.get("kind") != "Job":
        return Failure("it must hold one manifest, of kind Job")
    namespace = _at(document, "metadata", "namespace")
    if not (isinstance(namespace, str) and _DNS_LABEL.fullmatch(namespace)):
        return Failure("metadata.namespace must name the lanes' namespace")
    pod = _at(document, "spec", "template", "spec")
    containers = _at(pod, "containers")
    lane = containers[0] if isinstance(containers, list) and containers else None
    name, image = _at(lane, "name"), _at(lane, "image")
    if not (name and isinstance(name, str) and image and isinstance(image, str)):
        return Failure("spec.template.spec.containers needs a first one with a name and an image")
    for owner, key in ((pod, "volumes"), (lane, "env"), (lane, "envFrom"), (lane, "volumeMounts")):
        entries = _at(owner, key) or []
        if not (isinstance(entries, list) and all(isinstance(each, dict) for each in entries)):
            return Failure(f"{key} must be a list of mappings")
    heads = (document["metadata"], _at(document, "spec", "template", "metadata") or {})
    parts = (*heads, *(_at(head, key) or {} for head in heads for key in ("labels", "annotations")))
    if not all(isinstance(part, dict) for part in (*parts, _at(pod, "securityContext") or {})):
        return Failure("metadata, labels, annotations and securityContext must be mappings")
    return Success(Template(document, namespace, name, image))


def job_name(attempt: Attempt) -> str:
    """The token tells apart the managers and repositories that share a namespace."""
    return f"{attempt.lane}-{attempt.token}"


def deadline_seconds(order: messages.Order) -> int:
    """The Job's deadline. It allows for waiting and cloning, so the turn's timeout comes first."""
    work = kill_after(order.timeout) + (order.timeout if order.oversight.tests else 0)
    return round(_PLACEMENT_SECONDS + 20 * order.git_timeout + work + GRACE_SECONDS)


def lane_job(
    template: Template, attempt: Attempt, order: messages.Order, now: datetime
) -> Result[Manifest, str]:
    """The Job for a lane: the operator's template, with what our guarantees need filled in."""
    text = messages.order_text(order)
    if len(text.encode()) > _LONGEST_ORDER:
        return Failure(f"the brief and the command take over {_LONGEST_ORDER:,} bytes")
    name, spec = job_name(attempt), deepcopy(template.document["spec"])
    labels = {JOB_LABEL: name, "fleetrules/issue": str(attempt.issue)}
    for key in _DROPPED_JOB_FIELDS:
        spec.pop(key, None)
    disrupted = {"type": "DisruptionTarget", "status": "True"}
    stopped = {"containerName": template.container, "operator": "In"}
    spec |= {
        "completions": 1,
        "parallelism": 1,
        "backoffLimit": 0,
        "activeDeadlineSeconds": deadline_seconds(order),
        "ttlSecondsAfterFinished": _KEPT_SECONDS,
        # An evicted pod is removed with its message. Only these rules leave a trace in the Job.
        "podFailurePolicy": {
            "rules": [
                {"action": "FailJob", "onPodConditions": [disrupted]},
                {"action": "FailJob", "onExitCodes": stopped | {"values": [messages.STOPPED_EXIT]}},
            ]
        },
    }
    spec["template"]["metadata"] = pod_head = _metadata(
        spec["template"].get("metadata"), labels, {}
    )
    pod_head["annotations"] = _NOT_TO_BE_MOVED | pod_head["annotations"]
    _fill_lane_pod(spec["template"]["spec"], text)
    head = _metadata(template.document["metadata"], labels, {STARTED_AT: format_time(now)})
    return Success(_job(name, template.namespace, head, spec))


def placeholder_job(attempt: Attempt, namespace: str, image: str) -> Manifest:
    """A Job that runs nothing. It takes the attempt's name, so a create in flight must fail."""
    name = job_name(attempt)
    pod = {"restartPolicy": "Never", "containers": [{"name": "withdrawn", "image": image}]}
    spec = {"completions": 0, "parallelism": 0, "ttlSecondsAfterFinished": 86400}
    head = _metadata(None, {JOB_LABEL: name}, {WITHDRAWN: "true"})
    return _job(name, namespace, head, spec | {"template": {"spec": pod}})


def _fill_lane_pod(pod: Manifest, order: str) -> None:
    pod["restartPolicy"] = "Never"
    pod.setdefault("automountServiceAccountToken", False)
    pod.setdefault("terminationGracePeriodSeconds", GRACE_SECONDS)
    pod.pop("activeDeadlineSeconds", None)
    lane = pod["containers"][0]
    for key in ("args", "restartPolicy", "restartPolicyRules"):
        lane.pop(key, None)
    lane |= {
        "command": list(messages.COMMAND),
        "env": [*(lane.get("env") or ()), {"name": messages.ORDER_VARIABLE, "value": order}],
        "terminationMessagePath": messages.REPORT_PATH,
        "terminationMessagePolicy": "FallbackToLogsOnError",  # an old image writes no report
    }
    mounts = lane.get("volumeMounts") or []
    if not any(mount.get("mountPath") == messages.ROOT for mount in mounts):
        lane["volumeMounts"] = [*mounts, {"name": _VOLUME, "mountPath": messages.ROOT}]
        pod["volumes"] = [*(pod.get("volumes") or ()), {"name": _VOLUME, "emptyDir": {}}]


def _metadata(
    head: Manifest | None, labels: dict[str, str], annotations: dict[str, str]
) -> Manifest:
    return {
        "labels": (_at(head, "labels") or {}) | labels,
        "annotations": (_at(head, "annotations") or {}) | annotations,
    }


def _job(name: str, namespace: str, head: Manifest, spec: Manifest) -> Manifest:
    metadata = {"name": name, "namespace": namespace} | head
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def _at(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


# A manager in the cluster: a CronJob, a volume for its state, and a minimal Role


def manager_manifests(
    template: Template,
    settings: Mapping[str, str],
    origin: str,
    *,
    cron: str,
    wake_limit: int,
    storage_class: str = "",
) -> Manifest:
    """The resources of a manager in the cluster. `settings` are the machine's own, by name.

    `rules-ref` gets a default because nobody pulls this manager's checkout.
    """

    def resource(version: str, kind: str, **body: object) -> Manifest:
        head = {"name": MANAGER_NAME, "namespace": template.namespace}
        return {"apiVersion": version, "kind": kind, "metadata": head, **body}

    rbac = "rbac.authorization.k8s.io"
    account = {"kind": "ServiceAccount", "name": MANAGER_NAME, "namespace": template.namespace}
    role = {"apiGroup": rbac, "kind": "Role", "name": MANAGER_NAME}
    claim: Manifest = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "10Gi"}},
    }
    if storage_class:
        claim["storageClassName"] = storage_class
    settings = {"rules-ref": "origin/HEAD", **settings, **PATHS_IN_CLUSTER}
    pod = {
        "metadata": {"annotations": _NOT_TO_BE_MOVED},
        "spec": _manager_pod(template, settings, origin),
    }
    wake = {"backoffLimit": 0, "activeDeadlineSeconds": wake_limit, "template": pod}
    timer = {"schedule": cron, "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": wake}}
    items = [
        resource("v1", "ServiceAccount"),
        resource(f"{rbac}/v1", "Role", rules=_role_rules()),
        resource(f"{rbac}/v1", "RoleBinding", subjects=[account], roleRef=role),
        resource("v1", "PersistentVolumeClaim", spec=claim),
        resource("v1", "ConfigMap", data={"job.json": json.dumps(template.document)}),
        resource("batch/v1", "CronJob", spec=timer),
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _role_rules() -> list[Manifest]:
    verbs: dict[tuple[str, str], list[str]] = {}
    for permission in PERMISSIONS:
        verbs.setdefault((permission.group, permission.resource), []).append(permission.verb)
    return [
        {"apiGroups": [group], "resources": [resource], "verbs": allowed}
        for (group, resource), allowed in verbs.items()
    ]


def _manager_pod(template: Template, settings: Mapping[str, str], origin: str) -> Manifest:
    """Build the manager's pod from a lane's, which is known to be admitted and to reach GitHub."""
    pod: Manifest = deepcopy(template.document["spec"]["template"]["spec"])
    lane = pod["containers"][0]
    variables = {TABLE[name].variable: value for name, value in settings.items()}
    variables |= {"HOME": f"{_ROOT}/home", "TMPDIR": f"{_ROOT}/tmp"}
    mounts = [each for each in lane.get("volumeMounts") or () if each.get("mountPath") != _ROOT]
    mounted = {each.get("name") for each in mounts}
    kept = ("image", "imagePullPolicy", "securityContext")
    container = {key: lane[key] for key in kept if key in lane} | {
        "name": "manager",
        "command": ["sh", "-c", _MANAGER_SCRIPT, _escape_dollars(address.without_login(origin))],
        "args": ["tick"],
        "env": [
            *(each for each in lane.get("env") or () if each.get("name") not in variables),
            *({"name": name, "value": _escape_dollars(value)} for name, value in variables.items()),
        ],
        "envFrom": [
            *(lane.get("envFrom") or ()),
            {"secretRef": {"name": MANAGER_NAME, "optional": True}},
        ],
        "resources": {
            "requests": {"cpu": "100m", "memory": "256Mi", "ephemeral-storage": "1Gi"},
            "limits": {"memory": "1Gi"},
        },
        "volumeMounts": [
            *mounts,
            {"name": "manager-state", "mountPath": _ROOT},
            {"name": "manager-template", "mountPath": _TEMPLATE_FOLDER},
        ],
    }
    security = pod.get("securityContext") or {}
    if user := security.get("runAsUser") or (lane.get("securityContext") or {}).get("runAsUser"):
        # A new volume belongs to root.
        pod["securityContext"] = {"fsGroup": user, "fsGroupChangePolicy": "OnRootMismatch"}
        pod["securityContext"] |= security
    for key in ("initContainers", "serviceAccount", "activeDeadlineSeconds"):
        pod.pop(key, None)
    return pod | {
        "restartPolicy": "Never",
        "serviceAccountName": MANAGER_NAME,
        "automountServiceAccountToken": True,
        "containers": [container],
        "volumes": [
            *(each for each in pod.get("volumes") or () if each.get("name") in mounted),
            {"name": "manager-state", "persistentVolumeClaim": {"claimName": MANAGER_NAME}},
            {"name": "manager-template", "configMap": {"name": MANAGER_NAME}},
        ],
    }


def _escape_dollars(text: str) -> str:
    """Kubernetes reads `$(NAME)` as that variable, and `$$` as `$`."""
    return text.replace("$", "$$")
