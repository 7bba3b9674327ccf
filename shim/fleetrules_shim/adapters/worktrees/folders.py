"""Whose a lane's folder is. There may be thousands, so only those asked about are looked at."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from fleetrules_shim.adapters.system import gitdirs, paths
from fleetrules_shim.adapters.system.git import Git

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
    records = gitdirs.own(folder)
    if records is None or not paths.same(records.parent, common / "worktrees"):
        return None
    tree = gitdirs.tree_of(records)
    return records if tree and paths.same(tree, folder) else None


def is_free(folder: Path) -> bool:
    """Absent or empty."""
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError:
        return not os.path.lexists(folder)
