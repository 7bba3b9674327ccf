"""`doctor`: check this machine, and add what the library and the other modules find."""

import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from fleetrules.agents import invocation
from fleetrules.agents.environment import lane_environment
from fleetrules.agents.presets import PRESETS
from fleetrules.agents.reader import error_reason, text_lines
from fleetrules.formats.text import counted, split_lines
from fleetrules.kubernetes.manifest import PERMISSIONS
from fleetrules.operator.budgets import check_budgets
from fleetrules.operator.doctor import (
    Finding,
    check_gh_version,
    check_login,
)
from fleetrules.operator.doctor import examine as examine_snapshot
from fleetrules.rules.precedence import Policy
from fleetrules_shim.adapters import notifier
from fleetrules_shim.adapters.kubernetes import site
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.checkout import config, keys
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.cli import install
from fleetrules_shim.cli.common import open_config, print_json
from fleetrules_shim.cli.doctor import repository, safety, trying
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.cli.terminal import Screen, spinner, text
from fleetrules_shim.cli.variables import wake_variables
from fleetrules_shim.lane.supervisor.turn import price
from fleetrules_shim.system import files, programs

_LEVEL_STYLES = {"fail": "red", "warn": "yellow", "ok": "green"}
_GRANT_THE_ROLE = "grant the Role that `fleetrules schedule kubernetes` prints"


def doctor_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--json")
    spends = "also spend one small real turn, to prove login, command, commit, push and gh"
    parser.add_argument("--try", dest="tries", action="store_true", help=spends)
    tests = "also run setup-command and test-command in a scratch lane, which costs nothing"
    parser.add_argument("--tests", action="store_true", help=tests)


def doctor(options: Namespace) -> int:
    with spinner():
        machine = Machine(open_config(options), writes=False)
        findings = list(examine(machine))
        if options.tests:
            findings.append(trying.try_the_tests(machine))
        if options.tries:
            findings += trying.try_a_lane(machine)
    if options.json:
        print_json(findings=[finding._asdict() for finding in findings])
    else:
        show_findings(findings)
    return 1 if any(finding.level == "fail" for finding in findings) else 0


def show_findings(findings: Sequence[Finding]) -> None:
    screen, count = Screen(), Counter(finding.level for finding in findings)
    is_of_a_lane = all(each.topic == "tests" for each in findings if each.level == "fail")
    answer = (
        f"{counted(count['fail'], 'problem')} would fail a {'lane' if is_of_a_lane else 'wake'}"
    )
    answer = answer if count["fail"] else "Nothing here would fail a wake"
    screen.heading(f"{answer}; {counted(count['warn'], 'warning')}.")
    screen.line()
    for finding in sorted(findings, key=lambda finding: list(_LEVEL_STYLES).index(finding.level)):
        level = text(finding.level, _LEVEL_STYLES[finding.level], width=4)
        screen.labelled(level, text(f"{finding.topic}:", "bold"), text(finding.message))
        if finding.remedy:
            screen.remedy("remedy:", finding.remedy, indent=5)


def examine(machine: Machine) -> Iterator[Finding]:
    local, policy = machine.local, machine.policy(offline=False)
    yield from _check_programs(local)
    yield from _check_agents(local, policy)
    yield from _check_keys(local, policy)
    yield from _check_installation(local)
    yield from _check_folders(local)
    if unset := local.not_set_up:
        yield Finding("fail", "checkout", unset.reason, "fleetrules init --agent NAME")
        return
    if wrong := machine.wrong_repository():
        yield Finding("fail", "folders", str(wrong), "fleetrules install . --repo OWNER/NAME")
        return
    snapshot = machine.gather()
    found = examine_snapshot(snapshot.rules, snapshot.board, snapshot.lanes, snapshot.budget)
    # `doctor` writes nothing, so it cannot fetch the rules itself.
    if repository.awaits_fetch(machine):
        message = f"{snapshot.rules.path} cannot be checked before the next wake has fetched it"
        yield Finding("warn", "rules", message, "git fetch origin")
        found = (finding for finding in found if finding.topic != "rules")
    before_a_start = list(safety.check_confinement(machine, policy))
    before_a_start += repository.check_base(machine, policy.settings.base_branch)
    said = {each.message for each in before_a_start}  # a wake that would start a lane says it too
    yield from (finding for finding in found if finding.message not in said)
    yield from before_a_start
    yield from check_budgets(policy, snapshot.lanes, price)
    if lack := notifier.missing_program(local):
        yield Finding("warn", "programs", lack.reason, f"install it, or mend {lack.place}")
    # `examine_snapshot` has reported a cluster that is not ready, and each of the lanes' unknowns.
    if local.settings.job_template and not machine.cluster.readiness((), ()).unknowns:
        reported = set(map(str, snapshot.lanes.unknowns))
        yield from (each for each in _check_cluster(machine) if each.message not in reported)
    if snapshot.board.error is None and not snapshot.board.classic:
        yield from _check_age_of_gh(local)
        yield from repository.check_github(machine)
        yield from safety.check_protection(machine, policy.settings.base_branch)
    yield from repository.check_git(machine)


