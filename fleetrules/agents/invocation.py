"""What to run for an attempt, and how its supervisor is to watch it."""

import re
import shlex
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple
from uuid import NAMESPACE_OID, uuid5

from fleetrules.agents.environment import GitSettings, lane_environment
from fleetrules.agents.presets import PRESETS
from fleetrules.agents.reader import Journal, Preset
from fleetrules.formats.text import one_line
from fleetrules.model.attempt import Attempt, LaneSpec, Oversight
from fleetrules.rules.settings import PLACEHOLDER, Settings

# edda or a command may start any of the agents. A pattern with `=` sets a value for one of them.
OF_ANY_AGENT = tuple(
    dict.fromkeys(each for p in PRESETS.values() for each in p.variables if "=" not in each)
)


class Invocation(NamedTuple):
    """With `in_worktree`, the command runs there and gets the brief on stdin."""

    command: tuple[str, ...]
    in_worktree: bool
    oversight: Oversight


class Followed(NamedTuple):
    """The agent whose journal meters a turn. `session` is empty if the agent will name it."""

    preset: Preset
    journal: Journal
    session: str = ""


def invocation(
    settings: Settings, attempt: Attempt, *, brief: str, checkout: str, is_first: bool
) -> Invocation:
    """Build the command for an attempt, and the supervisor's instructions.

    `brief` and `checkout` are paths at the lane's site. `is_first` marks the issue's first lane.
    """
    agent = attempt.agent or settings.agent
    model = model_for(settings, agent, attempt.model)
    values = {
        "issue": str(attempt.issue),
        "lane": attempt.lane,
        "brief": brief,
        "cwd": attempt.worktree,
        "budget": f"{attempt.budget:f}",
        "timeout": str(attempt.timeout),
        "checkout": checkout,
        "model": model,
    }
    preset, tests = PRESETS.get(agent), _fill_in(settings.test_command, values)
    confinement = settings.confinement
    if attempt.site and confinement == "sandbox":
        confinement = "guard"  # a pod is its own sandbox
    if settings.dispatch_command:
        reader, command = "command", _fill_in(settings.dispatch_command, values)
    elif settings.runner == "direct":
        # An agent without a preset is `unusable`, and is not dispatched.
        extra = dict(settings.agent_args).get(agent, ())
        allowed = preset.allowing(shlex.join(tests)) if preset and preset.allowing and tests else ()
        reader, arguments = agent, _fill_in(_arguments(preset, extra, confinement), values)
        command = (agent, *allowed, *arguments)
        command += (*_model_option("" if _model_in(extra) else model), *extra)
    else:
        reader, command = "edda", _edda_command(agent, model, attempt, brief, is_first)
    oversight = Oversight(
        reader=reader,
        model=model,
        stall_timeout=settings.stall_timeout if reader in PRESETS else 0,
        prices=settings.prices,
        variables=variables_for(settings, agent, confinement),
        setup=_fill_in(settings.setup_command, values),
        confinement=confinement,
        tests=tests,
    )
    in_worktree = bool(settings.dispatch_command) or settings.runner == "direct"
    return Invocation(command, in_worktree, oversight)


def agent_of(spec: LaneSpec) -> Preset | None:
    """The agent that the lane runs, itself or through edda, if we know it."""
    reader, options = spec.oversight.reader, dict(pairwise(spec.command))
    return PRESETS.get(options.get("--agent", "") if reader == "edda" else reader)


def followed(spec: LaneSpec) -> Followed | None:
    """Whose journal the supervisor must follow, if anyone's."""
    preset = agent_of(spec)
    if not (preset and preset.journal):
        return None
    if spec.oversight.reader == "edda":
        return Followed(
            preset, preset.journal, dict(pairwise(spec.command)).get("--session-id", "")
        )
    return Followed(preset, preset.journal) if preset.needs_journal else None


def variables_for(settings: Settings, agent: str, confinement: str) -> tuple[str, ...]:
    """The patterns of the variables that a lane gets besides the usual ones."""
    preset = PRESETS.get(agent)
    if settings.dispatch_command:
        own = OF_ANY_AGENT
    elif settings.runner == "direct":
        own = preset.variables if preset else ()
    else:
        own = (*OF_ANY_AGENT, "EDDA_*")
    if preset and confinement == "sandbox":
        own += preset.sandbox_variables
    return (*settings.lane_env, *own)


def environment_for(
    oversight: Oversight, environ: Mapping[str, str], git_settings: GitSettings
) -> dict[str, str]:
    """The variables of a lane's set-up and agent, out of the supervisor's own."""
    variables = lane_environment(environ, oversight.variables)
    if oversight.repository:  # left to itself, gh prefers the remote `upstream`
        variables["GH_REPO"] = oversight.repository
    preset = PRESETS.get(oversight.reader)
    if preset and preset.overrides:
        variables |= preset.overrides(variables, git_settings)
    return variables


def program_for(settings: Settings, agent: str) -> str:
    """The program that must be installed for this agent to run."""
    if settings.dispatch_command:
        return settings.dispatch_command[0]
    return agent if settings.runner == "direct" else "edda"


def model_for(settings: Settings, agent: str, model: str) -> str:
    """The model that the agent really gets, when the settings choose this one."""
    if settings.dispatch_command:
        return model
    if settings.runner == "direct":
        return _model_in(dict(settings.agent_args).get(agent, ())) or model
    return "" if agent == "codex" else model  # edda refuses to pass it on


def display_name(settings: Settings, agent: str) -> str:
    """The agent's name in alarms and pauses. With `dispatch-command`, that is the program's."""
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


def setup_program(settings: Settings) -> str | None:
    """The program that `setup-command` needs, relative to the checkout if it is a path.

    None for a path like `{cwd}/setup`, which cannot be checked before the lane exists.
    """
    if not settings.setup_command:
        return None
    program = re.sub(r"^\{checkout\}[\\/]", "./", settings.setup_command[0])
    return None if PLACEHOLDER.search(program) else program


def _edda_command(
    agent: str, model: str, attempt: Attempt, brief: str, is_first: bool
) -> tuple[str, ...]:
    # A session that is resumed reports the cost of its earlier turns again.
    session = attempt.lane if is_first else f"{attempt.lane}-{attempt.token}"
    if agent == "claude":
        session = str(uuid5(NAMESPACE_OID, attempt.token))
    return (
        *("edda", "dispatch", "--agent", agent, "--prompt-file", brief),
        *("--session-id", session, "--cwd", attempt.worktree),
        *("--budget-usd", f"{attempt.budget:f}", "--timeout-sec", str(attempt.timeout)),
        *_model_option(model),
        "--json",
    )


def _arguments(preset: Preset | None, extra: Iterable[str], confinement: str) -> tuple[str, ...]:
    if preset is None:
        return ()
    permissions = preset.in_sandbox if confinement == "sandbox" else preset.permissions
    if any(word.partition("=")[0] in preset.permission_flags for word in extra):
        permissions = ()
    return (*preset.arguments, *permissions, *(() if confinement == "none" else preset.under_guard))


def _fill_in(words: Iterable[str], values: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), w) for w in words)


def _model_option(model: str) -> tuple[str, ...]:
    return ("--model", model) if model else ()


def _model_in(arguments: Iterable[str]) -> str:
    """The model named in `agent-args`, if any. Some programs refuse a second `--model`."""
    words = (part for word in arguments for part in word.split("=", 1))
    return next((value for flag, value in pairwise(words) if flag in ("--model", "-m")), "")
