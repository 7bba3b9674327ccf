"""What to run for an attempt, and how its supervisor is to watch it."""

from hashlib import sha256
from typing import NamedTuple

from fleetrules.model.attempt import Attempt
from fleetrules.model.turn import Oversight
from fleetrules.settings.table import Settings
from fleetrules.settings.values import PLACEHOLDER


class Invocation(NamedTuple):
    """With `in_worktree`, the command runs there and gets the brief on stdin."""

    command: tuple[str, ...]
    in_worktree: bool
    oversight: Oversight


def invocation(
    settings: Settings, attempt: Attempt, *, brief: str, checkout: str, is_first: bool
) -> Invocation:
    """`brief` and `checkout` are paths at the lane's site. `is_first` is of the issue's lanes."""
    agent = attempt.agent or settings.agent
    session = _uuid(attempt.token) if agent == "claude" else "{lane}"
    template = settings.dispatch_command or (
        *("edda", "dispatch", "--agent", agent, "--prompt-file", "{brief}"),
        *("--session-id", session, "--cwd", "{cwd}"),
        *("--budget-usd", "{budget}", "--timeout-sec", "{timeout}", "--json"),
    )
    filling = {
        "issue": str(attempt.issue),
        "lane": attempt.lane,
        "brief": brief,
        "cwd": attempt.worktree,
        "budget": f"{attempt.budget:f}",
        "timeout": str(attempt.timeout),
        "checkout": checkout,
        "model": attempt.model,
    }
    command = tuple(PLACEHOLDER.sub(lambda found: filling[found[1]], word) for word in template)
    custom = bool(settings.dispatch_command)
    return Invocation(command, custom, Oversight("command" if custom else "edda"))


def program_for(settings: Settings, agent: str) -> str:
    """The program that must be installed for this agent to run."""
    if settings.dispatch_command:
        return settings.dispatch_command[0]
    return agent if settings.runner == "direct" else "edda"


def _uuid(token: str) -> str:
    """Shaped as a version 4 UUID, but drawn from the attempt: the library has no randomness."""
    digits = sha256(token.encode()).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[12:15]}-8{digits[15:18]}-{digits[18:30]}"