def _check_programs(local: LocalConfig) -> Iterator[Finding]:
    for name in ("gh", "git"):
        if found := programs.find(name, local.environ):  # `examine_snapshot` reports a missing one
            yield Finding("ok", "programs", str(found))
    if local.settings.setup_command and not local.settings.job_template:
        word = local.settings.setup_command[0]
        name = word.replace("{checkout}", str(local.checkout))
        # Any other placeholder is filled in only for a lane.
        if "{" not in word.replace("{checkout}", "") and not _find_program(local, name):
            remedy = "install it, or mend setup-command"
            yield Finding("fail", "programs", f"set-up cannot start: {name} is missing", remedy)


def _check_age_of_gh(local: LocalConfig) -> Iterator[Finding]:
    if not local.settings.job_template:  # the image has the lanes' gh
        with suppress(OSError):
            ran = programs.run(["gh", "--version"], local.environ, local.settings.gh_timeout)
            yield from check_gh_version(ran.out.decode(errors="replace"))


def _check_installation(local: LocalConfig) -> Iterator[Finding]:
    checkout, remedy = local.checkout, f'fleetrules install "{local.checkout}"'
    python = split_lines(files.text_or_empty(install.python_records(local.environ)[0]))[0]
    if not install.is_our_script(checkout / install.SCRIPT):
        yield Finding("warn", "checkout", f"{install.SCRIPT} is not fleetrules' script", remedy)
    elif not Path(python).is_file():
        message = "the script finds no Python recorded for this user"
        yield Finding("fail", "checkout", message, remedy)
    else:
        yield Finding("ok", "checkout", f"{install.SCRIPT} runs {python}")
    if config.is_paused(checkout):
        remedy = f"remove {checkout / 'FLEET_PAUSE'}"
        yield Finding("warn", "checkout", "the fleet is paused", remedy)


def _check_folders(local: LocalConfig) -> Iterator[Finding]:
    for folder in local.folders:
        existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if existing.is_dir() and os.access(existing, os.W_OK):
            yield Finding("ok", "folders", str(folder))
        else:
            remedy = f"make {existing} a writable folder"
            yield Finding("fail", "folders", f"{folder} cannot be written", remedy)


def _check_agents(local: LocalConfig, policy: Policy) -> Iterator[Finding]:
    """Check that each agent runs."""
    settings = policy.settings
    if settings.dispatch_command:
        name = settings.dispatch_command[0]
        # Not run with --version: an operator's command may start work on any arguments.
        if found := _find_program(local, name):
            yield Finding("ok", "programs", str(found))
    elif settings.runner == "direct":
        for agent in policy.agents():
            yield from _check_preset(local, policy, agent)
    else:
        for program in ("edda", *(agent for agent in policy.agents() if agent in PRESETS)):
            yield from _check_version(local, program, "warn")  # edda may have its own copy


def _find_program(local: LocalConfig, name: str) -> Path | None:
    """The program that a lane would run, looking in the checkout for a relative path.

    None if it is missing, or if lanes run in a cluster, where the image holds the programs.
    """
    if local.settings.job_template:
        return None
    return programs.find(local.program(name), local.environ)


def _check_preset(local: LocalConfig, policy: Policy, agent: str) -> Iterator[Finding]:
    is_main_agent = agent == policy.settings.agent
    if reason := invocation.unusable(policy.settings, agent):
        remedy = "fleetrules install . --agent NAME" if is_main_agent else "fleetrules rules"
        yield Finding("fail" if is_main_agent else "warn", "agent", reason, remedy)
        return
    # `examine_snapshot` reports the main agent if that is missing.
    if not (is_main_agent or local.settings.job_template or _find_program(local, agent)):
        yield Finding("warn", "agent", f"{agent} is not on PATH", f"install {agent}")
    yield from _check_version(local, agent, "fail" if is_main_agent else "warn")


