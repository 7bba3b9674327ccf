"""A lane's git worktree: whose it is, what is in it, and making it without losing anything."""

import os
import re
from collections.abc import Container, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from fleetrules.model.attempt import MOST_NAMED, Worktree, read_branch
from fleetrules_shim.system import files, processes, sandbox
from fleetrules_shim.system.files import or_default
from fleetrules_shim.system.git import (
    CHECKOUT_TIMEOUTS,
    TRACKING,
    Git,
    own_git_dir,
    tree_of,
)

_LANE_FOLDER = re.compile(r"lane-gh([1-9][0-9]{0,8})")
_LEFT_BRANCH = re.compile(r"\(no branch, (?:rebasing(?: detached HEAD)?|bisect started on) (\S+)\)")
_STATUS = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
_GIT_FOLDERS = {"{git_dir}": "--git-dir", "{git_common_dir}": "--git-common-dir"}
_MOST_COMMITS = 10_000

Stamps = dict[str, tuple[int, int] | None]


# Whose folder it is


def lane_folders(root: Path) -> dict[int, Path]:
    """Every lane's folder in `root`, by issue."""
    names = or_default((), lambda: os.listdir(root))
    return {int(m[1]): root / m[0] for m in map(_LANE_FOLDER.fullmatch, names) if m}


def foreign_folders(git: Git, checkout: Path, root: Path, issues: Iterable[int]) -> tuple[int, ...]:
    """The issues whose lane folder holds something other than a worktree of this checkout.

    There may be thousands of folders, so only those of `issues` are looked at.
    """
    folders = {n: root / f"lane-gh{n}" for n in issues}
    taken = {issue: folder for issue, folder in folders.items() if not is_free(folder)}
    common = or_default(None, lambda: git.common_dir(checkout)) if taken else None
    if common is None:  # `prepare` will meet the same failure, and name it
        return ()
    return tuple(sorted(n for n, folder in taken.items() if not is_ours(folder, checkout, common)))


def is_ours(folder: Path, checkout: Path, common: Path) -> bool:
    """Whether the folder is a worktree or a private clone of this checkout."""
    if sandbox.is_private_clone(folder):
        return or_default(False, lambda: files.same_path(_checkout_of(folder), checkout))
    return records_of(folder, common) is not None


def private_clones(root: Path, issues: Container[int]) -> tuple[int, ...]:
    """Those of these issues whose lane folder is a private clone."""
    folders = {n: root / side.name for n, side in lane_folders(root / sandbox.CONFINED).items()}
    found = (n for n in folders if n in issues and sandbox.is_private_clone(folders[n]))
    return tuple(sorted(n for n in found if not is_free(folders[n])))


def _checkout_of(folder: Path) -> Path:
    """Where to ask origin on this folder's behalf. Our git has no login in a private clone."""
    return Path(sandbox.read_clone(folder).checkout) if sandbox.is_private_clone(folder) else folder


def records_of(folder: Path, common: Path) -> Path | None:
    """git's records of `folder`, if it is a worktree of `common` and each points at the other."""
    records = own_git_dir(folder)
    if records is None or not files.same_path(records.parent, common / "worktrees"):
        return None
    tree = tree_of(records)
    return records if tree and files.same_path(tree, folder) else None


def is_free(folder: Path) -> bool:
    """Whether the folder is absent or empty."""
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError:
        return not os.path.lexists(folder)


# What is in a worktree


def inspect(git: Git, folder: Path) -> Worktree | None:
    """A worktree's HEAD, unpushed commits and changed files; None if it is no worktree."""
    # Without its own .git, git would describe whatever repository the folder lies in.
    head = own_tip(git, folder) if (folder / ".git").exists() else None
    if head is None:
        return None
    unpushed = or_default(
        list[str](), lambda: commits_beyond(git, folder, (), "--remotes", tip=head)
    )
    is_worktree = not sandbox.is_private_clone(folder)
    if unpushed and is_worktree and (pushed := _untracked_commits_of_origin(git, folder)):
        with suppress(OSError):
            unpushed = commits_beyond(git, folder, pushed, "--remotes", tip=head)
    changed = or_default(list[str](), lambda: changed_files(git, folder))
    commits = git.try_text(folder, "rev-list", "--count", head, "--not", git.base_ref, "--")
    return Worktree(
        head,
        tuple(unpushed[:MOST_NAMED]),
        tuple(changed[:MOST_NAMED]),
        pushed=max(0, int(commits) - len(unpushed) if commits and commits.isdecimal() else 0),
        more_unpushed=len(unpushed[MOST_NAMED:]),
        more_changed=len(changed[MOST_NAMED:]),
    )


