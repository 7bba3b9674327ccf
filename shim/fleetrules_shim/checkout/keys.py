"""`keys.env`: the private file of the variables that are secret."""

import re
import shlex
from collections.abc import Mapping, MutableMapping, Sequence
from contextlib import suppress
from pathlib import Path

from fleetrules.formats.text import BOM, split_lines
from fleetrules_shim.checkout import config_file
from fleetrules_shim.system import files
from fleetrules_shim.system.files import WINDOWS, UnknownError

_LINE = re.compile(r"(?:export +)?([A-Za-z_][A-Za-z0-9_]*)=([^\0]*)")
_SIGN_OF_A_VARIABLE = re.compile(r"(?m)^[^#\n]*?[=_]")  # also of one that is mistyped
_BEFORE_COMMENT = re.compile(r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^'"\\])*?(?=\s#)""")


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
    files.make_private(path.parent)
    path.touch()
    path.chmod(0o600)  # the file that replaces it keeps this mode
    files.write_atomically(path, text.encode())


def load(environ: MutableMapping[str, str], paths: Sequence[Path] = ()) -> None:
    """Add the variables of these files, or else those of `keys.env`.

    Unless it is named, `keys.env` replaces neither PATH nor a setting: the fleet's test suite
    relies on those to keep a wake away from the real board and state.
    """
    if not paths and not _SIGN_OF_A_VARIABLE.search(files.read_text(keys_path(), optional=True)):
        return  # it has nothing to load or to protect, so it is no reason to fail a wake
    fixed = () if paths else [n for n in environ if n == "PATH" or n.startswith("EDDA_")]
    for path in paths or [keys_path()]:
        environ.update({name: value for name, value in read(path).items() if name not in fixed})
