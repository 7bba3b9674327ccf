"""The repository's address on the web, without a request."""

import re
from collections.abc import Mapping
from pathlib import Path

from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.github import identity
from fleetrules_shim.adapters.system import files, paths
from fleetrules_shim.adapters.system.git import Git

_PUBLIC = "github.com"
_HOST_IN_URL = re.compile(r"(?:\w+://)?(?:[^/@]*@)?([^/:]+)")


def repository_address(local: LocalConfig) -> str:
    known, configured = identity.load(local.state), local.settings.repo
    name = known.name if known.answers_to(configured) else configured
    return f"https://{local.environ.get('GH_HOST') or _host(local)}/{name}"


def _host(local: LocalConfig) -> str:
    """Where gh reads the board: the only host that it is logged in to, else github.com.

    With several that are all other hosts it can read nothing, and origin's is the one meant.
    """
    text = files.read_text(_gh_folder(local.environ) / "hosts.yml").value_or("")
    hosts: list[str] = re.findall(r"""^["']?([\w.-]+(?::\d+)?)["']?:(?=\s|$)""", text, re.MULTILINE)
    if len(hosts) == 1:
        return hosts[0]
    if not hosts or _PUBLIC in hosts:
        return _PUBLIC
    git = Git(local.environ, local.settings.gh_timeout)
    found = _HOST_IN_URL.match(git.text(local.checkout, "remote", "get-url", "origin").value_or(""))
    return found[1] if found and found[1] in hosts else _PUBLIC


def _gh_folder(environ: Mapping[str, str]) -> Path:
    if folder := environ.get("GH_CONFIG_DIR"):
        return Path(paths.native(folder, environ))
    if folder := environ.get("XDG_CONFIG_HOME"):
        return Path(paths.native(folder, environ), "gh")
    if paths.WINDOWS and (folder := environ.get("APPDATA")):
        return Path(folder, "GitHub CLI")
    return paths.home(environ) / ".config/gh"
