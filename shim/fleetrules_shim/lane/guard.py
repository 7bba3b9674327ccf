"""Puts the guard into a lane's environment: its programs, and git's settings for them."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from distlib.scripts import ScriptMaker, enquote_executable

import fleetrules
from fleetrules.agents.confinement import origin as origins
from fleetrules.agents.confinement.guard import (
    GIT_FOLDER,
    GIT_OPTIONS_WITH_A_VALUE,
    Desk,
    expanded,
    git_rules,
)
from fleetrules.agents.confinement.origin import Remote
from fleetrules.agents.environment import git_config_text, git_parameters, with_git_settings
from fleetrules.formats.address import parse
from fleetrules_shim.system import files, programs
from fleetrules_shim.system.git import Git

PYTHON = os.path.realpath(files.PYTHON)
PACKAGES = (Path(fleetrules.__file__).resolve().parent, Path(__file__).resolve().parents[1])
_LAUNCHER = """\
import sys
sys.path += {parents}
from %(module)s import %(func)s
sys.exit(%(func)s({settings}, sys.argv[1:]))
"""
# A lane's `git` only passes on what the guard need not judge, and a shell does that at once.
_GIT = """\
#!/bin/sh
verb= skip=
for word do
  if [ -n "$skip" ]; then skip=; continue; fi
  case $word in {options}) skip=1 ;; -*) ;; *) verb=$word; break ;; esac
