"""The operator's settings for an agent: reading them, and showing them in the sandbox."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from fleetrules.agents.confinement import agent_settings
from fleetrules.agents.confinement.sandbox import Mount
from fleetrules.agents.reader import Json, Preset
from fleetrules_shim.system import files


def mounts(
    preset: Preset, environ: Mapping[str, str], home: str, lanes_home: Path
) -> Iterator[Mount]:
    """The operator's settings for the agent and the files that they name, all read-only."""
    folder = preset.settings_folder or preset.folder
    theirs, inside = settings_folder(preset, environ, home), Path(folder.default.removeprefix("~/"))
    for name in preset.settings:
        if (theirs / name).exists():
            yield Mount(str(home / inside / name), str(theirs / name))
            continue
        # An earlier mount has left an empty file there, which the agent would take for broken.
        stand_in = lanes_home / inside / name
        with suppress(OSError):
            is_there = stand_in.resolve() == lanes_home.resolve() / inside / name
            if is_there and not stand_in.stat().st_size:
                stand_in.unlink()

    places = {"~": home, "HOME": home, folder.variable: str(home / inside)}
    shown = [home / inside / name for name in preset.settings]
    for name in preset.settings:
        for word, must_run in agent_settings.named_files(read_settings(theirs / name), places):
            target = Path(os.path.normpath(home / inside / word))
            is_beside = target.is_relative_to(home / inside)
            source = theirs / target.relative_to(home / inside) if is_beside else target
            is_wanted = os.path.isfile(source) and (not must_run or os.access(source, os.X_OK))
            if is_wanted and source.name not in preset.login_files:
                if not any(map(target.is_relative_to, shown)):
                    yield Mount(str(target), str(source))
                yield Mount(real := os.path.realpath(source), real)  # it may be a link


def settings_folder(preset: Preset, environ: Mapping[str, str], home: str) -> Path:
    return Path(
        re.sub("^~", lambda _: home, (preset.settings_folder or preset.folder).path(environ))
    )


def read_settings(path: Path) -> Json:
    """An agent's settings; empty if they cannot be read, which the agent itself will report."""
    return agent_settings.parse(path.name, files.text_or_empty(path) if path.is_file() else "")
