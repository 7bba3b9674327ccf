"""Runs `notify-command`. What it is told goes on its stdin, never into its arguments."""

from returns.pipeline import is_successful
from returns.result import Failure, Success

from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.local.site import anchored
from fleetrules_shim.adapters.system import programs
from fleetrules_shim.adapters.system.secrets import scrubber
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
    host = local.environ.get("GH_HOST") or "github.com"
    return f"https://{host}/{local.settings.repo}/issues/{number}"
