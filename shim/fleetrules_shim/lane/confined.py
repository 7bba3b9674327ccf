"""How one turn's programs are started: with which token, under the guard, and in the sandbox."""

import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from fleetrules.agents.confinement import clone
from fleetrules.agents.confinement import origin as origins
from fleetrules.agents.confinement import sandbox as library
from fleetrules.agents.confinement.sandbox import Mount, Sandbox
from fleetrules.agents.environment import LANE_TOKEN, with_git_settings
from fleetrules.agents.invocation import Followed, agent_of, environment_for, followed
from fleetrules.agents.presets import PRESETS
from fleetrules.formats.text import one_line
from fleetrules.model.attempt import LaneSpec
from fleetrules_shim.lane import agent_files, guard, own_tools
from fleetrules_shim.lane.folder import clones
from fleetrules_shim.system import files, installations, programs, sandbox
from fleetrules_shim.system.git import Git
from fleetrules_shim.system.sandbox import Places

_MAX_REFUSALS = 10
_SIGNING_SECONDS = 10
_ANYBODY = (("user.name", "Lane"), ("user.email", "lane@example.invalid"))


class Confined:
    """A turn's confinement, which may be none. Raises OSError if it cannot be had.

    `environ` is for the turn's programs, and `token` is the GitHub token that we put there.
    `operators_path` is PATH before the lane's own tools took the place of the checkout's.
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
        self.token = token_of_gh(environ) if places else environ.get(LANE_TOKEN, "")
        self.environ = environment_for(spec.oversight, environ, lambda: git.settings(self._folder))
        origin = guard.read_origin(git, self._folder) if self.token or level != "none" else None
        # A private clone has its address for a token already, and its settings are the lane's.
        address = origin.resolved if origin else ""
        if self.token and not places:
            address = guard.address_for_a_token(git, self._folder, address, environ)
        with self._cleanup:  # which is undone at once if this fails
            if places:
                self._enter_sandbox(places)
                self._cleanup.callback(clones.take_back, git, self._folder, environ)
                checkout = Path(sandbox.read_clone(self._folder).checkout)
                clones.lend(git, self._folder, signing(git, checkout, places, environ) or ())
            if level != "none":
                guard.check(git, self._folder, environ)
                self._install_guard(origin, address, git)
            self.operators_path = self.environ.get("PATH", "")
            if spec.checkout and (self._folder / ".git").exists():  # classic mode makes no folder
                self.environ = own_tools.for_lane(
                    self.environ, Path(spec.checkout), self._folder, self._folder_for_links
                )
            self._cleanup = self._cleanup.pop_all()
        if self.token:
            settings = origins.token_settings(origin, address) if origin else ()
            self.environ = with_git_settings(origins.with_token(self.environ, self.token), settings)
        elif (preset := agent_of(spec)) and preset.hides_keyring:
            with suppress(OSError):  # gh may then still find its login
                self.token = token_of_gh(environ)
                self.environ = origins.with_token(self.environ, self.token)

    def command(
        self, words: Sequence[str], cwd: str, path: str = "", *, ends_with_us: bool = False
    ) -> programs.Command:
        """`path` is where to look for the program, if not on the lane's PATH."""
        command = programs.command_for(words, self.environ | ({"PATH": path} if path else {}))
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

    def _folder_for_links(self) -> Path:
        return self._shown_inside(self._fresh_folder("links"))

    def _shown_inside(self, folder: Path) -> Path:
        if self._box:
            self._box = replace(self._box, own=(*self._box.own, Mount(str(folder), str(folder))))
        return folder

    def _install_guard(self, origin: origins.Remote | None, address: str, git: Git) -> None:
        assert origin, "the guard's check has found one"
        # An agent's own sandbox lets its commands write to the temporary folder. We keep the file
        # open, so that nothing which the lane puts in its place is ever read.
        outside = self._box.temporary if self._box else files.temporary_folder(self._outside)
        handle, path = tempfile.mkstemp(prefix=".fleetrules-refused-", dir=outside)
        self._cleanup.callback(Path(path).unlink, missing_ok=True)
        self._refusals = self._cleanup.enter_context(os.fdopen(handle, "rb", buffering=0))
        folder = self._shown_inside(self._fresh_folder("guard"))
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

    def _enter_sandbox(self, places: Places) -> None:
        spec, environ = self._spec, self._outside
        lanes_home, journal = sandbox.lanes_home(self._folder.parent), self._fresh_folder("journal")
        lanes_home.mkdir(mode=0o700, exist_ok=True)
        own = [Mount(places.brief, places.brief)] if places.brief else []
        if preset := PRESETS.get(places.agent):
            own += agent_files.mounts(preset, environ, places.home, lanes_home)
        if agent := followed(spec):
            folder = agent.preset.folder.default.removeprefix("~/")
            target = Path(places.home, folder, agent.journal.subfolder)
            own.append(Mount(str(target), str(journal), "write"))
        needed = [words[0] for words in (spec.command, spec.oversight.setup) if words]
        needed += (name for name in spec.oversight.tests[:1] if Path(name).name == name)
        # A hook's program needs its libraries, as any other does.
        needed += (
            m.source for m in own if os.path.isfile(m.source) and os.access(m.source, os.X_OK)
        )
        self._box = replace(
            _sandbox_for(places, self._folder, [*needed, places.agent], environ),
            lanes_home=str(lanes_home),
            temporary=str(self._fresh_folder("tmp")),
            own=tuple(own),
        )
        moved = [preset.folder.variable for preset in PRESETS.values()]
        moved += [preset.journal.variable for preset in PRESETS.values() if preset.journal]
        path = installations.path_inside(environ)
        self.environ = library.environment(self.environ, places.home, path, moved)