def own_tip(git: Git, folder: Path) -> str | None:
    """The lane's latest commit. That is HEAD, unless a rebase or a bisection has moved it."""
    if current_branch(git, folder) is None:
        shown = git.try_text(folder, "branch", "--no-color", "--no-column", "--points-at", "HEAD")
        if (left := _LEFT_BRANCH.search(shown or "")) and (tip := git.commit_of(folder, left[1])):
            return tip
    return git.commit_of(folder, "HEAD")


def fingerprint(git: Git, folder: Path) -> tuple[str, Stamps] | None:
    """HEAD and the changed files, to compare before and after a turn; None if git fails."""
    if not (folder / ".git").exists():
        return "no worktree", {}
    head, changed = git.commit_of(folder, "HEAD"), stamps(git, folder)
    return None if head is None or changed is None else (head, changed)


def stamps(git: Git, folder: Path, *flags: str) -> Stamps | None:
    """The size and time of each path that differs from HEAD; None if git fails."""
    try:
        entries = git.raw(folder, *_STATUS, *flags).decode(errors="surrogateescape").split("\0")
    except OSError:
        return None
    found: Stamps = dict.fromkeys(entry[3:] for entry in entries if entry)
    for name in found:
        with suppress(OSError):  # deleted
            stat = (folder / name).lstat()
            found[name] = stat.st_size, stat.st_mtime_ns
    return found


def changed_files(git: Git, folder: Path, inner: str = ".") -> list[str]:
    """The changed files of the folder's repository, or of the one at `inner` below it."""
    status = git.text(folder, "-C", inner, *_STATUS)
    return [entry[3:] for entry in status.split("\0") if entry]


def commits_beyond(
    git: Git, folder: Path, commits: Iterable[str], *refs: str, tip: str = "HEAD"
) -> list[str]:
    """The newest commits up to `tip` that none of `commits` and `refs` contains.

    A commit that this repository lacks is ignored.
    """
    log = ("log", f"-{_MOST_COMMITS}", "--no-show-signature", "--format=%h %s", "--ignore-missing")
    excluded = "".join(f"^{commit}\n" for commit in commits)
    return git.lines(folder, *log, "--stdin", tip, "--not", *refs, "--", stdin=excluded)


def current_branch(git: Git, folder: Path) -> str | None:
    ref = git.try_text(folder, "symbolic-ref", "--quiet", "HEAD")
    return ref and ref.removeprefix("refs/heads/")


def head_on_origin(git: Git, worktree: Path, branch: str) -> str | None:
    """Origin's commit of the branch: empty if it has no such branch, None if it does not answer."""
    ref = f"refs/heads/{branch}"
    listing = or_default(None, lambda: git.text(_checkout_of(worktree), "ls-remote", "origin", ref))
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
        with suppress(OSError):
            checkout = _checkout_of(worktree)
            git.origin(checkout).fetch("--no-write-fetch-head", f"refs/heads/{branch}")
            if checkout != worktree:
                git.send(checkout, worktree, f"+{after}:{TRACKING}{branch}")
    shared = git.try_text(worktree, "merge-base", after, own_tip(git, worktree) or "HEAD")
    # The two may also share a new commit of the base branch, which each merged on its own.
    earlier = filter(None, (before, git.base_ref))
    return shared is not None and not any(git.contains(worktree, old, shared) for old in earlier)


def with_git_folders(git: Git, worktree: Path, command: tuple[str, ...]) -> tuple[str, ...]:
    """Fill in `{git_dir}` and `{git_common_dir}`.

    A linked worktree commits into these folders outside itself, so a sandbox must allow them.
    """
    folders = {
        word: str((worktree / git.text(worktree, "rev-parse", _GIT_FOLDERS[word])).resolve())
        for word in _GIT_FOLDERS.keys() & command
    }
    return tuple(folders.get(word, word) for word in command)


