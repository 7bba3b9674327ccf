"""Runs `notify-command`. What it is told goes on its stdin, never into its arguments."""

from returns.pipeline import is_successful
from returns.result import Failure, Success

from fleetrules.formats.quoting import scrubber
from fleetrules.model.trouble import Unknown
from fleetrules.settings import precedence
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.links import repository_address
from fleetrules_shim.adapters.local.site import anchored
from fleetrules_shim.adapters.system import programs
from fleetrules_shim.ports import Done


class CommandNotifier:
    def __init__(self, local: LocalConfig) -> None:
        self._local = local

    def notify(self, text: str, issue: int) -> Done:
        local = self._local
        program, *arguments = local.settings.notify_command
        message = scrubber(local.environ)(f"{text}\n{issue_link(local, issue)}\n")
        ran = programs.run(
            [anchored(program, local), *arguments],
            local.environ,
            local.settings.gh_timeout,
            cwd=local.checkout,
            stdin=message.encode(errors="replace"),
        )
        if not is_successful(ran):
            return Failure(ran.failure().detail)
        return Failure(ran.unwrap().complaint) if ran.unwrap().code else Success(None)


def issue_link(local: LocalConfig, number: int) -> str:
    """GitHub leads from an issue's address to a pull request of that number too."""
    return f"{repository_address(local)}/issues/{number}"


def missing_program(local: LocalConfig) -> Unknown | None:
    """Only ever a warning: that nobody can be told is no reason to stop the work."""
    command = local.settings.notify_command
    if not command or programs.find(anchored(command[0], local), local.environ):
        return None
    place = precedence.resolve_local(local.assignments).source("notify-command")
    return Unknown(place, f"notify-command cannot start: {command[0]} is missing")