def _sandbox_for(
    places: Places, folder: Path, needed: Sequence[str], environ: Mapping[str, str]
) -> Sandbox:
    # The lane's own programs are there already, and must not decide what else it may read.
    others = (name for name in needed if name and not Path(name).is_relative_to(folder))
    linked = installations.linked_programs(environ, set(places.hidden) - {places.home})
    names = [*others, "git", "gh", guard.PYTHON, *linked]
    readable = installations.programs_paths(names, environ, places.hidden)
    return Sandbox(
        folder=str(folder),
        home=places.home,
        hidden=installations.existing(places.hidden),
        programs=(*readable, *map(str, guard.PACKAGES)),
        read=places.read,
        write=places.write,
    )


def token_of_gh(environ: Mapping[str, str]) -> str:
    """The lane's own token, else gh's, for a sandbox from which its keyring cannot be reached."""
    if token := environ.get(LANE_TOKEN):
        return token
    ran = programs.run(["gh", "auth", "token"], environ, 30)
    if ran.code or not (token := ran.out.decode(errors="replace").strip()):
        reason = f"gh has no token to give a lane ({ran.complaint})"
        raise OSError(f"{reason}; set {LANE_TOKEN}")
    return token


def check_sandbox(places: Places, environ: Mapping[str, str], timeout: int) -> None:
    """Raise OSError, with the remedy, unless a sandbox can be had here. It leaves no trace."""
    ran = _try_inside(
        places, [guard.PYTHON, "-IS", "-c", "import json, subprocess"], environ, timeout
    )
    if ran.code:
        raise OSError(f"{ran.complaint}; {library.remedy(ran.complaint)}")
    token_of_gh(environ)


def signing(
    git: Git, checkout: Path, places: Places, environ: Mapping[str, str]
) -> list[origins.Setting] | None:
    """The operator's settings for signing commits, or None if they do not work in the sandbox.

    Only a try can tell: the key may have a passphrase, or be held by an agent outside.
    """
    settings = clone.matching(clone.SIGNING, git.settings(checkout))
    if not clone.signs(settings):
        return []
    who = clone.matching(r"user\.(name|email)", git.settings(checkout))
    given = (*_ANYBODY, *who, *settings)
    flags = shlex.join(word for pair in given for word in ("-c", "=".join(pair)))
    commit = ["sh", "-c", f"git init -q && git {flags} commit -q --allow-empty -m Signed"]
    with suppress(OSError):
        return None if _try_inside(places, commit, environ, _SIGNING_SECONDS).code else settings
    return None


def _try_inside(
    places: Places, words: list[str], environ: Mapping[str, str], timeout: int
) -> programs.Finished:
    with tempfile.TemporaryDirectory() as folder:
        box = _sandbox_for(places, Path(folder), (), environ)
        command = sandbox.command(box, words, folder, environ, ends_with_us=True)
        variables = library.environment({}, places.home, installations.path_inside(environ))
        return programs.run(command, variables, timeout)
