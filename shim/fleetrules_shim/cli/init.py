"""`init`: all of a first day's set-up. Each step looks first, so it is safe to repeat."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from fleetrules.formats import log_lines
from fleetrules.model.board import READY_LABEL
from fleetrules.model.rules import Assignment
from fleetrules.operator import first_day
from fleetrules.rules import precedence
from fleetrules.rules.precedence import Policy
from fleetrules_shim.adapters import confinement
from fleetrules_shim.adapters.github.first_day import RepositoryClient
from fleetrules_shim.adapters.github.gh import GitHubFailed
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.checkout.defaults import new_machine_name
from fleetrules_shim.checkout.finding import find_checkout
from fleetrules_shim.cli import install, sandbox, saving
from fleetrules_shim.cli.common import Refusal, open_config
from fleetrules_shim.cli.doctor import main as doctor
from fleetrules_shim.cli.doctor import safety, trying
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.cli.terminal import spinner
from fleetrules_shim.system import files, programs

_REMEDIES = {
    "login": "run gh auth login",
    "unexplained": "see gh auth status",
    "no_gh": "install gh 2.23 or later",
    "not_found": "give --repo OWNER/NAME, or see that this login can read it",
    "refused": "see that this login may write issues there",
}
_MAX_THREADS = 50  # of the longest, in which later comments may have buried a status
_SAVED = ("repo", "config")
_REACHES_GITHUB = "git ls-remote origin HEAD && gh api graphql -f 'query={viewer{login}}'"


def init_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout")
    install.add_settings_flags(parser, needs_agent=True)
    parser.add_argument("--setup", metavar="COMMAND", help='runs before each turn, as "npm ci"')
    parser.add_argument("--test", metavar="COMMAND", help='runs the tests, as "npm test"')


def init(options: Namespace) -> int:
    given, checkout = install.settings_from_flags(options), find_checkout(options.checkout)
    given += _commands_from_flags(options)
    with saving.alone():
        saving.follow_a_move(checkout)
        local = install.open_to_install(checkout, given)
        policy = precedence.resolve_local(local.given)
        try:
            repository = _open_repository(local, policy)
            board = _set_github_up(repository, local, policy)
        except GitHubFailed as failure:
            remedy = _REMEDIES.get(failure.error.cause, "try again")
            raise Refusal(f"GitHub: {log_lines.github_error(failure.error)}; {remedy}") from failure
        # Claims bear the machine's name, so a checkout that has run keeps even a default one.
        keeps_name = "machine" in policy.sources or install.has_state_for(local, repository.name)
        name = (
            local.settings.machine if keeps_name else new_machine_name(repository.name, local.file)
        )
        chosen = {assignment.name: assignment.value for assignment in given}
        chosen |= {"repo": repository.name, "board-issue": str(board), "machine": name}
        local = install.set_up(checkout, chosen, keeps_branch=True)
    if "confinement" not in policy.sources:
        with spinner("Trying the sandbox…"):
            why = _why_no_sandbox(Machine(local, writes=False))
        level = "guard" if why else "sandbox"
        with saving.alone():
            saving.save(local, {"confinement": level}, has_state=True)
        print(f"lanes get confinement = {level}{why and f', since {why}'}")
    _log_in_to_the_sandbox(Machine(open_config(options), writes=False))

    print(f"next: put the label {READY_LABEL} on an issue, and run: fleetrules run\n")
    with spinner():
        machine = Machine(open_config(options), writes=False)
        findings = [finding for finding in doctor.examine(machine) if finding.level != "ok"]
        if (options.setup or options.test) and not machine.local.settings.job_template:
            findings.append(trying.try_the_tests(machine))
    doctor.show_findings(findings)
    return 0


def _commands_from_flags(options: Namespace) -> Iterator[Assignment]:
    for flag in ("setup", "test"):
        if (line := getattr(options, flag)) is not None:
            try:
                words = first_day.command_words(line, on_windows=files.WINDOWS)
            except ValueError as error:
                raise Refusal(f"--{flag}: {str(error).lower()}") from error
            yield Assignment(f"{flag}-command", json.dumps(words), place=f"--{flag}")


def _open_repository(local: LocalConfig, policy: Policy) -> RepositoryClient:
    if not Machine(local, writes=False).git.succeeds(local.checkout, "config", "remote.origin.url"):
        raise Refusal("this checkout has no origin; run git remote add origin URL")
    if "repo" in local.unset:
        raise Refusal("origin is not an address on GitHub; give --repo OWNER/NAME")
    repository = RepositoryClient(local.settings.repo, local.environ, local.settings.gh_timeout)
    if why := first_day.why_unfit(repository.about, was_named="repo" in policy.sources):
        raise Refusal(why)
    return repository


def _set_github_up(repository: RepositoryClient, local: LocalConfig, policy: Policy) -> int:
    """Make the labels and the board issue that are missing. Return the board issue's number."""
    number, source = policy.settings.board_issue, policy.sources.get("board-issue")
    # A saved number means nothing in the repository that `--repo` changes to.
    saved_for = next((a.value for a in local.given if (a.name, a.tier) == _SAVED), "")
    is_anothers = (
        source
        and source.tier == "config"
        and saved_for.lower() not in ("", local.settings.repo.lower())
    )
    if source and not is_anothers and repository.issue(number) is None:
        raise Refusal(f"{source.place}: {repository.name} has no issue #{number}; give --board N")
    for name in repository.missing_labels:
        repository.make_label(name)
        print(f"made the label {name}")
    if source and not is_anothers:
        return number
    issues = list(repository.open_issues())
    longest = sorted(issues, key=lambda issue: len(issue.comments) - issue.comment_count)[
        :_MAX_THREADS
    ]
    buried = (repository.issue(i.number) for i in longest if i.comment_count > len(i.comments))
    found = first_day.existing_board(issues, repository.viewer)
    if found := found or first_day.existing_board(filter(None, buried), repository.viewer):
        print(f"found the board issue, #{found}")
        return found
    number = repository.make_board()
    print(f"made the board issue, #{number}")
    return number


