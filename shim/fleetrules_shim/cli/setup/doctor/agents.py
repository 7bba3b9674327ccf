"""Each agent that a lane may get: whether it runs, and whether it can be stopped at its budget."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from fleetrules.agents import invocation
from fleetrules.agents.environment import lane_environment
from fleetrules.agents.presets import PRESETS
from fleetrules.agents.reader import error_reason, said
from fleetrules.operator.doctor import Finding
from fleetrules.rules.precedence import Policy
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.system import files, programs

_STOPPABLE = [name for name, preset in PRESETS.items() if preset.stops_at_budget]
_LIMIT_IT = "set a spending limit at the provider"


def examine(local: LocalConfig, policy: Policy) -> Iterator[Finding]:
    settings = policy.settings
    if settings.dispatch_command:
        name = settings.dispatch_command[0]
        # It is not run: an operator's command may start work, whatever it is asked.
        if found := find(local, name):
            yield Finding("ok", "programs", str(found))
        message = f"{name} cannot be stopped at its budget: we only read the cost that it prints"
        yield Finding("warn", "budget", message, f"pass it {{budget}}, or {_LIMIT_IT}")
    elif settings.runner == "direct":
        for agent in policy.agents():
            yield from _preset(local, policy, agent)
    else:
        for program in ("edda", *(agent for agent in policy.agents() if agent in PRESETS)):
            yield from _version(local, program, "warn")  # edda may know another way to its agent
        message = f"through edda, {settings.agent} is stopped at its budget only if edda stops it"
        direct = settings.agent if settings.agent in _STOPPABLE else _STOPPABLE[0]
        yield Finding("warn", "budget", message, f"fleetrules install . --agent {direct}")


def find(local: LocalConfig, name: str) -> Path | None:
    """A program given by a relative path is the checkout's. A Job's programs are its image's."""
    if local.settings.job_template:
        return None
    name = files.native_path(name, local.environ)
    anchored = name if Path(name).name == name else str(local.checkout / name)
    return programs.find(anchored, local.environ)


def _preset(local: LocalConfig, policy: Policy, agent: str) -> Iterator[Finding]:
    usual = agent == policy.settings.agent
    if reason := invocation.unusable(policy.settings, agent):
        remedy = "fleetrules install . --agent NAME" if usual else "fleetrules rules"
        yield Finding("fail" if usual else "warn", "agent", reason, remedy)
        return
    # The snapshot tells of the usual one.
    if not (usual or local.settings.job_template or find(local, agent)):
        yield Finding("warn", "agent", f"{agent} is not on PATH", f"install {agent}")
    yield from _version(local, agent, "fail" if usual else "warn")
    if PRESETS[agent].stops_at_budget:
        yield Finding("ok", "budget", f"{agent} is stopped once a turn passes its budget")
    else:
        message = f"{agent} cannot be stopped at its budget: it reports only when its turn ends"
        yield Finding("warn", "budget", message, f"lower lane-timeout, or {_LIMIT_IT}")


def _version(local: LocalConfig, name: str, level: Literal["warn", "fail"]) -> Iterator[Finding]:
    if not (found := find(local, name)):
        return
    environ = lane_environment(local.environ, None)
    try:
        ran = programs.run([name, "--version"], environ, local.settings.gh_timeout)
    except programs.NotRun as error:
        ran = programs.Finished(1, b"", str(error))
    if not ran.code:
        printed = said(ran.out.decode(errors="replace") + ran.err)
        yield Finding("ok", "agent", f"{found}: {printed[0][:100] if printed else 'it runs'}")
    else:
        message = f"{found} --version fails: {error_reason(ran.complaint)}"
        yield Finding(level, "agent", message, f"install {name} again")
