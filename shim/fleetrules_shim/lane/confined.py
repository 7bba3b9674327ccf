"""How one turn's programs are started: with which token, under the guard, and in the sandbox."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from fleetrules.agents.confinement import origin as origins
from fleetrules.agents.confinement import sandbox as library
from fleetrules.agents.confinement.sandbox import Mount, Sandbox
from fleetrules.agents.environment import LANE_TOKEN, with_git_settings
from fleetrules.agents.invocation import Followed, environment_for, followed
from fleetrules.agents.presets import PRESETS
from fleetrules.agents.reader import Preset
from fleetrules.formats.text import one_line
from fleetrules.model.attempt import LaneSpec
from fleetrules_shim.lane import guard
from fleetrules_shim.system import files, programs, sandbox
from fleetrules_shim.system.git import Git
from fleetrules_shim.system.sandbox import Places

_MAX_REFUSALS = 10


class Confined:
    """A turn's confinement, which may be none. Raises OSError if it cannot be had.

    `environ` is for the turn's programs, and `token` is the GitHub token that we put there.
    `places` are needed only for the sandbox. Close it once those programs have ended.
    """

    def __init__(
        self, spec: LaneSpec, environ: Mapping[str, str], git: Git, places: Places | None = None
    ) -> None:
        self._spec, self._outside, self._folder = spec, environ, Path(spec.worktree)
        self._side, self._cleanup = sandbox.side_folder(self._folder), ExitStack()
        self._box: Sandbox | None = None
        self._refusals: IO[bytes] | None = None
        level = spec.oversight.confinement
        if (level == "sandbox") != bool(places and sandbox.is_private_clone(self._folder)):
            raise OSError(f"{self._folder} does not fit the confinement `{level}`")
        self.token = token_for_sandbox(environ) if places else environ.get(LANE_TOKEN, "")
        self.environ = environment_for(spec.oversight, environ, lambda: git.settings(self._folder))
        origin = guard.read_origin(git, self._folder) if self.token or level != "none" else None
        # A private clone has its address for a token already, and its settings are the lane's.
        address = origin.resolved if origin else ""
        if self.token and not places:
            address = guard.address_for_a_token(git, self._folder, address, environ)
        with self._cleanup:  # which is undone at once if this fails
            if places:
                self._enter_sandbox(places)
            if level != "none":
                guard.check(git, self._folder, environ)
                self._install_guard(origin, address, git)
            self._cleanup = self._cleanup.pop_all()
        if self.token:
            settings = origins.token_settings(origin, address) if origin else ()
            self.environ = with_git_settings(origins.with_token(self.environ, self.token), settings)

    def command(
        self, words: Sequence[str], cwd: str, *, ends_with_us: bool = False
    ) -> programs.Command:
        command = programs.command_for(words, self.environ)
        if self._box is None:
            return command
        program = Path(command[0])
        inside = [str(program.parent.resolve() / program.name), *command[1:]]
        return sandbox.command(self._box, inside, cwd, self._outside, ends_with_us=ends_with_us)

    def journal_folder(self, agent: Followed, cwd: str) -> Path:
        """The folder that holds the agent's journals, as we see it."""
        if self._box:
            return self._side / "journal"
        usual = f"{agent.preset.folder.path(self.environ)}/{agent.journal.subfolder}"
        return Path(cwd, Path(self.environ.get(agent.journal.variable) or usual).expanduser())

    def refused(self) -> tuple[str, ...]:
        """What the guard has refused so far, each once."""
        if self._refusals is None:
            return ()
        self._refusals.seek(0)
        lines = self._refusals.read(1 << 16).decode(errors="replace").splitlines()
        return tuple(dict.fromkeys(one_line(line, 120) for line in lines))[:_MAX_REFUSALS]

    def close(self) -> None:
        with suppress(OSError):  # the next turn clears what is left
            self._cleanup.close()

    def _fresh_folder(self, name: str) -> Path:
        """A folder for this turn alone."""
        sandbox.remove_tree(folder := self._side / name)
        self._side.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(parents=True)
        self._cleanup.callback(sandbox.remove_tree, folder)
        return folder

    def _install_guard(self, origin: origins.Origin | None, address: str, git: Git) -> None:
        assert origin, "the guard's check has found one"
        # An agent's own sandbox lets its commands write to the temporary folder. We keep the file
        # open, so that nothing which the lane puts in its place is ever read.
        outside = self._box.temporary if self._box else files.temporary_folder(self._outside)
        handle, path = tempfile.mkstemp(prefix=".fleetrules-refused-", dir=outside)
        self._cleanup.callback(Path(path).unlink, missing_ok=True)
        self._refusals = self._cleanup.enter_context(os.fdopen(handle, "rb", buffering=0))
        folder = self._fresh_folder("guard")
        if origin.push_urls and not self.token:
            address = origin.push_urls[0]
        self.environ = guard.install(
            folder,
            self.environ,
            origin,
            repository=self._spec.oversight.repository,
            desk=guard.read_desk(git, self._folder, self._spec.branch, is_shared=not self._box),
            refusals=f"{library.TEMPORARY}/{Path(path).name}" if self._box else path,
            lfs_address=address if guard.lfs_follows_origin(git, self._folder) else "",
            git_folder=git.common_dir(self._folder).resolve().as_posix(),
        )
        if self._box:
            self._box = replace(self._box, own=(*self._box.own, Mount(str(folder), str(folder))))

    def _enter_sandbox(self, places: Places) -> None:
        spec, environ = self._spec, self._outside
        lanes_home, journal = sandbox.lanes_home(self._folder.parent), self._fresh_folder("journal")
        lanes_home.mkdir(mode=0o700, exist_ok=True)
        own = [Mount(places.brief, places.brief)] if places.brief else []
        if preset := PRESETS.get(places.agent):
            own += _agents_mounts(preset, environ, places.home, lanes_home)
        if agent := followed(spec):
            folder = agent.preset.folder.default.removeprefix("~/")
            target = Path(places.home, folder, agent.journal.subfolder)
            own.append(Mount(str(target), str(journal), "write"))
        needed = [words[0] for words in (spec.command, spec.oversight.setup) if words]
        self._box = replace(
            _sandbox_for(places, self._folder, [*needed, places.agent], environ),
            lanes_home=str(lanes_home),
            temporary=str(self._fresh_folder("tmp")),
            own=tuple(own),
        )
        moved = [preset.folder.variable for preset in PRESETS.values()]
        moved += [preset.journal.variable for preset in PRESETS.values() if preset.journal]
        path = sandbox.path_inside(environ)
        self.environ = library.environment(self.environ, places.home, path, moved)


