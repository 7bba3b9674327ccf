"""A lane's git worktree: whose it is, what is in it, and making it without losing anything."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.model.lanes import Worktree
from fleetrules_shim.adapters.system import files
from fleetrules_shim.adapters.system.git import Git, Origin, own_git_dir, tree_of

# Whose a lane's folder is. There may be thousands, so only those asked about are looked at.

_LANE_FOLDER = re.compile(r"lane-gh([1-9][0-9]{0,8})")


def lane_folders(root: Path) -> dict[int, Path]:
    """All of them, by issue."""
    try:
        names = os.listdir(root)
    except OSError:
        return {}
    return {int(m[1]): root / m[0] for m in map(_LANE_FOLDER.fullmatch, names) if m}


def foreign_folders(
    git: Git, checkout: Path, root: Path, issues: Iterable[int] | None = None
) -> tuple[int, ...]:
    """Those of `issues`, else of all, whose folder holds what is not this checkout's worktree."""
    folders = lane_folders(root) if issues is None else {n: root / f"lane-gh{n}" for n in issues}
    taken = {issue: folder for issue, folder in folders.items() if not is_free(folder)}
    common = git.common_dir(checkout).value_or(None) if taken else None
    if common is None:  # `prepare` will meet the same failure, and name it
        return ()
    return tuple(sorted(n for n, folder in taken.items() if records_of(folder, common) is None))


def records_of(folder: Path, common: Path) -> Path | None:
    """git's records of `folder`, if it is a worktree of `common`: each must point at the other."""
    records = own_git_dir(folder)
    if records is None or not files.same_path(records.parent, common / "worktrees"):
        return None
    tree = tree_of(records)
    return records if tree and files.same_path(tree, folder) else None


def is_free(folder: Path) -> bool:
    """Absent or empty."""
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError:
        return not os.path.lexists(folder)


# What is in a worktree. Nothing here writes.

_SHOWN = 11  # one more than a comment names, so that it can say "and more"


def inspect(git: Git, folder: Path) -> Worktree | None:
    # Without its own .git, git would describe whatever repository the folder lies in.
    head = git.commit_of(folder, "HEAD") if (folder / ".git").exists() else None
    if head is None:
        return None
    unpushed = commits_beyond(git, folder, (), "--remotes").value_or([])
    if unpushed and (pushed := _pushed_without_a_trace(git, folder)):
        unpushed = commits_beyond(git, folder, pushed, "--remotes").value_or(unpushed)
    changed = changed_files(git, folder).value_or([])
    return Worktree(head, tuple(unpushed), tuple(changed[:_SHOWN]))


def fingerprint(git: Git, folder: Path) -> object | None:
    """Equal before and after a turn that changed nothing. None when git cannot say."""
    if not (folder / ".git").exists():
        return "no worktree"
    head = git.commit_of(folder, "HEAD")
    changed = changed_files(git, folder).value_or(None)
    if head is None or changed is None:
        return None
    stamps = {}
    for name in changed:
        with suppress(OSError):  # deleted
            stat = (folder / name).lstat()
            stamps[name] = stat.st_size, stat.st_mtime_ns
    return head, changed, stamps


def changed_files(git: Git, folder: Path) -> Result[list[str], str]:
    status = git.text(
        folder, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"
    )
    return status.map(lambda text: [entry[3:] for entry in text.split("\0") if entry])


def commits_beyond(
    git: Git, folder: Path, commits: Iterable[str], *refs: str
) -> Result[list[str], str]:
    """HEAD's newest commits that none of these contains. One that we lack contains nothing."""
    log = ("log", f"-{_SHOWN}", "--no-show-signature", "--format=%h %s", "--ignore-missing")
    excluded = "".join(f"^{commit}\n" for commit in commits)
    return git.lines(folder, *log, "--stdin", "HEAD", "--not", *refs, "--", stdin=excluded)


def current_branch(git: Git, folder: Path) -> str | None:
    ref = git.text(folder, "symbolic-ref", "--quiet", "HEAD").value_or(None)
    return ref and ref.removeprefix("refs/heads/")