def _check_version(
    local: LocalConfig, name: str, level: Literal["warn", "fail"]
) -> Iterator[Finding]:
    if not (found := _find_program(local, name)):
        return
    environ = lane_environment(local.environ, None)
    try:
        local.own_files().refuse_anothers_program([name])
        ran = programs.run([name, "--version"], environ, local.settings.gh_timeout)
    except OSError as error:
        ran = programs.Finished(1, b"", str(error))
    if not ran.code:
        printed = text_lines(ran.out.decode(errors="replace") + ran.err)
        yield Finding("ok", "agent", f"{found}: {printed[0][:100] if printed else 'it runs'}")
    else:
        message = f"{found} --version fails: {error_reason(ran.complaint)}"
        yield Finding(level, "agent", message, f"install {name} again")


def _check_keys(local: LocalConfig, policy: Policy) -> Iterator[Finding]:
    """Check that a scheduled wake will see the keys that this shell has. No value is shown."""
    path = keys.keys_path()
    try:
        kept = keys.read(path)
    except files.UnknownError as error:
        fault = error.unknown
        exposed = keys.is_exposed(path)
        remedy = f"chmod 600 {shlex.quote(str(path))}" if exposed else f"mend {fault.place}"
        yield Finding("fail", "keys", str(fault), remedy)
        return
    needed = wake_variables(local.environ, policy)
    in_file = (name for name, value in kept.items() if value)
    seen, place = {*in_file, *needed.public}, f"{path} (NAME=value, chmod 600)"
    if sys.platform == "win32":  # Task Scheduler gives a task the variables that Windows keeps
        seen |= _windows_variables()
        place = f"Windows' variables for your account, or for the task of `schedule` to {path}"

    if missing := ", ".join(name for name in needed.secret_names if name not in seen):
        message = f"a scheduled wake will not see what only this shell has: {missing}"
        yield Finding("warn", "keys", message, f"add to {place}")
    logs_in_elsewhere = policy.settings.dispatch_command or policy.settings.job_template
    in_shell = {name for name, value in local.environ.items() if value}
    for agent in () if logs_in_elsewhere else policy.agents():
        if preset := PRESETS.get(agent):
            folder = Path(preset.folder.path(local.environ)).expanduser()
            found = (str(folder / name) for name in preset.login_files if (folder / name).is_file())
            yield from check_login(preset, in_shell, seen, next(found, ""), place)


if sys.platform == "win32":
    import winreg

    def _windows_variables() -> set[str]:
        machine = r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment"
        places = {winreg.HKEY_CURRENT_USER: "Environment", winreg.HKEY_LOCAL_MACHINE: machine}
        names: set[str] = set()
        for root, place in places.items():
            with winreg.OpenKey(root, place) as key:
                count = winreg.QueryInfoKey(key)[1]
                names |= {winreg.EnumValue(key, index)[0].upper() for index in range(count)}
        return names


def _check_cluster(machine: Machine) -> Iterator[Finding]:
    """Check each permission, and have the API server judge a lane's Job in a dry run."""
    try:
        target = machine.cluster.target()
        missing = site.missing_permissions(target.namespace)
    except OSError as error:
        yield Finding("fail", "cluster", str(error), "see docs/kubernetes.md")
        return
    for permission in PERMISSIONS:
        if permission in missing:
            lacking = site.permission_lacking(target.namespace, permission)
            yield Finding("fail", "cluster", str(lacking), _GRANT_THE_ROLE)
        else:
            allowed = f"may {permission.verb} {permission.resource} in {target.namespace}"
            yield Finding("ok", "cluster", allowed)
    if any(permission.verb == "create" for permission in missing):
        return
    path = site.template_path(machine.local)
    try:
        warnings = site.dry_run_job(machine.local, target)
    except OSError as error:
        yield Finding("fail", "cluster", str(error), f"mend {path}")
        return
    yield Finding("ok", "cluster", f"a Job from {path} passes a dry run on the server")
    for warning in warnings:
        yield Finding("warn", "cluster", warning, f"mend {path}")
    yield Finding("ok", "cluster", f"lanes clone {target.origin} in {target.template.image}")
