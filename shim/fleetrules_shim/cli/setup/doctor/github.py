"""The repository: its label, and what this login may do there."""

from collections.abc import Iterator

from fleetrules.checkup import Finding
from fleetrules.model.board import READY_LABEL
from fleetrules_shim.adapters.github.gh import Gh
from fleetrules_shim.adapters.machine import Machine

_LABEL_QUERY = (
    "query($owner:String!,$name:String!,$label:String!)"
    "{repository(owner:$owner,name:$name){viewerPermission label(name:$label){name}}}"
)


def examine(machine: Machine) -> Iterator[Finding]:
    local = machine.local
    repo = local.settings.repo
    variables = dict(zip(("owner", "name", "label"), (*repo.split("/"), READY_LABEL), strict=True))
    gh = Gh(local.environ, local.settings.gh_timeout, machine.clock)
    reply = gh.api("POST", "graphql", {"query": _LABEL_QUERY, "variables": variables}).value_or(
        None
    )
    match reply and reply.body:
        case {"data": {"repository": {"label": label, "viewerPermission": permission}}}:
            if label:
                yield Finding("ok", "labels", f"{READY_LABEL} exists")
            else:
                remedy = f"gh label create {READY_LABEL} --repo {repo}"
                yield Finding(
                    "warn", "labels", f"there is no {READY_LABEL} label, so nothing starts", remedy
                )
            if permission == "READ":
                yield Finding(
                    "fail",
                    "labels",
                    "this login may not label issues",
                    f"ask for write access to {repo}",
                )
        case _:
            yield Finding("warn", "labels", "they could not be read", "fleetrules doctor")
