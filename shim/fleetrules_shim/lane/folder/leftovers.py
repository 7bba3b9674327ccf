"""The worktrees of finished issues: what each still holds, and removing one."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fleetrules.operator.prune import Folder
from fleetrules_shim.lane.folder import clones, worktrees
from fleetrules_shim.system.files import describe, once, or_default
from fleetrules_shim.system.git import TRACKING, Git, common_git_dir, own_git_dir
from fleetrules_shim.system.sandbox import is_private_clone

_REMOVAL_TIMEOUTS = 20
_LOG = ("log", "-5", "--no-show-signature", "--format=%h %s", "--ignore-missing")


class Leftovers:
    """Looks at worktrees for `prune`. What is pushed is asked of origin, not of tracking refs."""

    def __init__(self, git: Git, checkout: Path) -> None:
        self._git, self._checkout = git, checkout
        self._origin = git.origin(checkout)
        self._pull_heads = once(self._origin.pull_heads)

    def look_at(self, issue: int, path: Path, merged_pulls: Iterable[int]) -> Folder:
        git, folder = self._git, Folder(issue, str(path))
        common = or_default(None, lambda: git.common_dir(self._checkout))
        if not (common and worktrees.is_ours(path, self._checkout, common)):
            return replace(folder, ours=False)
        is_clone = is_private_clone(path)
        records = (None if is_clone else worktrees.records_of(path, common)) or path / ".git"
        needed = (Path.cwd(), self._checkout)
        size, nested = self._walk(path)
        inner_records = (own_git_dir(path / inner) for inner in nested)
        folder = replace(
            folder,
            size=size,
            in_use=any(place.is_relative_to(path.resolve()) for place in needed),
            locked=any(each and (each / "locked").exists() for each in (records, *inner_records)),
            submodules=not is_clone and (records / "modules").exists(),
        )
        try:
            find_unpushed = self._unpushed_in_clone if is_clone else self._unpushed
            changed, unpushed = self._changed(path), find_unpushed(path, merged_pulls)
            for inner in nested:
                changed += self._changed(path, inner)
                unpushed += self._unpushed_inside(path, inner)
            unpushed += self._unpushed_in_modules(path, records)
            ignored = tuple(
                name for inner in (".", *nested) for name in self._loose_ignored(path, inner)
            )
        except OSError as error:
            return replace(folder, fault=describe(error))
        return replace(
            folder, changed=tuple(changed), unpushed=tuple(dict.fromkeys(unpushed)), ignored=ignored
        )

    def save(self, path: Path, names: Iterable[str], place: Path) -> None:
        for name in names:
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path / name, place / name, follow_symlinks=False)

    def remove(self, path: Path, environ: Mapping[str, str]) -> None:
        """Remove a worktree, never with force, so git checks it once more. Its branch stays.

        Ignored files go with it. A private clone goes whole.
        """
        if is_private_clone(path):
            clones.take_back(self._git, path, environ)
        else:
            remove = ("worktree", "remove", str(path))
            self._git.text(self._checkout, *remove, timeouts=_REMOVAL_TIMEOUTS)
        clones.remove(path)

    def _changed(self, path: Path, inner: str = ".") -> list[str]:
        """The changed files, and those that `git status` was told not to look at.

        `inner` is a repository below the worktree, which git may be ignoring.
        """
        changed = worktrees.changed_files(self._git, path, inner)
        listing = self._git.text(path, "-C", inner, "ls-files", "-v", "-z")
        entries = (entry.partition(" ") for entry in listing.split("\0") if entry)
        hidden = (name for tag, _, name in entries if tag == "S" or tag.islower())
        changed += (name for name in hidden if os.path.lexists(path / inner / name))
        return [Path(inner, name).as_posix() for name in changed]

    def _loose_ignored(self, path: Path, inner: str) -> Iterator[str]:
        """The ignored files outside ignored folders. Those are built, and these may be typed."""
        status = ("status", "--porcelain", "-z", "--ignored=matching", "--untracked-files=all")
        for entry in os.fsdecode(self._git.raw(path, "-C", inner, *status)).split("\0"):
            name = Path(inner, entry[3:])
            is_no_link = (path / name).resolve() == path.resolve() / name
            if entry.startswith("!! ") and is_no_link and (path / name).is_file():
                yield name.as_posix()

    def _unpushed_in_modules(self, path: Path, records: Path) -> Iterator[str]:
        """A submodule's commits outlast `deinit`, in a git folder that goes with the worktree."""
        for folder, below, names in os.walk(records / "modules"):
            if "HEAD" in names and "objects" in below:
                below[:] = {"modules"} & set(below)
                there = (f"--git-dir={folder}", f"--work-tree={path}")
                # A submodule is often on no branch, so only its reflog may lead to a commit.
                made = ("log", "--walk-reflogs", "--grep-reflog=^commit", "--format=%H")
                made_here = self._git.try_text(path, *there, *made) or "HEAD"
                refs = ("--stdin", "HEAD", "--branches", "refs/stash", "--not", "--remotes", "--")
                found = self._git.lines(path, *there, *_LOG, *refs, stdin=f"{made_here}\n")
                yield from (f"{Path(folder).name}: {commit}" for commit in found)

    def _unpushed_inside(self, path: Path, inner: str) -> list[str]:
        """Its commits that would go with the folder. A worktree's refs stay behind."""
        is_worktree = own_git_dir(path / inner) != common_git_dir(path / inner)
        refs = "--not --branches --tags" if is_worktree else "--branches refs/stash --not"
        found = self._git.lines(path, "-C", inner, *_LOG, "HEAD", *refs.split(), "--remotes", "--")
        return [f"{inner}: {commit}" for commit in found]

    def _unpushed(self, path: Path, merged_pulls: Iterable[int]) -> list[str]:
        """The commits of the worktree that origin does not have."""
        git, head = self._git, self._git.commit_of(path, "HEAD")
        if head is None:
            raise OSError("its HEAD names no commit")
        tips = self._refs_on_origin(merged_pulls)
        if head in tips.values():
            return []
        unpushed = worktrees.commits_beyond(git, path, tips.values())
        if not unpushed:
            return unpushed
        lacking = [r for r in self._worth_fetching(path, tips) if not git.commit_of(path, tips[r])]
        if not lacking:
            return unpushed
        self._origin.fetch(*lacking)  # with no destination, it changes no ref
        return worktrees.commits_beyond(git, path, tips.values())

    def _unpushed_in_clone(self, path: Path, merged_pulls: Iterable[int]) -> list[str]:
        """The tips of a private clone's refs, its stash among them, that origin does not have.

        The checkout judges this, since only it can fetch.
        """
        git, tips = self._git, self._refs_on_origin(merged_pulls)
        listed = git.text(path, "worktree", "list", "--porcelain").split("\n\n")
        if any("\nprunable" not in added for added in listed[1:]):
            raise OSError("the lane added a worktree in it; look at that, and remove it")
        # What it fetched of other people's branches is not its work.
        branch = f"{TRACKING}fleet/{path.name.removeprefix('lane-')}"
        refs = ("--exclude=refs/remotes/*", "--all", f"--glob={branch}-*", branch)
        own = set(git.lines(path, "rev-list", "--no-walk", "--ignore-missing", *refs))
        own -= set(tips.values())
        if not all(re.fullmatch("[0-9a-f]{40,64}", commit) for commit in own):
            raise OSError("its refs cannot be read")
        if own and tips:
            self._origin.fetch("--no-write-fetch-head", *self._known_to(path, tips))
        beyond = ("rev-list", "-1", "--ignore-missing", "--stdin")
        excluded = "".join(f"^{tip}\n" for tip in tips.values())
        lost = [
            commit
            for commit in sorted(own)
            if not git.commit_of(self._checkout, commit)
            or git.lines(self._checkout, *beyond, stdin=f"{commit}\n{excluded}")
        ]
        return [git.text(path, "log", "-1", "--format=%h %s", commit) for commit in lost[:5]]

    def _known_to(self, clone: Path, tips: dict[str, str]) -> list[str]:
        """The refs among `tips` that a private clone has heard of, or that are a pull request's."""
        names = self._git.lines(clone, "for-each-ref", "--format=%(refname:lstrip=3)", TRACKING)
        heard_of = {f"refs/heads/{name}" for name in (self._git.base_name(self._checkout), *names)}
        return [ref for ref in tips if ref in heard_of or ref.startswith("refs/pull/")]

    def _refs_on_origin(self, merged_pulls: Iterable[int]) -> dict[str, str]:
        """Origin's refs that keep a commit safe, each with the commit that it is at."""
        tips = {f"refs/heads/{name}": tip for name, tip in self._origin.listing().branches.items()}
        for number in sorted(merged_pulls):
            if head := self._pull_heads().get(number):
                tips[f"refs/pull/{number}/head"] = head
        return tips

    def _worth_fetching(self, path: Path, tips: dict[str, str]) -> list[str]:
        """The refs among `tips` that may have grown from this worktree's HEAD."""
        containing = ("for-each-ref", "--format=%(refname)", "--contains", "HEAD", TRACKING)
        refs = (self._git.try_text(path, *containing) or "").split()
        names = [ref.removeprefix(TRACKING) for ref in refs]
        base = self._git.base_name(self._checkout)
        own = worktrees.current_branch(self._git, path)
        branches = {f"refs/heads/{name}" for name in (base, own, *names) if name}
        return [ref for ref in tips if ref in branches or ref.startswith("refs/pull/")]

    def _walk(self, path: Path) -> tuple[int, list[str]]:
        """The bytes that removal would free, and the repositories below the folder.

        No link is followed, and no hard link counted.
        """
        total, nested, waiting = 0, [], [str(path)]
        while waiting:
            with suppress(OSError), os.scandir(folder := waiting.pop()) as entries:
                for entry in entries:
                    if entry.name == ".git" and folder != str(path) and own_git_dir(Path(folder)):
                        nested.append(Path(folder).relative_to(path).as_posix())
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                    elif (stat := entry.stat(follow_symlinks=False)).st_nlink <= 1:
                        total += stat.st_size
        return total, sorted(nested)
