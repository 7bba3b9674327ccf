"""Gives a lane its own tools in place of the checkout's, such as an active virtual environment.

Those run the operator's code, so tests would pass whatever the lane had broken.
"""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from fleetrules.agents.presets import PRESETS
from fleetrules_shim.system import files, programs

_VARIABLES = (
    *("PATH", "PYTHONPATH", "NODE_PATH"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"),
)
# These run the lane and not the project, so they are kept wherever they are installed.
_KEPT: tuple[str, ...] = (*PRESETS, "edda", "fleetrules", "git", "gh", "node")
_KEPT += ("uv", "poetry", "pdm", "hatch", "npm", "npx")  # and these make the lane's own tools
_SITE_PACKAGES = ("lib/python*/site-packages", "Lib/site-packages")


def for_lane(
    environ: Mapping[str, str], checkout: Path, folder: Path, make_folder: Callable[[], Path]
) -> dict[str, str]:
    """The variables, with each of the checkout's folders replaced by the lane's.

    `make_folder` gives a place for the programs that must lead elsewhere.
    """
    checkout, lanes = checkout.resolve(), folder.resolve().parent
    if files.home(environ).resolve().is_relative_to(checkout):
        return dict(environ)  # every tool of the user's would pass for the checkout's

    def moved(entry: str) -> str:
        path = Path(entry.strip('"'))
        if not (entry and path.anchor):
            return entry and str(folder / path)
        for spelling in (path, Path(os.path.realpath(path))):
            is_a_lanes = checkout in lanes.parents and spelling.is_relative_to(lanes)
            if spelling.is_relative_to(checkout) and not is_a_lanes:
                return str(folder / spelling.relative_to(checkout))
        if _runs_code_of(checkout, path):
            return str(folder / ".venv")
        return str(folder / ".venv" / path.name) if _runs_code_of(checkout, path.parent) else entry

    found = dict(environ)
    for name in filter(environ.get, _VARIABLES):
        found[name] = os.pathsep.join(map(moved, environ[name].split(os.pathsep)))
    kept = (programs.find(name, environ) for name in _KEPT if not programs.find(name, found))
    lost, linked = list(filter(None, kept)), dict(_links_into(checkout, found))
    if lost or linked:
        found["PATH"] = os.pathsep.join((str(first := make_folder()), found.get("PATH", "")))
        for program in lost:
            with suppress(OSError):  # Windows may allow no links
                (first / program.name).symlink_to(program)
        # Not a link: while the lane lacks its own, a search would go on to the operator's.
        for name, target in linked.items():
            script = f'#!/bin/sh\nexec {shlex.quote(moved(str(target)))} "$@"\n'
            (first / name).write_bytes(os.fsencode(script))
            (first / name).chmod(0o755)
    return found


def _links_into(checkout: Path, environ: Mapping[str, str]) -> Iterator[tuple[str, Path]]:
    """The programs on PATH that are links into the checkout, as `npm link` makes them."""
    for entry in dict.fromkeys(map(os.path.realpath, os.get_exec_path(environ))):
        with suppress(OSError), os.scandir(entry) as listed:
            for link in (each for each in listed if each.is_symlink() and each.name not in _KEPT):
                target = Path(os.path.realpath(link))
                is_outside = not Path(entry).is_relative_to(checkout)
                if is_outside and target.is_relative_to(checkout) and target.is_file():
                    yield link.name, target


def _runs_code_of(checkout: Path, environment: Path) -> bool:
    """Whether a Python environment, as Poetry keeps elsewhere, imports from the checkout."""
    if not any(os.path.exists(environment / sign) for sign in ("pyvenv.cfg", "conda-meta")):
        return False
    patterns = (
        f"{site}/{name}" for site in _SITE_PACKAGES for name in ("*.pth", "__editable__*.py")
    )
    texts = (files.text_or_empty(file) for each in patterns for file in environment.glob(each))
    paths = (path for text in texts for path in re.split(r"[\r\n'\"]", text.replace("\\\\", "\\")))
    return any(Path(path).is_relative_to(checkout) for path in paths)