def _why_no_sandbox(machine: Machine) -> str:
    """Why lanes could not work in the sandbox here. A missing login can be made, later."""
    settings = machine.policy().settings
    if settings.job_template:
        return "each lane's pod is its sandbox"
    if problem := confinement.why_unavailable(machine.local, machine.git, "sandbox"):
        return f"the sandbox cannot be had: {problem.reason.partition(';')[0]}"
    trials = {"git or gh cannot reach GitHub from the sandbox": ["sh", "-c", _REACHES_GITHUB]}
    # An operator's own command may start work on any arguments, and a missing agent tells nothing.
    if not settings.dispatch_command and programs.find(settings.agent, machine.local.environ):
        trials[f"{settings.agent} does not run in the sandbox"] = [settings.agent, "--version"]
    for why, words in trials.items():
        if files.or_default(1, partial(sandbox.run_inside, machine, words, quiet=True)):
            return why
    return ""


def _log_in_to_the_sandbox(machine: Machine) -> None:
    """The sandbox hides the operator's own login, so each agent needs one of its own there."""
    policy = machine.policy()
    if policy.settings.confinement != "sandbox" or policy.settings.job_template:
        return
    for preset in safety.without_login_inside(machine, policy):
        command = f"fleetrules sandbox -- {' '.join(preset.login)}"
        if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
            print(f"{preset.name} needs a login of its own in the sandbox. Log in, then leave it.")
            print(f"$ {command}", flush=True)
            with suppress(OSError):  # the findings below then name the command
                sandbox.run_inside(machine, list(preset.login))
        else:
            print(f"{preset.name} needs a login of its own in the sandbox; run: {command}")
