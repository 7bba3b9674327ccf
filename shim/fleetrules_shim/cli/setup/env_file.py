"""Variables for a scheduled wake, in a file that only its owner can read: `NAME=value` lines."""

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.formats import log_lines
from fleetrules.formats.text import BOM, split_lines
from fleetrules.model.trouble import Unknown
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.system import files, log
from fleetrules_shim.adapters.system.files import WINDOWS
from fleetrules_shim.cli.refusal import required

_LINE = re.compile(r"(?:export +)?([A-Za-z_][A-Za-z0-9_]*)=([^\0]*)")


def keys_path() -> Path:
    return config.config_path().with_name("keys.env")


def is_exposed(path: Path) -> bool:
    return not WINDOWS and path.is_file() and bool(path.stat().st_mode & 0o077)


def read(path: Path) -> Result[dict[str, str], Unknown]:
    """Values are quoted as for a shell, and nothing is expanded. No failure repeats a value."""
    if is_exposed(path):
        return Failure(Unknown(str(path), "others may read or change it; chmod 600 it"))
    try:
        text = files.read_text(path, optional=True)
    except files.UnknownError as error:
        return Failure(error.unknown)
    variables = {}
    for number, line in enumerate(split_lines(text.removeprefix(BOM)), start=1):
        if line.strip()[:1] in ("", "#"):
            continue
        found = _LINE.fullmatch(line.strip())
        if not found or (value := _unquoted(found[2])) is None:
            return Failure(Unknown(f"{path}:{number}", "not NAME=value, with any spaces in quotes"))
        variables[found[1]] = value
    return Success(variables)


def _unquoted(text: str) -> str | None:
    with suppress(ValueError):
        if len(words := shlex.split(text)) < 2:
            return "".join(words)
    return None


def load(options: Namespace) -> None:
    """Into this process. A scheduler throws stderr away, so a failure also goes to the log."""
    for path in options.env_file:
        variables = read(path)
        if not is_successful(variables) and options.log:
            options.log.parent.mkdir(parents=True, exist_ok=True)
            failure = log_lines.failed(log_lines.unknown(variables.failure()))
            log.append(options.log, f"manager-tick: {failure}")
            log.append(options.log, "=== MANAGER TICK EXIT code=1 ===")
        os.environ.update(required(variables))


def text_of(variables: Mapping[str, str]) -> str:
    return "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    path.chmod(0o600)  # which the new file takes over
    files.write_atomically(path, text.encode())
