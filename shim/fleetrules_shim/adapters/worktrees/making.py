"""Getting a lane's worktree ready. No commit, branch or uncommitted file is lost on the way."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules_shim.adapters.system import files
from fleetrules_shim.adapters.system.git import Git
from fleetrules_shim.adapters.system.origin import Origin
from fleetrules_shim.adapters.worktrees import contents, folders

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
        records = folders.records_of(self._folder, self._common)
        if records and _is_half_made(records):
            if os.listdir(self._folder) != [".git"]:
                return _both(self._finish_checkout(records), self._reuse)
            (self._folder / ".git").unlink()  # so early that git's records may not be whole
        elif records:
            return self._reuse()
        if not folders.is_free(self._folder):
            return Failure(f"{self._folder} is in the way: it is no worktree of this checkout")
        return _both(self._add(), self._catch_up) if self._has_branch else self._add()

    def _add(self) -> _Warnings:
        folder, add = str(self._folder), ("worktree", "add", "--quiet")
        if self._has_branch:  # without force, so that git refuses a branch that is in use
            added = self._slowly(self._checkout, *add, folder, self._branch)
            # git may still have the branch checked out in this very folder, which was removed.
            in_vain = not is_successful(added) and folders.is_free(self._folder)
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
        records = folders.records_of(self._folder, self._common)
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
        current = contents.current_branch(self._git, self._folder)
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
        if contents.commits_beyond(git, folder, (), "--branches", "--remotes") == Success([]):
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
        whole = contents.current_branch(self._git, self._folder) == self._branch
        return self._despite(switched.failure(), whole=whole).alt(
            lambda why: f"{self._folder} cannot move to {self._branch}, and is unchanged: {why}"
        )

    def _catch_up_if_clean(self) -> _Warnings:
        if self._is_behind() and contents.changed_files(self._git, self._folder) != Success([]):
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
