"""The cluster: each permission, and a lane's Job as the API server judges it. Nothing is kept."""

from collections.abc import Collection, Iterator

from returns.pipeline import is_successful

from fleetrules import Unknown
from fleetrules.kubernetes.manifest import PERMISSIONS
from fleetrules.operator.doctor import Finding
from fleetrules_shim.adapters.kubernetes.site import (
    missing_permissions,
    permission_lacking,
    template_path,
    try_out,
)
from fleetrules_shim.adapters.machine import Machine

_GUIDE = "see docs/kubernetes.md"
_GRANT = "grant the Role that `fleetrules schedule kubernetes` prints"


def examine(machine: Machine, told: Collection[Unknown]) -> Iterator[Finding]:
    """What the snapshot has `told` already is not said again."""
    if machine.site.cluster.readiness((), ()).unknowns:
        return
    said = set(map(str, told))
    yield from (finding for finding in _findings(machine) if finding.message not in said)


def _findings(machine: Machine) -> Iterator[Finding]:
    found = machine.site.cluster.target
    missing = found.bind(lambda target: missing_permissions(target.namespace))
    if not is_successful(missing):
        yield Finding("fail", "cluster", str(missing.failure()), _GUIDE)
        return
    target = found.unwrap()
    for permission in PERMISSIONS:
        if permission in missing.unwrap():
            lacking = permission_lacking(target.namespace, permission)
            yield Finding("fail", "cluster", str(lacking), _GRANT)
        else:
            allowed = f"may {permission.verb} {permission.resource} in {target.namespace}"
            yield Finding("ok", "cluster", allowed)
    if any(permission.verb == "create" for permission in missing.unwrap()):
        return
    tried, path = try_out(machine.local, target), template_path(machine.local)
    if not is_successful(tried):
        yield Finding("fail", "cluster", str(tried.failure()), f"mend {path}")
        return
    yield Finding("ok", "cluster", f"a Job from {path} passes a dry run on the server")
    for warning in tried.unwrap():
        yield Finding("warn", "cluster", warning, f"mend {path}")
    yield Finding("ok", "cluster", f"lanes clone {target.origin} in {target.template.image}")
