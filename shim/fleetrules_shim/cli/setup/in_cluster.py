"""`schedule kubernetes`: this checkout's manager, as manifests for the lanes' namespace."""

import json
import sys
from argparse import Namespace
from pathlib import PureWindowsPath

from fleetrules.formats.text import scrubber
from fleetrules.kubernetes import manifest
from fleetrules.rules import precedence
from fleetrules.rules.settings import TABLE
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.kubernetes.site import read_origin, read_template
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.cli.printing import print_json
from fleetrules_shim.cli.refusal import Refusal
from fleetrules_shim.cli.setup.schedule import WAKE_LIMIT, cron_times


def schedule(options: Namespace, machine: Machine, interval: int) -> int:
    local = machine.local
    if not local.settings.job_template:
        raise Refusal("set job-template first: the manager gets its namespace and image from it")
    template, origin = read_template(local), read_origin(local, machine.git)
    made = manifest.manager_manifests(
        template, _settings(local), origin, cron=cron_times(interval), wake_limit=WAKE_LIMIT
    )
    name, text = f"{manifest.NAME}.json", json.dumps(made, indent=2) + "\n"
    if options.json:
        print_json(files=[{"name": name, "text": text}])
        return 0
    print(
        f"it wakes as {local.settings.identity} with a state of its own, so let this machine's"
        " lanes end, and then wake it no more",
        file=sys.stderr,
    )
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / name).write_bytes(text.encode())
        print(f"wrote {options.out / name}")
    else:
        print(text, end="")
    return 0


def _settings(local: LocalConfig) -> dict[str, str]:
    """This machine's own. What cannot go along is refused, not left behind in silence."""
    policy, scrub = precedence.resolve_local(local.assignments), scrubber(local.environ)
    if policy.unknowns:
        raise Refusal(str(policy.unknowns[0]))
    carried = {}
    for given in (*policy.sources.values(), *(each.assignment for each in policy.by_label)):
        fault = ""
        if given.name in manifest.PLACES:
            continue
        if given.name not in TABLE:
            fault = "has no variable to carry it; move it into the rules"
        elif scrub(given.value) != given.value:
            fault = "holds a secret, which belongs in a Secret"
        elif given.name == "rules-file" and _is_elsewhere(given.value):
            fault = "must be a path inside the checkout"
        if fault:
            raise Refusal(f"{given.place}: for a manager in the cluster, {given.name} {fault}")
        carried[given.name] = given.value
    return carried


def _is_elsewhere(path: str) -> bool:
    return bool(PureWindowsPath(path).anchor) or path.startswith(("~", ".."))