def _untracked_commits_of_origin(git: Git, folder: Path) -> set[str]:
    """Origin's commits that a shallow or single-branch clone has no tracking ref for."""
    found: set[str] = set()
    refspecs = git.try_text(folder, "config", "--get-all", "remote.origin.fetch") or ""
    if "refs/heads/*:refs/remotes/" not in refspecs:
        with suppress(OSError):  # a single-branch clone makes no note of a push to another branch
            found.update(git.origin(folder).listing().branches.values())
    with suppress(OSError):
        if cuts := files.read_text(git.common_dir(folder) / "shallow").split():
            # Each shallow fetch cuts the tracking refs off from where they stood before.
            found.update(cuts)
            found.update(git.lines(folder, "rev-list", "--walk-reflogs", "--remotes=origin"))
    return found


# Getting a worktree ready


def prepare(git: Git, checkout: Path, folder: Path, branch: str) -> tuple[str, ...]:
    """Get a lane's worktree ready, and return warnings for the log.

    It reuses the worktree, else the local branch, else origin's, else the base branch.
    No commit, branch or uncommitted file is lost on the way.
    """
    preparation = _Preparation(git, checkout, folder, branch)
    preparation.run()
    return tuple(preparation.warnings)


class _Preparation:
    """The steps of `prepare`. `_theirs` is origin's commit of the branch, if origin has it."""

    def __init__(self, git: Git, checkout: Path, folder: Path, branch: str) -> None:
        self._git, self._checkout, self._folder, self._branch = git, checkout, folder, branch
        self._common, origin = git.common_dir(checkout), git.origin(checkout)
        origin.tip(git.base_name(checkout))  # fetched for the agent, which may merge it
        self._theirs = origin.tip(branch)
        self._start_point = partial(git.start_point, checkout, branch)
        self._is_clone = sandbox.is_private_clone(folder)
        repository = folder if self._is_clone else checkout
        self._has_branch = git.commit_of(repository, f"refs/heads/{branch}") is not None
        self.warnings: list[str] = []

    def run(self) -> None:
        records = None if self._is_clone else records_of(self._folder, self._common)
        if self._is_clone or (records and not _is_half_made(records)):
            self._reuse()
        elif records and os.listdir(self._folder) != [".git"]:
            self._finish_checkout(records)
            self._reuse()
        else:
            if records:  # git was killed so early that its records may not be whole
                (self._folder / ".git").unlink()
            self._create()

    def _create(self) -> None:
        if not is_free(self._folder):
            raise OSError(f"{self._folder} is in the way: it is no worktree of this checkout")
        try:
            self._add()
        except OSError as error:
            records = records_of(self._folder, self._common)
            if not records or _is_half_made(records):
                raise
            self._warn_of_hook(error)
        if self._has_branch:
            self._catch_up()

    def _add(self) -> None:
        folder, add = str(self._folder), ("worktree", "add", "--quiet")
        if not self._has_branch:
            # Nobody uses a new branch, so force only overrides the records of a removed folder,
            # locked or not. It also spares git one pass over all worktrees.
            new = ("--force", "--force", "--no-track", "-b", self._branch, folder)
            self._slow_git(self._checkout, *add, *new, self._start_point())
            return
        try:  # without force, so that git refuses a branch that is in use
            self._slow_git(self._checkout, *add, folder, self._branch)
        except OSError:
            # git may still have the branch checked out in this very folder, which was removed.
            if not (is_free(self._folder) and self._drop_records()):
                raise
            self._slow_git(self._checkout, *add, folder, self._branch)

    def _drop_records(self) -> bool:
        """Make git forget a folder that somebody has removed or emptied. Returns whether it did."""
        if self._folder.exists():
            self._folder.rmdir()
        remove = ("worktree", "remove", "--force", "--force", str(self._folder))
        return self._git.succeeds(self._checkout, *remove)

    def _finish_checkout(self, records: Path) -> None:
        """Complete a killed `git worktree add`. No agent has been here, so nothing can be lost."""
        (records / "index.lock").unlink(missing_ok=True)
        self._slow_git(self._folder, "read-tree", "-u", "--reset", "HEAD")
        (records / "locked").unlink()

    def _remove_dead_locks(self) -> None:
        """Remove the locks that a killed git left, since each would fail the agent's commits."""
        own = own_git_dir(self._folder) or self._folder / ".git"
        refs = own if self._is_clone else self._common
        branch_lock = refs / f"refs/heads/{self._branch}.lock"
        for lock in filter(os.path.exists, (*own.glob("*.lock"), branch_lock)):
            if self._is_clone and not lock.resolve().is_relative_to(self._folder.resolve()):
                continue  # a link of the lane's making
            is_shared = lock == branch_lock and not self._is_clone
            if _git_runs_in(self._folder) or (is_shared and _git_runs_in(self._checkout)):
                self._warn(f"has {lock.name}, which a running git may hold; left as it is")
            else:
                lock.unlink(missing_ok=True)
                self._warn(f"had {lock.name} from a git that was killed; removed")

    def _reuse(self) -> None:
        self._remove_dead_locks()
        current = current_branch(self._git, self._folder)
        if current != self._branch:
            wanted, found = read_branch(self._branch), read_branch(current or "")
            begins_anew = wanted and wanted[1] > 1 and not self._has_branch
            if not (begins_anew or (wanted and found and wanted[0] == found[0])):
                # The last turn chose a branch of its own, and the next one goes on from there.
                self._warn(f"is on {current or 'no branch'}, not {self._branch}; left as it is")
                return
            if not current:
                self._name_loose_commits()
            self._switch()
        if self._is_behind() and not self._is_clean():
            self._warn(f"has uncommitted changes, and stays behind origin/{self._branch}")
        else:
            self._catch_up()

    def _name_loose_commits(self) -> None:
        """Put a branch on commits that only the detached HEAD leads to, before HEAD moves."""
        git, folder = self._git, self._folder
        with suppress(OSError):
            if not commits_beyond(git, folder, (), "--branches", "--remotes"):
                return
        name = f"{self._branch}-before-{(git.commit_of(folder, 'HEAD') or '')[:7]}"
        git.text(folder, "branch", name)
        self._warn(f"had commits on no branch; they are kept on {name}")

    def _switch(self) -> None:
        """Move to the lane's branch. git carries uncommitted changes along, or refuses."""
        switch = ("switch", "--quiet", "--no-overwrite-ignore")
        try:
            if self._has_branch:
                self._slow_git(self._folder, *switch, self._branch)
            else:
                new = ("--no-track", "-c", self._branch, self._start_point())
                self._slow_git(self._folder, *switch, *new)
        except OSError as error:
            if current_branch(self._git, self._folder) != self._branch:
                why = f"{self._folder} cannot move to {self._branch}, and is unchanged: {error}"
                raise OSError(why) from error
            self._warn_of_hook(error)

    def _catch_up(self) -> None:
        if not (self._theirs and self._is_behind()):
            return
        if not self._git.contains(self._folder, self._theirs, "HEAD"):
            self._warn(f"and origin/{self._branch} have diverged; left as it is")
            return
        merge = ("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", self._theirs)
        try:
            self._slow_git(self._folder, *merge)
        except OSError as error:
            self._warn(f"stays behind origin/{self._branch}: {error}")

    def _is_behind(self) -> bool:
        theirs = self._theirs
        return theirs is not None and not self._git.contains(self._folder, "HEAD", theirs)

    def _is_clean(self) -> bool:
        return or_default(False, lambda: not changed_files(self._git, self._folder))

    def _warn_of_hook(self, error: OSError) -> None:
        """git exits with the code of its post-checkout hook, which runs when all is done."""
        self._warn(f"is whole, but a git hook failed: {error}")

    def _warn(self, text: str) -> None:
        self.warnings.append(f"{self._folder.name} {text}")

    def _slow_git(self, folder: Path, *arguments: str) -> None:
        self._git.text(folder, *arguments, timeouts=CHECKOUT_TIMEOUTS)


def _git_runs_in(folder: Path) -> bool:
    return any(
        Path(program).stem == "git" and processes.works_in(process, str(folder))
        for process in processes.others()
        for program in processes.command_of(process)[:1]
    )


def _is_half_made(records: Path) -> bool:
    """Whether `git worktree add` was killed before it had checked everything out."""
    return files.text_or_empty(records / "locked").strip() == "initializing"
