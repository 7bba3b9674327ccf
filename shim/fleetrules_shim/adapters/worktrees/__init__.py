"""A lane's git worktree: making it without losing anything, and seeing what is in it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.model.lanes import Worktree
from fleetrules_shim.adapters.system.git import Git
from fleetrules_shim.adapters.worktrees.folders import foreign_folders

__all__ = ["fingerprint", "foreign_folders", "inspect", "prepare"]

_SHOWN = 11  # one more than a comment names, so that it can say "and more"
_CHECKOUT_TIMEOUTS = 10


def prepare(git: Git, checkout: Path, folder: Path, branch: str) -> Result[tuple[str, ...], str]:
    """Reuse the worktree, else the local branch, else origin's, else origin's default.

    A success holds warnings for the log.
    """
    registered = git.fetch_once(checkout).bind(lambda _: _registered(git, checkout))
    if not is_successful(registered):
        return Failure(registered.failure())
    entry = registered.unwrap().get(_canonical(folder))
    if entry is not None and (folder / ".git").exists():
        return (
            _finish_checkout(git, checkout, folder).map(lambda _: ())
            if "locked initializing" in entry
            else Success(())
        )

    if _has_ref(git, checkout, f"refs/heads/{branch}"):
        source: Result[list[str], str] = Success([str(folder), branch])
    else:
        start = _start_point(git, checkout, branch)
        source = start.map(lambda ref: ["--no-track", "-b", branch, str(folder), ref])
    # Only where git still lists a folder that somebody removed; --force overrides just that.
    add = ["worktree", "add", "--quiet", *["--force"] * (entry is not None)]
    added = source.bind(lambda rest: git.text(checkout, *add, *rest, timeouts=_CHECKOUT_TIMEOUTS))
    return added.map(lambda _: ())


def inspect(git: Git, folder: Path) -> Worktree | None:
    # Without its own .git, git would describe whatever repository the folder lies in.
    head = (
        git.text(folder, "rev-parse", "HEAD").value_or(None) if (folder / ".git").exists() else None
    )
    if head is None:
        return None
    unpushed = git.text(folder, "log", f"-{_SHOWN}", "--format=%h %s", "HEAD", "--not", "--remotes")
    changed = _changed_files(git, folder).value_or([])
    return Worktree(
        head, tuple(filter(None, unpushed.value_or("").split("\n"))), tuple(changed[:_SHOWN])
    )


def fingerprint(git: Git, folder: Path) -> object | None:
    """Equal before and after a turn that changed nothing. None when git cannot say."""
    if not (folder / ".git").exists():
        return "no worktree"
    head = git.text(folder, "rev-parse", "HEAD").value_or(None)
    changed = _changed_files(git, folder).value_or(None)
    if head is None or changed is None:
        return None
    stamps = {}
    for name in changed:
        with suppress(OSError):  # deleted
            stat = (folder / name).lstat()
            stamps[name] = stat.st_size, stat.st_mtime_ns
    return head, changed, stamps


def _changed_files(git: Git, folder: Path) -> Result[list[str], str]:
    status = git.text(
        folder, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"
    )
    return status.map(lambda text: [entry[3:] for entry in text.split("\0") if entry])


def _registered(git: Git, checkout: Path) -> Result[dict[str, list[str]], str]:
    """Each linked worktree's folder, with the lines that git lists for it."""

    def parse(text: str) -> dict[str, list[str]]:
        entries = [block.split("\n") for block in text.split("\n\n")[1:] if block]
        return {_canonical(Path(lines[0].removeprefix("worktree "))): lines for lines in entries}

    return git.text(checkout, "worktree", "list", "--porcelain").map(parse)


def _finish_checkout(git: Git, checkout: Path, folder: Path) -> Result[None, str]:
    """`git worktree add` was killed halfway. No agent has been here, so nothing can be lost."""
    index = git.text(folder, "rev-parse", "--absolute-git-dir")
    if is_successful(index):
        Path(index.unwrap(), "index.lock").unlink(missing_ok=True)
    filled = git.text(folder, "read-tree", "-u", "--reset", "HEAD", timeouts=_CHECKOUT_TIMEOUTS)
    return filled.bind(lambda _: git.text(checkout, "worktree", "unlock", str(folder))).map(
        lambda _: None
    )


def _start_point(git: Git, checkout: Path, branch: str) -> Result[str, str]:
    if _has_ref(git, checkout, f"refs/remotes/origin/{branch}"):
        return Success(f"refs/remotes/origin/{branch}")
    # Asked of origin: the local origin/HEAD may be missing, or older than a change of default.
    listing = git.text(checkout, "ls-remote", "--symref", "origin", "HEAD")
    if not is_successful(listing):
        return listing
    default = re.match(r"ref: refs/heads/(\S+)", listing.unwrap())
    return (
        Success(f"refs/remotes/origin/{default[1]}")
        if default
        else Failure("origin has no default branch")
    )


def _has_ref(git: Git, checkout: Path, ref: str) -> bool:
    return is_successful(git.text(checkout, "rev-parse", "--verify", "--quiet", ref))


def _canonical(folder: Path) -> str:
    return os.path.normcase(folder.resolve())
