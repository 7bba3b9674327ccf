"""What to run for an attempt, and how its supervisor is to watch it."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple
from uuid import NAMESPACE_OID, uuid5

from fleetrules.agents.presets import PRESETS
from fleetrules.formats.text import one_line
from fleetrules.model.attempt import Attempt, Oversight
from fleetrules.rules.settings import PLACEHOLDER, Settings

# What to run for an attempt, and how its supervisor is to watch it.


class Invocation(NamedTuple):
    """With `in_worktree`, the command runs there and gets the brief on stdin."""

    command: tuple[str, ...]
    in_worktree: bool
    oversight: Oversight


def invocation(
    settings: Settings, attempt: Attempt, *, brief: str, checkout: str, is_first: bool
) -> Invocation:
    """`brief` and `checkout` are paths at the lane's site. `is_first` is of the issue's lanes."""
    agent, model = attempt.agent or settings.agent, attempt.model
    filling = {
        "issue": str(attempt.issue),
        "lane": attempt.lane,
        "brief": brief,
        "cwd": attempt.worktree,
        "budget": f"{attempt.budget:f}",
        "timeout": str(attempt.timeout),
        "checkout": checkout,
        "model": model,
    }
    preset = PRESETS.get(agent)
    family = preset.variables if preset else ()
    variables = None if settings.lane_env is None else (*settings.lane_env, *family)
    if settings.dispatch_command:
        reader, command = "command", _filled(settings.dispatch_command, filling)
    elif settings.runner == "direct":
        # An agent without a preset is `unusable`, and is not dispatched.
        extra = dict(settings.agent_args).get(agent, ())
        overriding = _model_in(extra)
        reader, command = agent, (agent, *_filled(preset.arguments if preset else (), filling))
        command += (*_model_option("" if overriding else model), *extra)
        model, variables = overriding or model, variables or family
    else:
        model = "" if agent == "codex" else model  # edda refuses to pass it on
        reader, command = "edda", _through_edda(agent, model, attempt, filling, is_first=is_first)
        variables = None if variables is None else (*variables, "EDDA_*")
    oversight = Oversight(
        reader=reader,
        model=model,
        stall_timeout=settings.stall_timeout if reader in PRESETS else 0,
        prices=settings.prices,
        variables=variables,
        setup=_filled(settings.setup_command, filling),
    )
    in_worktree = bool(settings.dispatch_command) or settings.runner == "direct"
    return Invocation(command, in_worktree, oversight)


def program_for(settings: Settings, agent: str) -> str:
    """The program that must be installed for this agent to run."""
    if settings.dispatch_command:
        return settings.dispatch_command[0]
    return agent if settings.runner == "direct" else "edda"


def name_of(settings: Settings, agent: str) -> str:
    """What alarms and pauses call it: for a command, its program's name."""
    if settings.dispatch_command:
        return one_line(re.split(r"[\\/]", settings.dispatch_command[0])[-1], 64)
    return agent


def unusable(settings: Settings, agent: str) -> str | None:
    """Why these settings cannot run this agent, whatever is installed."""
    if settings.dispatch_command or settings.runner != "direct" or agent in PRESETS:
        return None
    return (
        f"the agent '{agent}' has no preset: choose one of {', '.join(PRESETS)},"
        " or set dispatch-command"
    )


def _through_edda(
    agent: str, model: str, attempt: Attempt, filling: Mapping[str, str], *, is_first: bool
) -> tuple[str, ...]:
    # A session that is resumed reports the cost of its earlier turns again.
    session = attempt.lane if is_first else f"{attempt.lane}-{attempt.token}"
    if agent == "claude":
        session = str(uuid5(NAMESPACE_OID, attempt.token))
    return (
        *("edda", "dispatch", "--agent", agent, "--prompt-file", filling["brief"]),
        *("--session-id", session, "--cwd", attempt.worktree),
        *("--budget-usd", filling["budget"], "--timeout-sec", filling["timeout"]),
        *_model_option(model),
        "--json",
    )


def _filled(words: Iterable[str], filling: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(PLACEHOLDER.sub(lambda found: filling.get(found[1], found[0]), w) for w in words)


def _model_option(model: str) -> tuple[str, ...]:
    return ("--model", model) if model else ()


def _model_in(arguments: Iterable[str]) -> str:
    """The model that the operator's own arguments choose. Some programs refuse to be told twice."""
    words = (part for word in arguments for part in word.split("=", 1))
    return next((value for flag, value in pairwise(words) if flag in ("--model", "-m")), "")


# Which program the operator's `setup-command` needs, as far as can be told before a claim.


def setup_program(settings: Settings) -> str | None:
    """A relative path is the checkout's. One like `{cwd}/setup` exists only once a lane does."""
    if not settings.setup_command:
        return None
    program = re.sub(r"^\{checkout\}[\\/]", "./", settings.setup_command[0])
    return None if PLACEHOLDER.search(program) else program
