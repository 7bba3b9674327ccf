"""What is in a worktree. Nothing here writes."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from returns.result import Result

from fleetrules.model.lanes import Worktree
from fleetrules_shim.adapters.system import files
from fleetrules_shim.adapters.system.git import Git
from fleetrules_shim.adapters.system.origin import Origin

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
