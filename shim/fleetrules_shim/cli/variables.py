"""Which variables of this shell a scheduled wake needs, and which of those are secret."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from fleetrules.agents.environment import (
    CERTIFICATES,
    GH_TOKENS,
    LANE_TOKEN,
    PROXIES,
    TELEMETRY_REFUSALS,
    WINDOWS_OWN,
    lane_environment,
    matches,
)
from fleetrules.agents.invocation import OF_ANY_AGENT, variables_for
from fleetrules.agents.presets import PRESETS
from fleetrules.formats.text import is_secret, scrubber
from fleetrules.rules.precedence import Policy
from fleetrules_shim.system.files import WINDOWS

# Variables that say where things are, or who and where the user is.
# They may be printed, unless the value holds a secret.
_LOCATIONS = (
    *("PATH", "HOME", "TMPDIR", "XDG_*_HOME", "GH_CONFIG_DIR", "GH_HOST", "KUBECONFIG", "EDDA_*"),
    *PROXIES,
    *CERTIFICATES,
    *("SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_CONFIG_GLOBAL", "GNUPGHOME"),
    *("USER", "LOGNAME", "SHELL", "TZ", "LANG", "LANGUAGE", "LC_*", "EMAIL"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
    "DBUS_SESSION_BUS_ADDRESS",  # gh's keyring
    *(preset.folder.variable for preset in PRESETS.values()),
)
_SET_ANEW = ("PWD", "SHLVL", "_", "GH_REPO")  # by each shell, or by us for each lane
_AGENT_LOCATIONS = ("*_BASE_URL", "*_USE_*", "*_MODEL", "*_PROJECT", "*_LOCATION", "*_CREDENTIALS")


class WakeVariables(NamedTuple):
    """`public` goes into the scheduler's entry. `secret_names` belong in the keys file."""

    public: dict[str, str]
    secret_names: list[str]


def wake_variables(environ: Mapping[str, str], policy: Policy) -> WakeVariables:
    """Pick the variables of this shell that a scheduled wake needs, since a scheduler has none."""
    presets = [PRESETS[agent] for agent in policy.agents() if agent in PRESETS]
    agent_patterns = [pattern for preset in presets for pattern in preset.variables]
    if policy.settings.dispatch_command or not presets:
        agent_patterns += OF_ANY_AGENT
    # A variable listed in `lane-env` may be a secret without looking like one.
    always_secret = (*GH_TOKENS, LANE_TOKEN, *policy.settings.lane_env)
    found, scrub = WakeVariables({}, []), scrubber(environ)
    for name, value in sorted(environ.items()):
        for_an_agent = matches(name, agent_patterns)
        secret = is_secret(name, value) or scrub(value) != value
        if not value:
            continue
        for_any = matches(name, (*_LOCATIONS, *TELEMETRY_REFUSALS))
        if for_any or (for_an_agent and matches(name, _AGENT_LOCATIONS)):
            if secret:
                found.secret_names.append(name)
            else:
                found.public[name] = value
        elif (for_an_agent and secret) or matches(name, always_secret):
            found.secret_names.append(name)
    return found


def left_behind(environ: Mapping[str, str], policy: Policy, carried: Container[str]) -> list[str]:
    """The variables that an agent would get from this shell, but not from a scheduled wake."""
    settings, names = policy.settings, set[str]()
    for agent in () if settings.job_template else policy.agents():
        patterns = variables_for(settings, agent, settings.confinement)
        names |= lane_environment(environ, patterns).keys() & environ.keys()
    anew = (*_SET_ANEW, *(WINDOWS_OWN if WINDOWS else ()))
    return sorted(name for name in names if name not in carried and not matches(name, anew))
