"""A sandboxed lane's folder: a private clone, which shares nothing with the checkout.

It is made as a worktree, and then given a git folder of its own, so one that an earlier attempt
left keeps all its files. From then on `Git` runs every command there inside a sandbox, and commits
reach it only by a push from the checkout.
"""

import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from fleetrules.agents.confinement.origin import for_a_password, github_host
from fleetrules_shim.adapters import worktrees
from fleetrules_shim.adapters.system import files, sandbox
from fleetrules_shim.adapters.system.git import TRACKING, Git
from fleetrules_shim.adapters.system.sandbox import Clone

# The checkout's settings that a commit or a checkout depends on. No login is among them.
_INHERITED = re.compile(
    r"(user|author|committer)\.(name|email)|filter\..*|pull\.(rebase|ff)"
    r"|core\.(autocrlf|eol|filemode|symlinks|ignorecase)"
)
_OUR_NAME = ("-c", "user.name=fleetrules", "-c", "user.email=fleetrules@localhost")
_STAGED = "refs/fleetrules/staged"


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
    _move_git_folder_in(folder)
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


def convert(git: Git, clone: Clone, folder: Path, branch: str, environ: Mapping[str, str]) -> None:
    """Turn a worktree into a private clone. Its branches also stay in the checkout."""
    checkout, new = Path(clone.checkout), sandbox.side_folder(folder) / "git"
    records = worktrees.records_of(folder, git.common_dir(checkout))
    if records is None or (records / "modules").exists():
        raise OSError(
            f"{folder} cannot move into the sandbox with its submodules;"
            " push their work, and remove it with `git worktree remove --force`"
        )
    sandbox.remove_tree(new)
    new.parent.parent.mkdir(mode=0o700, exist_ok=True)
    new.mkdir(parents=True)
    git.text(new, "init", "--quiet", "--bare", "--template=")
    _copy_history(git, checkout, folder, new, branch)
    for index in (records / "index", *records.glob("sharedindex.*")):
        shutil.copy2(index, new)
    _copy_settings(git, checkout, new, environ)

    files.write_json(sandbox.clone_record(folder), clone)  # after a kill, `prepare` goes on here
    _move_git_folder_in(folder)
    shutil.rmtree(records)


def _move_git_folder_in(folder: Path) -> None:
    if (new := sandbox.side_folder(folder) / "git").exists():
        (folder / ".git").unlink(missing_ok=True)
        new.rename(folder / ".git")


def _copy_history(git: Git, checkout: Path, folder: Path, new: Path, branch: str) -> None:
    """Send the lane's commits and what it has staged, and nothing of the operator's."""
    head, current = git.text(folder, "rev-parse", "HEAD"), worktrees.current_branch(git, folder)
    tree = git.try_text(folder, "write-tree") or f"{head}^{{tree}}"  # it fails amid a conflict
    staged = git.text(folder, *_OUR_NAME, "commit-tree", "--no-gpg-sign", "-p", head, "-m.", tree)
    first = branch.partition("-")[0]  # reworks add `-2` and so on
    patterns = (f"refs/heads/{name}" for name in (first, f"{first}-*", current) if name)
    own = git.lines(checkout, "for-each-ref", "--format=%(refname):%(refname)", *patterns)
    git.send(checkout, new, f"{staged}:{_STAGED}", *own, *_from_origin(git, checkout, branch))

    def inside(*words: str) -> None:
        git.text(new, "--git-dir=.", *words)

    inside("update-ref", "-d", _STAGED)
    if current:
        inside("symbolic-ref", "HEAD", f"refs/heads/{current}")
    else:
        inside("update-ref", "--no-deref", "HEAD", head)
    if default := git.origin(checkout).listing().default:
        inside("symbolic-ref", f"{TRACKING}HEAD", TRACKING + default)
        if default != current:  # as in any clone, for `git diff main`
            inside("update-ref", f"refs/heads/{default}", TRACKING + default)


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
    return for_a_password(git.text(checkout, "remote", "get-url", "origin"), github_host(environ))
