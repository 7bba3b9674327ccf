"""`doctor`: looks at the machine, and adds what the library finds in a snapshot."""

import os
from collections.abc import Iterator
from pathlib import Path

from fleetrules import checkup
from fleetrules.checkup import Finding
from fleetrules.formats.text import decode, split_lines
from fleetrules.model.board import READY_LABEL
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.github.gh import Gh
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.system import files, programs
from fleetrules_shim.cli.setup import install
from fleetrules_shim.wake.gather import gather

_LABEL_QUERY = (
    "query($owner:String!,$name:String!,$label:String!)"
    "{repository(owner:$owner,name:$name){viewerPermission label(name:$label){name}}}"
)


def examine(machine: Machine) -> list[Finding]:
    findings = [*_programs(machine), *_installation(machine), *_folders(machine)]
    if wrong := machine.wrong_repository():
        return [
            *findings,
            Finding("fail", "folders", str(wrong), "fleetrules install . --repo OWNER/NAME"),
        ]
    snapshot = gather(machine.ports())
    findings += checkup.examine(snapshot.rules, snapshot.board, snapshot.lanes, snapshot.budget)
    if snapshot.board.error is None and not snapshot.board.classic:
        findings += _repository(machine)
    return [*findings, *_rules_against_origin(machine)]


def _programs(machine: Machine) -> Iterator[Finding]:
    local = machine.local
    for name in ("gh", "git", (local.settings.dispatch_command or ("edda",))[0]):
        if found := programs.find(name, local.environ):  # the snapshot tells of a missing one
            yield Finding("ok", "programs", str(found))
    origin = machine.git.text(local.checkout, "remote", "get-url", "origin").value_or(None)
    if origin is None:
        yield Finding(
            "fail", "checkout", "it has no origin to fetch from", "git remote add origin URL"
        )


def _installation(machine: Machine) -> Iterator[Finding]:
    checkout = machine.local.checkout
    remedy = f'fleetrules install "{checkout}"'
    record = files.read_text(install.python_records(machine.local.environ)[0]).value_or("")
    if not install.is_ours(checkout / install.SCRIPT):
        yield Finding("warn", "checkout", f"{install.SCRIPT} is not fleetrules' script", remedy)
    elif not Path(split_lines(record)[0]).is_file():
        yield Finding(
            "fail", "checkout", "the script finds no Python recorded for this user", remedy
        )
    else:
        yield Finding("ok", "checkout", f"{install.SCRIPT} runs {split_lines(record)[0]}")
    if config.is_paused(checkout):
        yield Finding(
            "warn", "checkout", "the fleet is paused", f"remove {checkout / 'FLEET_PAUSE'}"
        )


def _folders(machine: Machine) -> Iterator[Finding]:
    local = machine.local
    for folder in (local.state, local.receipts, local.lane_root):
        existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if existing.is_dir() and os.access(existing, os.W_OK):
            yield Finding("ok", "folders", str(folder))
        else:
            yield Finding(
                "fail",
                "folders",
                f"{folder} cannot be written",
                f"make {existing} a writable folder",
            )


def _repository(machine: Machine) -> Iterator[Finding]:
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


def _rules_against_origin(machine: Machine) -> Iterator[Finding]:
    """As of the last fetch. Line ends may differ: git converts them."""
    rulebook, ref = machine.rulebook, machine.local.settings.rules_ref
    theirs = rulebook.at_ref(ref or "origin/HEAD", fetch=False).lash(
        lambda _: rulebook.at_ref("origin/main", fetch=False)
    )
    local, origin = (
        data.bind(lambda content: decode(content, "")).map(split_lines).value_or(None)
        for data in (rulebook.in_checkout(), theirs)
    )
    path = rulebook.path_in_repository
    if local is not None and origin is None:
        yield Finding(
            "warn", "rules", f"origin has no {path}", f"git add {path}, then commit and push"
        )
    elif local is not None and local != origin:
        remedy = f"git diff {ref or 'origin/HEAD'} -- {path}"
        yield Finding("warn", "rules", f"{path} differs from origin's (R25)", remedy)