def _pushed_without_a_trace(git: Git, folder: Path) -> set[str]:
    """Commits of origin's that the tracking refs of a partial copy do not lead to."""
    found: set[str] = set()
    refspecs = git.lines(folder, "config", "--get-all", "remote.origin.fetch").value_or([])
    if not any("refs/heads/*:refs/remotes/" in refspec for refspec in refspecs):
        # A single-branch clone makes no note of a push to another branch.
        listing = Origin.of(git, folder).listing().value_or(None)
        found.update(listing.branches.values() if listing else ())
    shallow = git.common_dir(folder).value_or(folder) / "shallow"
    if cuts := files.read_text(shallow, optional=True).value_or("").split():
        # Each shallow fetch cuts the tracking refs off from where they stood before.
        earlier = git.lines(folder, "rev-list", "--walk-reflogs", "--remotes=origin")
        found.update(cuts, earlier.value_or([]))
    return found


# Getting a lane's worktree ready. No commit, branch or uncommitted file is lost on the way.

_CHECKOUT_TIMEOUTS = 10
_LANE_BRANCH = re.compile(r"(fleet/gh[0-9]+)(-[0-9]+)?")
_Warnings = Result[tuple[str, ...], str]


def prepare(git: Git, checkout: Path, folder: Path, branch: str) -> _Warnings:
    """Reuse the worktree, else the local branch, else origin's, else origin's default.

    A success holds warnings for the log.
    """
    origin = Origin.of(git, checkout)
    common, default, theirs = git.common_dir(checkout), origin.default_tip(), origin.tip(branch)
    for needed in (common, default, theirs):
        if not is_successful(needed):
            return Failure(needed.failure())
    lane = _Lane(git, checkout, common.unwrap(), folder, branch, default.unwrap(), theirs.unwrap())
    return lane.prepare()


