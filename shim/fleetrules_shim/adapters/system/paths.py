"""Paths as Git Bash writes them, and the user's folders."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

WINDOWS = sys.platform == "win32"


def native(text: str, environ: Mapping[str, str], *, windows: bool = WINDOWS) -> str:
    """Git Bash converts arguments for a native program, but not the paths inside files."""
    if not windows:
        return text
    if drive := re.match(r"(?:/cygdrive)?/([a-zA-Z])(?:/|$)", text):
        return f"{drive[1].upper()}:/{text[drive.end() :]}"
    if re.match(r"/tmp(/|$)", text) and (temp := environ.get("TEMP") or environ.get("TMP")):
        return temp + text.removeprefix("/tmp")
    return text


def home(environ: Mapping[str, str]) -> Path:
    """`$HOME` first, even on Windows: the script kept its state there."""
    named = environ.get("HOME") or environ.get("USERPROFILE")
    return Path(native(named, environ)) if named else Path.home()


def homes(environ: Mapping[str, str]) -> list[Path]:
    """What Git Bash may take for `$HOME`, in the order in which it tries them."""
    drive, rest = environ.get("HOMEDRIVE"), environ.get("HOMEPATH")
    named = (environ.get("HOME"), drive and rest and drive + rest, environ.get("USERPROFILE"))
    return [Path(native(name, environ)) for name in named if name]


def same(one: Path, other: Path) -> bool:
    """Whether both exist and are one, however they are spelled."""
    try:
        return one.samefile(other)
    except OSError:
        return False


def temporary(environ: Mapping[str, str]) -> Path:
    return Path(native(environ.get("TMPDIR") or "/tmp", environ))