done
case "$verb $*" in {judged}) exec {judge} "$@" ;; esac
# The real one may be a stub, which looks for git on PATH again.
here=${{0%/*}} rest=:$PATH:
while [ "$rest" != "${{rest#*:"$here":}}" ]; do
  rest=${{rest%%:"$here":*}}:${{rest#*:"$here":}}
done
rest=${{rest#:}}
PATH=${{rest%:}} exec {git} "$@"
"""
# The shells read these files after the user's own, which may reset PATH or put another gh first.
# A plain `bash script` keeps its PATH, since a project's tests may have put a stub of gh there.
_SHELL_FILES = {"BASH_ENV": "! shopt -q login_shell || {}", "CLAUDE_ENV_FILE": "{}"}


def read_origin(git: Git, folder: Path) -> Remote | None:
    settings = git.settings(folder)

    def written(key: str) -> list[str]:
        return [value for _, name, value in settings if name == f"remote.origin.{key}"]

    resolved = git.try_text(folder, "remote", "get-url", "origin")
    if not (resolved and (urls := written("url"))):
        return None
    others = (*urls[1:], *git.lines(folder, "remote", "get-url", "--push", "--all", "origin"))
    is_tied = any(
        name.endswith(".pushinsteadof") and value == urls[0] for _, name, value in settings
    )
    tracks_all = any("refs/heads/*:" in refspec for refspec in written("fetch"))
    return Remote(urls[0], tuple(written("pushurl")), resolved, others, is_tied, tracks_all)


def read_desk(git: Git, folder: Path, branch: str, *, is_shared: bool) -> Desk:
    names = ((name.partition("alias."), value) for _, name, value in git.settings(folder))
    aliases = {name: value for (before, found, name), value in names if found and not before}
    if not is_shared:
        return Desk(branch, is_shared, aliases=aliases)
    branches = git.lines(folder, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
    worktrees = [path.name for path in git.common_dir(folder).glob("worktrees/*")]
    return Desk(branch, is_shared, branches, worktrees, aliases)


def address_for_a_token(git: Git, folder: Path, address: str, environ: Mapping[str, str]) -> str:
    """Origin's address over https. ssh is asked, without connecting, what an alias stands for."""
    found, real_host = parse(address), ""
    if found.is_ssh:
        own = environ.get("GIT_SSH_COMMAND") or git.try_text(folder, "config", "core.sshCommand")
        with suppress(OSError, ValueError):
            ssh = ["sh", "-c", f'{own} "$@"', "sh"] if own else ["ssh"]
            said = programs.run([*ssh, "-G", "--", found.host], environ, 10).out
            named = re.search(r"(?m)^hostname (\S+)", said.decode(errors="replace"))
            real_host = named[1] if named else ""
    return origins.https_address(address, origins.github_host(environ), real_host)


def lfs_follows_origin(git: Git, folder: Path) -> bool:
    """Whether Git LFS is set up, and takes its server from origin's address."""
    names = {name for _, name, _ in git.settings(folder)}
    has_own_server = {"remote.origin.lfsurl", "remote.origin.lfspushurl"} & names
    return "filter.lfs.clean" in names and not has_own_server


def check(git: Git, checkout: Path, environ: Mapping[str, str]) -> None:
    """Raise OSError if the guard would not hold for a worktree of this checkout."""
    _real("gh", environ)
    if (origin := read_origin(git, checkout)) is None:
        raise OSError("the checkout has no origin")
    starts = origins.spellings(origin, "", origins.github_host(environ))
    settings = [*origins.guard_settings(starts, "helper"), *origins.push_url_settings(origin)]
    if push_url := origins.own_push_url(origin):
        settings.append(("remote.origin.pushurl", push_url))
    flags = (word for pair in settings for word in ("-c", "=".join(pair)))
    for_push = git.lines(checkout, *flags, "remote", "get-url", "--push", "--all", "origin")
    if not all(address.startswith(origins.GUARDED) for address in for_push):
        raise OSError("an `insteadOf` for a whole push address takes it round the guard; remove it")


def install(
    folder: Path,
    environ: Mapping[str, str],
    origin: Remote,
    *,
    repository: str,
    desk: Desk,
    refusals: str,
    lfs_address: str = "",
    git_folder: str = "",
) -> dict[str, str]:
    """Write the guard into `folder`, and return the variables with which it holds.

    It notes what it refuses in the file `refusals`. `lfs_address` is origin's, for Git LFS.
    `git_folder` is the one that the repository's worktrees share.
    """
    folder.mkdir(parents=True, exist_ok=True)
    settings_path = folder / "guard.json"
    _write_launcher(folder, "gh", "gh", settings_path)
    helper = _write_launcher(folder, "git-remote-lane", "remote_helper", settings_path)
    starts = origins.spellings(origin, repository, origins.github_host(environ))
    for_push_urls = origins.push_url_settings(origin)
    git_settings = [*origins.guard_settings(starts, helper.as_posix()), *for_push_urls]
    if git_folder:
        for_pushes = git_config_text(origins.honest_push_settings(origin, desk.branch))
        (folder / "push").write_bytes(os.fsencode(for_pushes))
        git_settings += origins.in_this_repository(git_folder, (folder / "push").as_posix())
    if lfs_address:
        (folder / "lfs").write_text(origins.FOR_LFS, "ascii")
        git_settings += origins.lfs_settings(origin, lfs_address, (folder / "lfs").as_posix())
    settings = {
        "gh": _real("gh", environ),
        "real_git": _real("git", environ),
        "git_folder": git_folder,
        "desk": desk._replace(aliases=dict(desk.aliases)),
        "git": git_parameters(git_settings),
        "push_urls": git_parameters(for_push_urls),
        "origin": sorted({parse(start).repository for start in starts}),
        "refusals": refusals,
    }
    settings_path.write_text(json.dumps(settings), "ascii")
    _write_git(folder / GIT_FOLDER, desk, settings_path, _real("git", environ))

    ours = (folder, folder / GIT_FOLDER)
    variables = with_git_settings(environ, git_settings)
    variables["PATH"] = os.pathsep.join([*map(str, ours), *os.get_exec_path(environ)])
    # `pwd` gives the folder as Git Bash writes it in PATH.
    as_in_path = (f"$(cd {shlex.quote(each.as_posix())} && pwd)" for each in ours)
    ours_first = f'export PATH="{":".join(as_in_path)}:$PATH"'
    for name, line in _SHELL_FILES.items():
        theirs = f". {shlex.quote(environ[name])}\n" if environ.get(name) else ""
        (folder / name).write_bytes(os.fsencode(f"{theirs}{line.format(ours_first)}\n"))
        variables[name] = (folder / name).as_posix()
    return variables


def _write_git(folder: Path, desk: Desk, settings_path: Path, real: list[str]) -> None:
    folder.mkdir(exist_ok=True)
    judge = _write_launcher(folder, "git" if files.WINDOWS else "judge", "git", settings_path)
    if files.WINDOWS:  # where most programs start only an .exe, and a shell starts no faster
        return
    rules = git_rules(desk)
    signs = [(verb, sign) for verb, rule in rules.items() for sign in rule.signs]
    signs += [(alias, "") for alias in desk.aliases if expanded(alias, desk)[0] in rules]
    patterns = (shlex.quote(verb) + f" *{sign}*".replace(" ", "\\ ") for verb, sign in signs)
    script = _GIT.format(
        options="|".join(GIT_OPTIONS_WITH_A_VALUE),
        judged="|".join(patterns),
        judge=shlex.quote(str(judge)),
        git=shlex.join(real),
    )
    (folder / "git").write_bytes(os.fsencode(script))
    (folder / "git").chmod(0o755)


def _write_launcher(folder: Path, name: str, function: str, settings_path: Path) -> Path:
    """On Windows it is an .exe, since a batch file would spoil an argument with a line end."""
    parents = sorted({str(package.parent) for package in PACKAGES})
    values = {"parents": parents, "settings": str(settings_path)}
    maker = ScriptMaker(None, str(folder))
    maker.clobber, maker.set_mode, maker.variants = True, os.name == "posix", {""}
    maker.executable = enquote_executable(PYTHON)
    maker.script_template = _LAUNCHER.format(
        **{key: ascii(value).replace("%", "%%") for key, value in values.items()}
    )
    options = {"interpreter_args": ["-IS"]}
    return Path(maker.make(f"{name} = fleetrules_shim.lane.guard_programs:{function}", options)[0])


def _real(name: str, environ: Mapping[str, str]) -> list[str]:
    command = programs.command_for([name], environ)
    if isinstance(command, str):
        raise OSError(f"{name} is not an .exe, so the guard cannot pass arguments on to it")
    return command