def _sandbox_for(
    places: Places, folder: Path, needed: Sequence[str], environ: Mapping[str, str]
) -> Sandbox:
    # The lane's own programs are there already, and must not decide what else it may read.
    others = (name for name in needed if name and not Path(name).is_relative_to(folder))
    readable = sandbox.programs_paths([*others, "git", "gh", guard.PYTHON], environ, places.hidden)
    return Sandbox(
        folder=str(folder),
        home=places.home,
        hidden=sandbox.existing(places.hidden),
        programs=(*readable, *map(str, guard.PACKAGES)),
        read=places.read,
        write=places.write,
    )


def _agents_mounts(
    preset: Preset, environ: Mapping[str, str], home: str, lanes_home: Path
) -> Iterator[Mount]:
    """The operator's settings for the agent, read-only."""
    folder = preset.settings_folder or preset.folder
    for name in preset.settings:
        place = Path(folder.default.removeprefix("~/"), name)
        if (theirs := Path(re.sub("^~", lambda _: home, folder.path(environ)), name)).exists():
            yield Mount(str(home / place), str(theirs))
            continue
        # An earlier mount has left an empty file there, which the agent would take for broken.
        stand_in = lanes_home / place
        with suppress(OSError):
            if stand_in.resolve() == lanes_home.resolve() / place and not stand_in.stat().st_size:
                stand_in.unlink()


def token_for_sandbox(environ: Mapping[str, str]) -> str:
    """The lane's own token, else gh's: its keyring and its files are not inside."""
    if token := environ.get(LANE_TOKEN):
        return token
    ran = programs.run(["gh", "auth", "token"], environ, 30)
    if ran.code or not (token := ran.out.decode(errors="replace").strip()):
        reason = f"gh has no token to give a lane ({ran.complaint})"
        raise OSError(f"{reason}; set {LANE_TOKEN}")
    return token


def check_sandbox(places: Places, environ: Mapping[str, str], timeout: int) -> None:
    """Raise OSError, with the remedy, unless a sandbox can be had here. It leaves no trace."""
    with tempfile.TemporaryDirectory() as folder:
        box = _sandbox_for(places, Path(folder), (), environ)
        words = [guard.PYTHON, "-IS", "-c", "import json, subprocess"]
        command = sandbox.command(box, words, folder, environ, ends_with_us=True)
        ran = programs.run(command, {"PATH": sandbox.path_inside(environ)}, timeout)
    if ran.code:
        raise OSError(f"{ran.complaint}; {library.remedy(ran.complaint)}")
    token_for_sandbox(environ)
