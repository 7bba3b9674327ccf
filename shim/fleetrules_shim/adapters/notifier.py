"""Runs `notify-command`. The message goes on its stdin, never into its arguments."""

from collections.abc import Mapping
from pathlib import Path

from fleetrules.formats import address
from fleetrules.formats.text import scrubber
from fleetrules.model.trouble import Unknown
from fleetrules.rules import precedence
from fleetrules.rules.settings import Settings
from fleetrules_shim.adapters.state.store import load_identity
from fleetrules_shim.checkout import config, defaults
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.checkout.own_files import OwnFiles
from fleetrules_shim.system import files, programs
from fleetrules_shim.system.git import Git

_PUBLIC = "github.com"


class CommandNotifier:
    def __init__(self, local: LocalConfig) -> None:
        self._local = local

    @files.fallible
    def notify(self, text: str, issue: int) -> None:
        local = self._local
        link = issue_link(local, issue or local.settings.board_issue)
        _run(local.settings, local.checkout, local.environ, f"{text}\n{link}")


@files.fallible
def tell_of_a_failing_wake(checkout: Path, environ: Mapping[str, str], text: str) -> None:
    """If the settings are what fails, the checkout's path stands in for the repository and link."""
    settings = config.settings_despite_errors(checkout, environ)
    if settings.notify_command:
        local = files.or_default(None, lambda: config.open_config(checkout, environ))
        name, link = str(checkout), str(checkout)
        if local and not local.unset:
            name, link = local.settings.repo, issue_link(local, local.settings.board_issue)
        _run(settings, checkout, environ, f"{name}: {text}\n{link}")


def _run(settings: Settings, checkout: Path, environ: Mapping[str, str], message: str) -> None:
    OwnFiles(checkout, environ).refuse_anothers_program(settings.notify_command, runs_here=True)
    program, *arguments = settings.notify_command
    ran = programs.run(
        [programs.anchored(program, checkout, environ), *arguments],
        environ,
        settings.gh_timeout,
        cwd=next(filter(Path.is_dir, (checkout, *checkout.parents)), None),  # it may be gone
        stdin=scrubber(environ)(f"{message}\n").encode(errors="replace"),
    )
    if ran.code:
        raise OSError(ran.complaint)


def issue_link(local: LocalConfig, number: int) -> str:
    """An issue's address. GitHub redirects it if the number is a pull request's."""
    return f"{repository_address(local)}/issues/{number}"


def missing_program(local: LocalConfig) -> Unknown | None:
    """Why `notify-command` cannot start, if it cannot. That is only a warning: work goes on."""
    command = local.settings.notify_command
    if not command or programs.find(local.program(command[0]), local.environ):
        return None
    place = precedence.resolve_local(local.assignments).source("notify-command")
    return Unknown(place, f"notify-command cannot start: {command[0]} is missing")


def repository_address(local: LocalConfig) -> str:
    """The repository's address on the web, found without a request."""
    name = load_identity(local.state).current_name(local.settings.repo)
    return f"https://{_host(local)}/{name}"


def _host(local: LocalConfig) -> str:
    """The host on which gh reads the board: the only one it is logged in to, else github.com.

    If gh is logged in to several and none is github.com, it can read nothing; origin's host is then
    the one meant.
    """
    hosts = defaults.gh_hosts(local.environ)
    if len(hosts) == 1:
        return hosts[0]
    if not hosts or _PUBLIC in hosts:
        return _PUBLIC
    git = Git(local.environ, local.settings.gh_timeout)
    origin = address.parse(git.try_text(local.checkout, "remote", "get-url", "origin") or "")
    return origin.host if origin.host in hosts else _PUBLIC
