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


def temporary(environ: Mapping[str, str]) -> Path:
    return Path(native(environ.get("TMPDIR") or "/tmp", environ))
