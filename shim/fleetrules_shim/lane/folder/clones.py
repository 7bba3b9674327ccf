"""A sandboxed lane's folder: a private clone, which shares nothing with the checkout.

It is made as a worktree, and then given a git folder of its own, so one that an earlier attempt
left keeps all its files. From then on `Git` runs every command there inside a sandbox, and commits
reach it only by a push from the checkout.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from fleetrules.agents.confinement.origin import github_host
from fleetrules_shim.lane import guard
from fleetrules_shim.lane.folder import worktrees
from fleetrules_shim.system import files, sandbox
from fleetrules_shim.system.git import TRACKING, Git
from fleetrules_shim.system.sandbox import Clone

# The checkout's settings that a commit or a checkout depends on. No login is among them.
_INHERITED = re.compile(
    r"(user|author|committer)\.(name|email)|filter\..*|pull\.(rebase|ff)"
    r"|push\.(default|autosetupremote)|branch\.fleet/.*\.(remote|merge)"
    r"|core\.(autocrlf|eol|filemode|symlinks|ignorecase)"
)
# The records of a worktree that mean nothing in a clone.
_NOT_CARRIED = ("gitdir", "commondir", "locked", "*.lock", "config.worktree", "FETCH_HEAD", "logs")


def prepare(
    git: Git, clone: Clone, folder: Path, branch: str, environ: Mapping[str, str]
) -> tuple[str, ...]:
    """Get a lane's private clone ready, as `worktrees.prepare` does a worktree."""
    checkout = Path(clone.checkout)
    if not sandbox.is_private_clone(folder):
        # A hook would run outside, on what an earlier lane may have pushed.
        warnings = worktrees.prepare(git.without_hooks(), checkout, folder, branch)
        convert(git, clone, folder, branch, environ)
        return warnings
    files.write_json(sandbox.clone_record(folder), clone)
    _move_git_folder_in(folder, git.common_dir(checkout))
    git.text(
        folder, "config", "--replace-all", "remote.origin.url", _address(git, checkout, environ)
    )
    refspecs = list(_from_origin(git, checkout, branch))
    git.send(checkout, folder, *refspecs)
    if git.origin(checkout).tip(branch) is None:
        git.try_text(folder, "update-ref", "-d", TRACKING + branch)
    return worktrees.prepare(git, checkout, folder, branch)


def forget_if_removed(folder: Path) -> None:
    """Once somebody has removed a private clone, a worktree may be made in its place."""
    if sandbox.is_private_clone(folder) and worktrees.is_free(folder):
        sandbox.remove_tree(sandbox.side_folder(folder))


def remove(folder: Path) -> None:
    sandbox.remove_tree(folder)
    sandbox.remove_tree(sandbox.side_folder(folder))


def why_unconvertible(folder: Path, common: Path) -> str:
    """Why the worktree there, if there is one, cannot become a private clone."""
    records = None if sandbox.is_private_clone(folder) else worktrees.records_of(folder, common)
    if records and (records / "modules").exists():
        return (
            "it cannot move into the sandbox with its submodules;"
            " push their work, and remove it with `git worktree remove --force`"
        )
    return ""


def convert(git: Git, clone: Clone, folder: Path, branch: str, environ: Mapping[str, str]) -> None:
    """Turn a worktree into a private clone. Its branches and stashes also stay in the checkout."""
    checkout, new = Path(clone.checkout), sandbox.side_folder(folder) / "git"
    records = worktrees.records_of(folder, common := git.common_dir(checkout))
    if (why := why_unconvertible(folder, common)) or records is None:
        raise OSError(f"{folder}: {why or 'it is not a worktree of this checkout'}")
    sandbox.remove_tree(new)
    new.parent.parent.mkdir(mode=0o700, exist_ok=True)
    new.mkdir(parents=True)
    git.text(new, "init", "--quiet", "--bare", "--template=")
    _copy_branches(git, checkout, folder, new, branch)
    _copy_work_in_progress(git, folder, records, new, branch)
    _copy_lfs_objects(git, folder, common, new)
    _copy_settings(git, checkout, new, environ)
    _start_lanes_home(git, checkout, folder, environ)

    files.write_json(sandbox.clone_record(folder), clone)  # after a kill, `prepare` goes on here
    _move_git_folder_in(folder, common)


def _move_git_folder_in(folder: Path, common: Path) -> None:
    if (new := sandbox.side_folder(folder) / "git").exists():
        if records := worktrees.records_of(folder, common):
            shutil.rmtree(records)
        (folder / ".git").unlink(missing_ok=True)
        new.rename(folder / ".git")


def _copy_branches(git: Git, checkout: Path, folder: Path, new: Path, branch: str) -> None:
    """Send the lane's branches and origin's default, and none of the operator's."""
    current = worktrees.current_branch(git, folder)
    first = branch.partition("-")[0]  # reworks add `-2` and so on
    patterns = (f"refs/heads/{name}" for name in (first, f"{first}-*", current) if name)
    own = git.lines(checkout, "for-each-ref", "--format=%(refname):%(refname)", *patterns)
    git.send(checkout, new, *_from_origin(git, checkout, branch), *own)
    if default := git.origin(checkout).listing().default:
        git.text(new, "--git-dir=.", "symbolic-ref", f"{TRACKING}HEAD", TRACKING + default)
        if default != current:  # as in any clone, for `git diff main`
            git.text(new, "--git-dir=.", "update-ref", f"refs/heads/{default}", TRACKING + default)


