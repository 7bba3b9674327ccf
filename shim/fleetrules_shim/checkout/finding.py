"""Which checkout a verb means, from the folder in which it is run."""

import os
import re
from pathlib import Path

from fleetrules_shim.checkout import config
from fleetrules_shim.checkout.config_file import ConfigFile
from fleetrules_shim.system import files, sandbox
from fleetrules_shim.system.files import UnknownError, same_path
from fleetrules_shim.system.git import common_git_dir, tree_of


def find_checkout(start: Path, *, installing: bool = False) -> Path:
    """The worktree around `start`. One that is not installed stands for the one that is.

    `installing` makes any worktree but a lane's a checkout of its own.
    """
    start = start.resolve()
    roots = (folder for folder in (start, *start.parents) if (folder / ".git").exists())
    # An exported copy has no .git, and the fleet's test suite needs none.
    root = start if (start / "scripts/fleet").is_dir() else next(roots, None)
    if root is None or not start.is_dir():
        raise UnknownError(start, "not inside a git checkout")
    if sandbox.is_private_clone(root):
        return Path(sandbox.read_clone(root).checkout)
    common = common_git_dir(root)
    if common is None or (
        not _is_a_lanes(root) and (installing or config.has_entry(root, earlier=False))
    ):
        return root
    found = _installed_worktrees(common)
    if len(found) > 1 and _is_a_lanes(root):
        found = [each for each in found if _has_lanes_in(each, root.parent)] or found
    if not found or root in found:
        return root
    if len(found) > 1 and not same_path(found[0] / ".git", common):
        raise UnknownError(root, f"could mean {found[0]} or {found[1]}; give --checkout DIR")
    return found[0]


def _installed_worktrees(common: Path) -> list[Path]:
    """A repository's worktrees that have an entry or a table, the main one first."""
    listed = files.or_default(list[Path](), lambda: ConfigFile().checkouts())
    trees = [common.parent, *filter(None, map(tree_of, common.glob("worktrees/*"))), *listed]
    ours = [t for t in dict.fromkeys(trees) if same_path(common_git_dir(t) or t, common)]
    # An earlier release left its note wherever `tick` ran, so a table outranks that.
    earlier = not any(tree in listed for tree in ours)
    installed = (tree for tree in ours if tree in listed or config.has_entry(tree, earlier=earlier))
    return [tree for tree in installed if not _is_a_lanes(tree)]


def _is_a_lanes(folder: Path) -> bool:
    return bool(re.fullmatch(r"lane-gh\d+", folder.name))


def _has_lanes_in(checkout: Path, folder: Path) -> bool:
    return same_path(config.folders_of(checkout, os.environ, ConfigFile()).lane_root, folder)
