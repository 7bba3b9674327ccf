"""A manager that lives in the cluster: a CronJob, a volume for its state, and the least Role."""

import json
from collections.abc import Mapping
from copy import deepcopy

from fleetrules.kubernetes import messages
from fleetrules.kubernetes.manifest import PERMISSIONS, Manifest, Template
from fleetrules.settings.table import TABLE

NAME = "fleetrules-manager"
_ROOT, _TEMPLATE_FOLDER = messages.ROOT, "/etc/fleetrules"
# The settings that are paths on the machine which prints this.
PLACES = {
    "state": f"{_ROOT}/state",
    "lanes-dir": f"{_ROOT}/receipts",
    "lane-root": f"{_ROOT}/lanes",
    "job-template": f"{_TEMPLATE_FOLDER}/job.json",
}
# A clone that is cut short never gets the checkout's name. Its first argument is origin.
_SCRIPT = (
    f"set -e; cd {_ROOT}; mkdir -p home tmp; if [ ! -d checkout ]; then"
    ' rm -rf cloning; git clone --quiet -- "$0" cloning; mv cloning checkout; fi;'
    ' cd checkout; exec fleetrules "$@"'
)


def manifests(
    template: Template, settings: Mapping[str, str], origin: str, *, cron: str, wake_limit: int
) -> Manifest:
    """`settings` are the machine's own, by name. Nobody pulls this checkout, hence `rules-ref`."""

    def thing(version: str, kind: str, **body: object) -> Manifest:
        head = {"name": NAME, "namespace": template.namespace}
        return {"apiVersion": version, "kind": kind, "metadata": head, **body}

    rbac = "rbac.authorization.k8s.io"
    account = {"kind": "ServiceAccount", "name": NAME, "namespace": template.namespace}
    role = {"apiGroup": rbac, "kind": "Role", "name": NAME}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
    pod = _pod(template, {"rules-ref": "origin/HEAD", **settings, **PLACES}, origin)
    wake = {"backoffLimit": 0, "activeDeadlineSeconds": wake_limit, "template": {"spec": pod}}
    timer = {"schedule": cron, "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": wake}}
    items = [
        thing("v1", "ServiceAccount"),
        thing(f"{rbac}/v1", "Role", rules=_rules()),
        thing(f"{rbac}/v1", "RoleBinding", subjects=[account], roleRef=role),
        thing("v1", "PersistentVolumeClaim", spec=claim),
        thing("v1", "ConfigMap", data={"job.json": json.dumps(template.document)}),
        thing("batch/v1", "CronJob", spec=timer),
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _rules() -> list[Manifest]:
    verbs: dict[tuple[str, str], list[str]] = {}
    for permission in PERMISSIONS:
        verbs.setdefault((permission.group, permission.resource), []).append(permission.verb)
    return [
        {"apiGroups": [group], "resources": [resource], "verbs": allowed}
        for (group, resource), allowed in verbs.items()
    ]


def _pod(template: Template, settings: Mapping[str, str], origin: str) -> Manifest:
    """A lane's pod, since that is known to be admitted and to reach GitHub."""
    pod: Manifest = deepcopy(template.document["spec"]["template"]["spec"])
    lane = pod["containers"][0]
    variables = {TABLE[name].variable: value for name, value in settings.items()}
    variables |= {"HOME": f"{_ROOT}/home", "TMPDIR": f"{_ROOT}/tmp"}
    mounts = [each for each in lane.get("volumeMounts") or () if each.get("mountPath") != _ROOT]
    mounted = {each.get("name") for each in mounts}
    kept = ("image", "imagePullPolicy", "securityContext")
    container = {key: lane[key] for key in kept if key in lane} | {
        "name": "manager",
        "command": ["sh", "-c", _SCRIPT, _literal(messages.without_login(origin))],
        "args": ["tick"],
        "env": [
            *(each for each in lane.get("env") or () if each.get("name") not in variables),
            *({"name": name, "value": _literal(value)} for name, value in variables.items()),
        ],
        "envFrom": [*(lane.get("envFrom") or ()), {"secretRef": {"name": NAME, "optional": True}}],
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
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
        "serviceAccountName": NAME,
        "automountServiceAccountToken": True,
        "containers": [container],
        "volumes": [
            *(each for each in pod.get("volumes") or () if each.get("name") in mounted),
            {"name": "manager-state", "persistentVolumeClaim": {"claimName": NAME}},
            {"name": "manager-template", "configMap": {"name": NAME}},
        ],
    }


def _literal(text: str) -> str:
    """Kubernetes reads `$(NAME)` as that variable, and `$$` as `$`."""
    return text.replace("$", "$$")