def _copy_work_in_progress(git: Git, folder: Path, records: Path, new: Path, branch: str) -> None:
    """Copy HEAD, the index, a merge or rebase under way, the lane's stashes, and their objects."""
    made_here = rf"(\w+) ((?:WIP on|On) {re.escape(branch.partition('-')[0])}[-:].*)"
    listed = git.lines(folder, "stash", "list", "--format=%H %gs")
    stashes = [found for line in reversed(listed) if (found := re.fullmatch(made_here, line))]

    names = {"HEAD", *(stash[1] for stash in stashes)}

    def copy(source: str, target: str) -> None:
        if "index" not in Path(source).name:
            names.update(re.findall(r"\b[0-9a-f]{7,64}\b", files.text_or_empty(Path(source))))
        shutil.copy2(source, target)

    sent = git.lines(new, "--git-dir=.", "for-each-ref", "--format=^%(objectname)")
    ignore = shutil.ignore_patterns(*_NOT_CARRIED)
    shutil.copytree(records, new, ignore=ignore, copy_function=copy, dirs_exist_ok=True)
    find = ("--single-worktree", "--ignore-missing", "--objects", "--no-object-names")
    wanted = "".join(f"{name}\n" for name in (*names, *sent))
    objects = git.text(folder, "rev-list", *find, "--indexed-objects", "--stdin", stdin=wanted)
    if objects:
        git.text(folder, "pack-objects", "-q", str(new / "objects/pack/pack"), stdin=f"{objects}\n")
    for commit, message in (stash.groups() for stash in stashes):
        keep = ("--create-reflog", "-m", message, "refs/stash", commit)
        git.text(new, "--git-dir=.", "update-ref", *keep)


def _copy_lfs_objects(git: Git, folder: Path, common: Path, new: Path) -> None:
    """Copy the content of the Git LFS files that origin may lack."""
    if not (common / "lfs/objects").is_dir():
        return
    pointers = ("-G^oid sha256:", "--no-ext-diff", "--no-textconv", "--text")
    added = git.text(folder, "log", "-p", *pointers, "HEAD", "--not", "--remotes")
    added += git.text(folder, "diff", "--cached", *pointers)
    for name in set(re.findall(r"oid sha256:([0-9a-f]{64})", added)):
        if (common / (place := Path("lfs/objects", name[:2], name[2:4], name))).is_file():
            (new / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(common / place, new / place)


def _start_lanes_home(git: Git, checkout: Path, folder: Path, environ: Mapping[str, str]) -> None:
    """Give git there an identity, for a test suite's repositories, and https for submodules."""
    home, draft = sandbox.lanes_home(folder.parent), sandbox.side_folder(folder) / "gitconfig"
    if os.path.lexists(home / ".gitconfig"):
        return
    host = github_host(environ)
    settings = [(f"url.https://{host}/.insteadOf", f"git@{host}:")]
    settings += [(f"url.https://{host}/.insteadOf", f"ssh://git@{host}/")]
    settings += [(n, v) for _, n, v in git.settings(checkout) if n in ("user.name", "user.email")]
    draft.unlink(missing_ok=True)
    for name, value in settings:
        git.text(checkout, "config", "--file", str(draft), "--add", name, value)
    home.mkdir(mode=0o700, exist_ok=True)
    draft.replace(home / ".gitconfig")


def _from_origin(git: Git, checkout: Path, branch: str) -> Iterator[str]:
    """Refspecs for origin's default branch and the lane's, which are fetched on the way."""
    origin = git.origin(checkout)
    for name in dict.fromkeys(filter(None, (origin.listing().default, branch))):
        if tip := origin.tip(name):
            yield f"+{tip}:{TRACKING}{name}"


def _copy_settings(git: Git, checkout: Path, new: Path, environ: Mapping[str, str]) -> None:
    """Give the clone its origin, and the checkout's identity, hooks and ignored files."""
    theirs = {name: value for _, name, value in git.settings(checkout)}
    settings = {name: value for name, value in theirs.items() if _INHERITED.fullmatch(name)}
    settings["remote.origin.url"] = _address(git, checkout, environ)
    settings |= {"remote.origin.fetch": f"+refs/heads/*:{TRACKING}*", "core.bare": "false"}

    def own_path(name: str) -> Path:
        return checkout / git.text(checkout, "rev-parse", "--git-path", name)

    hooks = theirs.get("core.hookspath", "")
    if hooks and not hooks.startswith(("/", "~")):  # each worktree has its own, as with husky
        settings["core.hooksPath"] = hooks
    elif own_path("hooks").is_dir():
        shutil.copytree(own_path("hooks"), new / "hooks", ignore_dangling_symlinks=True)
    for name, value in settings.items():
        git.text(new, "config", "--file", "config", name, value)

    config_home = Path(environ.get("XDG_CONFIG_HOME") or files.home(environ) / ".config")
    users = git.try_text(checkout, "config", "--path", "core.excludesFile")
    ignored = map(
        files.text_or_empty, (Path(users or config_home / "git/ignore"), own_path("info/exclude"))
    )
    (new / "info").mkdir(exist_ok=True)
    (new / "info/exclude").write_text("\n".join(ignored) + "\n", "utf-8")


def _address(git: Git, checkout: Path, environ: Mapping[str, str]) -> str:
    written = git.text(checkout, "remote", "get-url", "origin")
    return guard.address_for_a_token(git, checkout, written, environ)
