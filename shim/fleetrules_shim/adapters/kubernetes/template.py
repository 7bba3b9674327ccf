"""`job-template`, and all that must be in order before a lane is claimed for it."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules import Attempt, Dispatch, Unknown
from fleetrules.formats.quoting import scrubber
from fleetrules.formats.text import BOM
from fleetrules.kubernetes import manifest, messages
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.kubernetes.kubectl import Namespace, current_context, kubectl
from fleetrules_shim.adapters.system import files, paths
from fleetrules_shim.adapters.system.failing import fallible
from fleetrules_shim.adapters.system.git import Git

_LARGEST = 1_000_000
# An empty patch, applied here: kubectl's way to turn YAML into JSON without asking a cluster.
_TO_JSON = ("patch", "--local", "--type=merge", "--patch={}", "--output=json", "--filename=-")


class Target(NamedTuple):
    """Where new lanes go, and what they clone."""

    template: manifest.Template
    namespace: Namespace
    origin: str


def template_path(local: LocalConfig) -> Path:
    setting = local.settings.job_template
    if setting.startswith(("~/", "~\\")):
        return (local.home.folder if local.home else paths.home(local.environ)) / setting[2:]
    return local.checkout / paths.native(setting, local.environ)


def template_text(local: LocalConfig) -> Result[str, Unknown]:
    return files.read_text(template_path(local), _LARGEST)


def read_template(local: LocalConfig) -> Result[manifest.Template, Unknown]:
    def parse(text: str) -> object:
        data = text.removeprefix(BOM).encode()
        out = kubectl(_TO_JSON, local.environ, local.settings.gh_timeout, data).out
        try:
            return json.loads(out)
        except ValueError:  # several manifests
            return None

    return template_text(local).bind(
        lambda text: (
            fallible(parse)(text)
            .bind(manifest.read_template)
            .alt(lambda why: Unknown(str(template_path(local)), why))
        )
    )


def read_origin(local: LocalConfig, git: Git) -> Result[str, Unknown]:
    url = git.text(local.checkout, "remote", "get-url", "origin").map(messages.without_login)
    return url.alt(lambda why: Unknown(str(local.checkout), f"a pod has no origin to clone: {why}"))


def find_target(local: LocalConfig, git: Git) -> Result[Target, Unknown]:
    """Asks no cluster."""
    settings, scrub = local.settings, scrubber(local.environ)
    template, origin = read_template(local), read_origin(local, git)
    for needed in (template, origin):
        if not is_successful(needed):
            return Failure(needed.failure())
    in_manifest = {
        "dispatch-command": settings.dispatch_command,
        "setup-command": settings.setup_command,
        "agent-args": [word for _, words in settings.agent_args for word in words],
    }
    for name, words in in_manifest.items():
        if any(scrub(word) != word for word in words):
            reason = "holds a secret, which would be written into every Job; use a Secret"
            return Failure(Unknown(name, reason))
    context = fallible(current_context)(local.environ, settings.gh_timeout)
    if not is_successful(context):
        return Failure(Unknown("kubectl", context.failure()))
    name = template.unwrap().namespace
    namespace = Namespace(context.unwrap(), name, local.environ, settings.gh_timeout)
    return Success(Target(template.unwrap(), namespace, origin.unwrap()))


def missing_permissions(namespace: Namespace) -> Result[list[manifest.Permission], Unknown]:
    asked = fallible(lambda: [p for p in manifest.PERMISSIONS if not namespace.allows(p)])()
    return asked.alt(lambda why: Unknown(str(namespace), why))


def lacking(namespace: Namespace, permission: manifest.Permission) -> Unknown:
    place = f"the permission to {permission.verb} {permission.resource} in {namespace}"
    return Unknown(place, f"it is not granted, and is needed to {permission.purpose}")


def try_out(local: LocalConfig, target: Target) -> Result[list[str], Unknown]:
    """The API server judges a lane's Job, and keeps nothing. A success holds its warnings."""
    now = datetime.fromtimestamp(0, UTC)
    attempt = Attempt(1, now, token="dry-run", budget=Decimal(1), timeout=1)
    dispatch = Dispatch(
        id="", rule="R1", issue=1, attempt=attempt, command=(), custom=True, brief="", brief_path=""
    )
    order = messages.order_for(dispatch, target.origin, local.settings.gh_timeout)
    job = manifest.lane_job(target.template, attempt, order, now)
    tried = job.bind(lambda made: fallible(target.namespace.create)(made, dry_run=True))
    return tried.alt(lambda why: Unknown(str(template_path(local)), why))
