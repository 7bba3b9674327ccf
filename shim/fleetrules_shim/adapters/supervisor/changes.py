"""What git says about a turn's worktree and branch, before the turn and after."""

import threading
from contextlib import suppress
from pathlib import Path

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules_shim.adapters import worktrees
from fleetrules_shim.adapters.system.git import Git
from fleetrules_shim.adapters.system.origin import Origin

Stamps = dict[str, tuple[int, int] | None]
_GIT_FOLDERS = {"{git_dir}": "--git-dir", "{git_common_dir}": "--git-common-dir"}
_FIRST_LOOK_SECONDS, _LOOK_SECONDS = 5, 15


class WorktreeWatch:
    """Whether the worktree has changed since now. git may be slow, so a thread does the looking."""

    def __init__(self, git: Git, worktree: Path) -> None:
        self._git, self._worktree = git, worktree
        self._before = worktrees.fingerprint(git, worktree)
        self._over = threading.Event()
        self.seen_to_change = False
        threading.Thread(target=self._look_now_and_then, daemon=True).start()

    def finish(self) -> bool:
        """Whether it differs at the end. Where git cannot say, it may."""
        self._over.set()
        after = worktrees.fingerprint(self._git, self._worktree)
        return self._before is None or self._before != after

    def _look_now_and_then(self) -> None:
        pause = _FIRST_LOOK_SECONDS
        while not self.seen_to_change and not self._over.wait(pause):
            now = worktrees.fingerprint(self._git, self._worktree)
            self.seen_to_change = None not in (self._before, now) and now != self._before
            pause = _LOOK_SECONDS


def with_git_folders(git: Git, worktree: Path, command: tuple[str, ...]) -> Result[list[str], str]:
    """A linked worktree commits into folders outside itself, which a sandbox must be told of."""
    folders = {}
    for word in _GIT_FOLDERS.keys() & command:
        found = git.text(worktree, "rev-parse", _GIT_FOLDERS[word])
        if not is_successful(found):
            return Failure(found.failure())
        folders[word] = str((worktree / found.unwrap()).resolve())
    return Success([folders.get(word, word) for word in command])


def stamps(git: Git, worktree: Path) -> Stamps | None:
    """The size and time of each path that differs from HEAD. None when git cannot say."""
    flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching")
    status = git.raw(worktree, "status", *flags).value_or(None)
    if status is None:
        return None
    entries = status.decode(errors="surrogateescape").split("\0")
    found: Stamps = dict.fromkeys(entry[3:] for entry in entries if entry)
    for name in found:
        with suppress(OSError):  # deleted
            stat = (worktree / name).lstat()
            found[name] = stat.st_size, stat.st_mtime_ns
    return found


def written(before: Stamps | None, after: Stamps | None) -> tuple[str, ...] | None:
    if before is None or after is None:
        return None
    return tuple(name for name in after if name not in before or before[name] != after[name])


def head_on_origin(git: Git, worktree: Path, branch: str) -> str | None:
    """Empty when origin has no such branch, and None when it does not answer."""
    ref = f"refs/heads/{branch}"
    listing = git.text(worktree, "ls-remote", "origin", ref).value_or(None)
    if listing is None:
        return None
    rows = (line.partition("\t") for line in listing.split("\n"))
    return next((commit for commit, _, name in rows if name == ref), "")


def was_pushed(git: Git, worktree: Path, branch: str, before: str | None) -> bool:
    """Whether origin's branch has gained a commit of the worktree's, whatever others put on top."""
    after = None if before is None else head_on_origin(git, worktree, branch)
    if not after or after == before:
        return False
    if not git.commit_of(worktree, after):
        Origin.of(git, worktree).fetch("--no-write-fetch-head", f"refs/heads/{branch}")
    shared = git.text(worktree, "merge-base", after, "HEAD").value_or(None)
    if not shared or not before:
        return bool(shared)
    return not is_successful(git.text(worktree, "merge-base", "--is-ancestor", shared, before))
