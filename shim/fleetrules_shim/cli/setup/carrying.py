"""Which of this shell's variables a scheduled wake needs. A scheduler has none of them."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from fleetrules.agents.environment import EVERY_PROVIDER
from fleetrules.agents.presets import PRESETS
from fleetrules.formats.text import is_secret, scrubber
from fleetrules.rules.precedence import Policy

# Where an agent keeps its login, if not under the home folder.
AGENT_FOLDERS = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME", "pi": "PI_CODING_AGENT_DIR"}
# These say where things are, so they may be printed, unless one proves to hold a secret.
_PLACES = (
    *("PATH", "HOME", "TMPDIR", "XDG_*_HOME", "GH_CONFIG_DIR", "GH_HOST", "KUBECONFIG", "EDDA_*"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY"),
    *("SSL_CERT_*", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CA*"),
    *("SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_CONFIG_GLOBAL", "GNUPGHOME"),
    "DBUS_SESSION_BUS_ADDRESS",  # gh's keyring
    *AGENT_FOLDERS.values(),
)
_AGENT_PLACES = ("*_BASE_URL", "*_USE_*", "*_MODEL", "*_PROJECT", "*_LOCATION", "*_CREDENTIALS")
_GH_KEYS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


class Needs(NamedTuple):
    """`carried` goes into the scheduler's entry. `withheld` names what belongs in the keys file."""

    carried: dict[str, str]
    withheld: list[str]


def needs(environ: Mapping[str, str], policy: Policy) -> Needs:
    presets = [PRESETS[agent] for agent in policy.agents() if agent in PRESETS]
    families = [pattern for preset in presets for pattern in preset.variables]
    if policy.settings.dispatch_command or not presets:
        families += ("CLAUDE_*", "CODEX_*", *EVERY_PROVIDER)
    found, scrub = Needs({}, []), scrubber(environ)
    for name, value in sorted(environ.items()):
        agents = _among(name, families)
        secret = is_secret(name, value) or scrub(value) != value
        if not value:
            continue
        if _among(name, _PLACES) or (agents and _among(name, _AGENT_PLACES)):
            if secret:
                found.withheld.append(name)
            else:
                found.carried[name] = value
        # What `lane-env` lists may be a secret that nothing about it gives away.
        elif (agents and secret) or _among(name, (*_GH_KEYS, *(policy.settings.lane_env or ()))):
            found.withheld.append(name)
    return found


def _among(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)
