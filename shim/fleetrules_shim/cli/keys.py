"""The variables that a scheduled wake needs, and the private file for the secret ones."""

import re
import shlex
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from fleetrules.agents.environment import (
    EVERY_PROVIDER,
    GH_TOKENS,
    LANE_TOKEN,
    TELEMETRY_REFUSALS,
    WINDOWS_OWN,
    lane_environment,
)
from fleetrules.agents.invocation import variables_for
from fleetrules.agents.presets import PRESETS
from fleetrules.formats.text import BOM, is_secret, scrubber, split_lines
from fleetrules.rules.precedence import Policy
from fleetrules_shim.adapters import config_file
from fleetrules_shim.system import files
from fleetrules_shim.system.files import WINDOWS, UnknownError

_LINE = re.compile(r"(?:export +)?([A-Za-z_][A-Za-z0-9_]*)=([^\0]*)")
_BEFORE_COMMENT = re.compile(r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^'"\\])*?(?=\s#)""")
# Variables that say where things are, or who and where the user is.
# They may be printed, unless the value holds a secret.
_LOCATIONS = (
    *("PATH", "HOME", "TMPDIR", "XDG_*_HOME", "GH_CONFIG_DIR", "GH_HOST", "KUBECONFIG", "EDDA_*"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY"),
    *("SSL_CERT_*", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CA*"),
    *("SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_CONFIG_GLOBAL", "GNUPGHOME"),
    *("USER", "LOGNAME", "SHELL", "TZ", "LANG", "LANGUAGE", "LC_*", "EMAIL"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
    "DBUS_SESSION_BUS_ADDRESS",  # gh's keyring
    *(preset.folder.variable for preset in PRESETS.values()),
)
_SET_ANEW = ("PWD", "SHLVL", "_", "GH_REPO")  # by each shell, or by us for each lane
_AGENT_LOCATIONS = ("*_BASE_URL", "*_USE_*", "*_MODEL", "*_PROJECT", "*_LOCATION", "*_CREDENTIALS")


def keys_path() -> Path:
    return config_file.config_path().with_name("keys.env")


def is_exposed(path: Path) -> bool:
    """Whether anyone but its owner may read or change the file."""
    return not WINDOWS and path.is_file() and bool(path.stat().st_mode & 0o077)


def read(path: Path) -> dict[str, str]:
    """The `NAME=value` lines of a file, which may be absent. No error quotes a value.

    Values are quoted as for a shell, a `#` after a space starts a comment, and nothing is expanded.
    """
    if is_exposed(path):
        raise UnknownError(path, "others may read or change it; chmod 600 it")
    text = files.read_text(path, optional=True)
    variables = {}
    for number, line in enumerate(split_lines(text.removeprefix(BOM)), start=1):
        if line.strip()[:1] in ("", "#"):
            continue
        found = _LINE.fullmatch(line.strip())
        if not found or (value := _unquoted(found[2])) is None:
            raise UnknownError(f"{path}:{number}", "not NAME=value, with any spaces in quotes")
        variables[found[1]] = value
    return variables


def _unquoted(text: str) -> str | None:
    value = _BEFORE_COMMENT.match(text)
    with suppress(ValueError):
        if len(words := shlex.split(value[0] if value else text)) < 2:
            return "".join(words)
    return None


def text_of(variables: Mapping[str, str]) -> str:
    return "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    path.chmod(0o600)  # the file that replaces it keeps this mode
    files.write_atomically(path, text.encode())


class WakeVariables(NamedTuple):
    """`public` goes into the scheduler's entry. `secret_names` belong in the keys file."""

    public: dict[str, str]
    secret_names: list[str]


def wake_variables(environ: Mapping[str, str], policy: Policy) -> WakeVariables:
    """Pick the variables of this shell that a scheduled wake needs, since a scheduler has none."""
    presets = [PRESETS[agent] for agent in policy.agents() if agent in PRESETS]
    agent_patterns = [pattern for preset in presets for pattern in preset.variables]
    if policy.settings.dispatch_command or not presets:
        agent_patterns += ("CLAUDE_*", "CODEX_*", *EVERY_PROVIDER)
    # A variable listed in `lane-env` may be a secret without looking like one.
    always_secret = (*GH_TOKENS, LANE_TOKEN, *(policy.settings.lane_env or ()))
    found, scrub = WakeVariables({}, []), scrubber(environ)
    for name, value in sorted(environ.items()):
        for_an_agent = _matches(name, agent_patterns)
        secret = is_secret(name, value) or scrub(value) != value
        if not value:
            continue
        for_any = _matches(name, (*_LOCATIONS, *TELEMETRY_REFUSALS))
        if for_any or (for_an_agent and _matches(name, _AGENT_LOCATIONS)):
            if secret:
                found.secret_names.append(name)
            else:
                found.public[name] = value
        elif (for_an_agent and secret) or _matches(name, always_secret):
            found.secret_names.append(name)
    return found


def left_behind(environ: Mapping[str, str], policy: Policy, carried: Container[str]) -> list[str]:
    """The variables that an agent would get from this shell, but not from a scheduled wake."""
    settings, names = policy.settings, set[str]()
    for agent in () if settings.job_template else policy.agents():
        patterns = variables_for(settings, agent, settings.confinement)
        names |= lane_environment(environ, patterns).keys() & environ.keys()
    anew = (*_SET_ANEW, *(WINDOWS_OWN if WINDOWS else ()))
    return sorted(name for name in names if name not in carried and not _matches(name, anew))


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)
