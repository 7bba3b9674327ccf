"""The repository and the machine's name, where no setting gives them."""

import json
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from fleetrules.board import identity
from fleetrules_shim.checkout.config_file import ConfigFile
from fleetrules_shim.checkout.entry import read_record, write_record
from fleetrules_shim.system import files
from fleetrules_shim.system.git import Git

_NAME_FILE = "machine.json"  # in the state folder, which outlasts a pod's host name


def origins_repository(checkout: Path, environ: Mapping[str, str]) -> str:
    """`owner/name` in origin's address, or nothing if that is not GitHub's."""
    # First as it is written: a rule of git's may send fetches to a mirror.
    for ask in (("config", "remote.origin.url"), ("remote", "get-url", "origin")):
        address = Git(environ).try_text(checkout, *ask) or ""
        if name := identity.repository_of(address, gh_hosts(environ)):
            return name
    return ""


def gh_hosts(environ: Mapping[str, str]) -> list[str]:
    """The host that gh is told to use, else those that it is logged in to."""
    if host := environ.get("GH_HOST"):
        return [host]
    if folder := environ.get("GH_CONFIG_DIR"):
        settings = Path(files.native_path(folder, environ))
    elif folder := environ.get("XDG_CONFIG_HOME"):
        settings = Path(files.native_path(folder, environ), "gh")
    elif files.WINDOWS and (folder := environ.get("APPDATA")):
        settings = Path(folder, "GitHub CLI")
    else:
        settings = files.home(environ) / ".config/gh"
    text = files.text_or_empty(settings / "hosts.yml")
    return re.findall(r"""^["']?([\w.-]+(?::\d+)?)["']?:(?=\s|$)""", text, re.MULTILINE)


def machine_name(state: Path, repository: str, file: ConfigFile) -> str:
    """The name that this state has claimed under, else the host's."""
    if kept := read_record(state / _NAME_FILE, name=str):
        return str(kept["name"])
    return next(_names_in(state), "") or new_machine_name(repository, file)


def new_machine_name(repository: str, file: ConfigFile) -> str:
    """The host's name, with a number if another clone of the repository here has it."""
    tables = ({a.name: a.value.lower() for a in table} for table in file.tables())
    taken = {table.get("machine") for table in tables if table.get("repo") == repository.lower()}
    return identity.name_of_host(socket.gethostname(), taken)


def keep_machine_name(state: Path, name: str) -> None:
    if not (state / _NAME_FILE).exists():
        write_record(state / _NAME_FILE, {"name": name})


def _names_in(state: Path) -> Iterator[str]:
    """The machine of each stored attempt, the latest first, and then that of the script's rows."""
    stored = (*state.glob("attempts/gh*.json"), *state.glob("history/gh*.json"))
    for path in sorted(stored, key=lambda path: path.name.partition("-")[2], reverse=True):
        with suppress(OSError, ValueError, LookupError, TypeError):  # the wake names a damaged one
            whose = str(json.loads(files.read_text(path))["identity"])
            yield whose.partition("/")[0] or identity.SCRIPTS_MACHINE
    if files.text_or_empty(state / "dispatched.tsv").strip():
        yield identity.SCRIPTS_MACHINE