class _Lane:
    """`default` and `theirs` are origin's commits: of its default branch, and of `branch`."""

    def __init__(
        self,
        git: Git,
        checkout: Path,
        common: Path,
        folder: Path,
        branch: str,
        default: str | None,
        theirs: str | None,
    ) -> None:
        self._git, self._checkout, self._common = git, checkout, common
        self._folder, self._branch = folder, branch
        self._theirs, self._start = theirs, theirs or default
        self._has_branch = git.commit_of(checkout, f"refs/heads/{branch}") is not None

    def prepare(self) -> _Warnings:
        records = records_of(self._folder, self._common)
        if records and _is_half_made(records):
            if os.listdir(self._folder) != [".git"]:
                return _both(self._finish_checkout(records), self._reuse)
            (self._folder / ".git").unlink()  # so early that git's records may not be whole
        elif records:
            return self._reuse()
        if not is_free(self._folder):
            return Failure(f"{self._folder} is in the way: it is no worktree of this checkout")
        return _both(self._add(), self._catch_up) if self._has_branch else self._add()

    def _add(self) -> _Warnings:
        folder, add = str(self._folder), ("worktree", "add", "--quiet")
        if self._has_branch:  # without force, so that git refuses a branch that is in use
            added = self._slowly(self._checkout, *add, folder, self._branch)
            # git may still have the branch checked out in this very folder, which was removed.
            in_vain = not is_successful(added) and is_free(self._folder)
            if in_vain and is_successful(self._drop_records()):
                added = self._slowly(self._checkout, *add, folder, self._branch)
        else:
            # Nobody uses a new branch, so force only overrides the records of a removed folder,
            # locked or not. It also spares git one pass over all worktrees.
            new = ("--force", "--force", "--no-track", "-b", self._branch, folder)
            added = self._start_point().bind(
                lambda start: self._slowly(self._checkout, *add, *new, start)
            )
        if is_successful(added):
            return Success(())
        records = records_of(self._folder, self._common)
        return self._despite(added.failure(), whole=bool(records and not _is_half_made(records)))

    def _drop_records(self) -> Result[str, str]:
        """Of a folder that somebody has removed or emptied."""
        if self._folder.exists():
            self._folder.rmdir()
        remove = ("worktree", "remove", "--force", "--force", str(self._folder))
        return self._git.text(self._checkout, *remove)

    def _finish_checkout(self, records: Path) -> _Warnings:
        """No agent has been here, so nothing can be lost."""
        (records / "index.lock").unlink(missing_ok=True)
        filled = self._slowly(self._folder, "read-tree", "-u", "--reset", "HEAD")
        return filled.map(lambda _: (records / "locked").unlink()).map(lambda _: ())

    def _reuse(self) -> _Warnings:
        current = current_branch(self._git, self._folder)
        if current == self._branch:
            return self._catch_up_if_clean()
        wanted, found = (_LANE_BRANCH.fullmatch(name or "") for name in (self._branch, current))
        begins_anew = wanted and wanted[2] and not self._has_branch
        if begins_anew or (wanted and found and wanted[1] == found[1]):
            kept = Success(()) if current else self._name_loose_commits()
            return _both(_both(kept, self._switch), self._catch_up_if_clean)
        # The last turn went its own way, and the next one goes on from there.
        return self._warning(f"is on {current or 'no branch'}, not {self._branch}; left as it is")

    def _name_loose_commits(self) -> _Warnings:
        """Only the detached HEAD leads to them, and it is about to move."""
        git, folder = self._git, self._folder
        if commits_beyond(git, folder, (), "--branches", "--remotes") == Success([]):
            return Success(())
        name = f"{self._branch}-before-{(git.commit_of(folder, 'HEAD') or '')[:7]}"
        return git.text(folder, "branch", name).bind(
            lambda _: self._warning(f"had commits on no branch; they are kept on {name}")
        )

    def _switch(self) -> _Warnings:
        """git carries uncommitted changes along, or refuses."""
        target: Result[tuple[str, ...], str] = (
            Success((self._branch,))
            if self._has_branch
            else self._start_point().map(lambda start: ("--no-track", "-c", self._branch, start))
        )
        switch = ("switch", "--quiet", "--no-overwrite-ignore")
        switched = target.bind(lambda rest: self._slowly(self._folder, *switch, *rest))
        if is_successful(switched):
            return Success(())
        whole = current_branch(self._git, self._folder) == self._branch
        return self._despite(switched.failure(), whole=whole).alt(
            lambda why: f"{self._folder} cannot move to {self._branch}, and is unchanged: {why}"
        )

    def _catch_up_if_clean(self) -> _Warnings:
        if self._is_behind() and changed_files(self._git, self._folder) != Success([]):
            return self._warning(f"has uncommitted changes, and stays behind origin/{self._branch}")
        return self._catch_up()

    def _catch_up(self) -> _Warnings:
        if not (self._theirs and self._is_behind()):
            return Success(())
        if not self._contains(self._theirs, "HEAD"):
            return self._warning(f"and origin/{self._branch} have diverged; left as it is")
        merge = ("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", self._theirs)
        merged = self._slowly(self._folder, *merge)
        if is_successful(merged):
            return Success(())
        return self._warning(f"stays behind origin/{self._branch}: {merged.failure()}")

    def _is_behind(self) -> bool:
        return self._theirs is not None and not self._contains("HEAD", self._theirs)

    def _contains(self, later: str, earlier: str) -> bool:
        asked = self._git.text(self._folder, "merge-base", "--is-ancestor", earlier, later)
        return is_successful(asked)

    def _start_point(self) -> Result[str, str]:
        return Success(self._start) if self._start else Failure("origin has no default branch")

    def _despite(self, failure: str, *, whole: bool) -> _Warnings:
        """git exits with the code of its post-checkout hook, which runs when all is done."""
        if whole:
            return self._warning(f"is whole, but a git hook failed: {failure}")
        return Failure(failure)

    def _warning(self, text: str) -> _Warnings:
        return Success((f"{self._folder.name} {text}",))

    def _slowly(self, folder: Path, *arguments: str) -> Result[str, str]:
        return self._git.text(folder, *arguments, timeouts=_CHECKOUT_TIMEOUTS)


def _is_half_made(records: Path) -> bool:
    """Whether `git worktree add` was killed before it had checked everything out."""
    reason = files.read_text(records / "locked", optional=True).value_or("")
    return reason.strip() == "initializing"


def _both(first: _Warnings, then: Callable[[], _Warnings]) -> _Warnings:
    return first.bind(lambda earlier: then().map(lambda later: (*earlier, *later)))
