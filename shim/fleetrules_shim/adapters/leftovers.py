"""The worktrees of finished issues: what each still holds, and removing one."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.operator.prune import Folder
from fleetrules_shim.adapters import worktrees
from fleetrules_shim.adapters.system.git import TRACKING, Git, Origin

_REMOVAL_TIMEOUTS = 20


class Leftovers:
    """Origin's own word counts, never a tracking ref.

    Without `fetch`, a commit counts as unpushed if only commits that we lack lead to it.
    Sizes stop growing at `deadline`, a time of `time.monotonic`.
    """

    def __init__(
        self, git: Git, checkout: Path, *, fetch: bool, deadline: float = float("inf")
    ) -> None:
        self._git, self._checkout = git, checkout
        self._fetch, self._deadline = fetch, deadline
        self._origin = Origin.of(git, checkout)
        self._pull_heads: Result[dict[int, str], str] | None = None

    def look_at(self, issue: int, path: Path, merged_pulls: Iterable[int]) -> Folder:
        git, folder = self._git, Folder(issue, str(path))
        common = git.common_dir(self._checkout).value_or(None)
        records = common and worktrees.records_of(path, common)
        if records is None:
            return replace(folder, ours=False)
        folder = replace(
            folder,
            size=self._size(path),
            in_use=any(
                here.is_relative_to(path.resolve()) for here in (Path.cwd(), self._checkout)
            ),
            locked=(records / "locked").exists(),
            submodules=(records / "modules").exists(),
        )
        seen = self._changed(path).bind(
            lambda changed: self._unpushed(path, merged_pulls).map(
                lambda unpushed: replace(folder, changed=tuple(changed), unpushed=tuple(unpushed))
            )
        )
        return seen.unwrap() if is_successful(seen) else replace(folder, fault=seen.failure())

    def remove(self, path: Path) -> Result[str, str]:
        """Never with force, so git looks once more. The branch stays; ignored files go."""
        remove = ("worktree", "remove", str(path))
        return self._git.text(self._checkout, *remove, timeouts=_REMOVAL_TIMEOUTS)

    def _changed(self, path: Path) -> Result[list[str], str]:
        """With the files that `git status` was told not to look at."""

        def unwatched(listing: str) -> list[str]:
            entries = (entry.partition(" ") for entry in listing.split("\0") if entry)
            hidden = (name for tag, _, name in entries if tag == "S" or tag.islower())
            return [name for name in hidden if os.path.lexists(path / name)]

        hidden = self._git.text(path, "ls-files", "-v", "-z").map(unwatched)
        changed = worktrees.changed_files(self._git, path)
        return changed.bind(lambda names: hidden.map(lambda more: [*names, *more]))

    def _unpushed(self, path: Path, merged_pulls: Iterable[int]) -> Result[list[str], str]:
        git, head = self._git, self._git.commit_of(path, "HEAD")
        if head is None:
            return Failure("its HEAD names no commit")
        copies = self._copies(merged_pulls)
        if not is_successful(copies):
            return Failure(copies.failure())
        tips = copies.unwrap()
        if head in tips.values():
            return Success([])
        unpushed = worktrees.commits_beyond(git, path, tips.values())
        if unpushed == Success([]) or not self._fetch:
            return unpushed
        lacking = [r for r in self._likely(path, tips) if not git.commit_of(path, tips[r])]
        if not lacking:
            return unpushed
        fetched = self._origin.fetch(*lacking)  # with no destination, it changes no ref
        return fetched.bind(lambda _: worktrees.commits_beyond(git, path, tips.values()))

    def _copies(self, merged_pulls: Iterable[int]) -> Result[dict[str, str], str]:
        """Origin's refs that keep a commit safe, each with the commit that it is at."""
        branches = self._origin.listing().map(
            lambda found: {f"refs/heads/{name}": tip for name, tip in found.branches.items()}
        )
        if not (merged := sorted(merged_pulls)) or not is_successful(branches):
            return branches
        if self._pull_heads is None:
            self._pull_heads = self._origin.pull_heads()
        return self._pull_heads.map(
            lambda heads: (
                branches.unwrap() | {f"refs/pull/{n}/head": heads[n] for n in merged if n in heads}
            )
        )

    def _likely(self, path: Path, tips: dict[str, str]) -> list[str]:
        """Those of `tips` that may have grown from this worktree's HEAD."""
        had_it = ("for-each-ref", "--format=%(refname)", "--contains", "HEAD", TRACKING)
        names = [ref.removeprefix(TRACKING) for ref in self._git.lines(path, *had_it).value_or([])]
        default = self._origin.listing().unwrap().default
        own = worktrees.current_branch(self._git, path)
        branches = {f"refs/heads/{name}" for name in (default, own, *names) if name}
        return [ref for ref in tips if ref in branches or ref.startswith("refs/pull/")]

    def _size(self, path: Path) -> int:
        """Links are not followed, and a file that has a second name elsewhere frees nothing."""
        total, waiting = 0, [str(path)]
        while waiting and time.monotonic() < self._deadline:
            with suppress(OSError), os.scandir(waiting.pop()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                    elif (stat := entry.stat(follow_symlinks=False)).st_nlink <= 1:
                        total += stat.st_size
        return total
