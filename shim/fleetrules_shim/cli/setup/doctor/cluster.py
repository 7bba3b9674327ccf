"""The cluster: each permission, and a lane's Job as the API server judges it. Nothing is kept."""

from collections.abc import Collection, Iterator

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
    if machine.cluster.readiness((), ()).unknowns:
        return
    said = set(map(str, told))
    yield from (finding for finding in _findings(machine) if finding.message not in said)


def _findings(machine: Machine) -> Iterator[Finding]:
    try:
        target = machine.cluster.target()
        missing = missing_permissions(target.namespace)
    except OSError as error:
        yield Finding("fail", "cluster", str(error), _GUIDE)
        return
    for permission in PERMISSIONS:
        if permission in missing:
            lacking = permission_lacking(target.namespace, permission)
            yield Finding("fail", "cluster", str(lacking), _GRANT)
        else:
            allowed = f"may {permission.verb} {permission.resource} in {target.namespace}"
            yield Finding("ok", "cluster", allowed)
    if any(permission.verb == "create" for permission in missing):
        return
    path = template_path(machine.local)
    try:
        warnings = try_out(machine.local, target)
    except OSError as error:
        yield Finding("fail", "cluster", str(error), f"mend {path}")
        return
    yield Finding("ok", "cluster", f"a Job from {path} passes a dry run on the server")
    for warning in warnings:
        yield Finding("warn", "cluster", warning, f"mend {path}")
    yield Finding("ok", "cluster", f"lanes clone {target.origin} in {target.template.image}")
