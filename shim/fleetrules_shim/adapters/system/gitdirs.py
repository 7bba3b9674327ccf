"""Where git keeps a working tree's records, read from its files: no process, and no listing."""

import os
from pathlib import Path

from fleetrules_shim.adapters.system import paths


def own(tree: Path) -> Path | None:
    """The folder with this tree's HEAD and index. It may have been deleted since."""
    link = tree / ".git"
    if os.path.isfile(link):
        return _named_in(link, prefix="gitdir: ")
    return link if os.path.exists(link) else None


def common(tree: Path) -> Path | None:
    """The folder with the refs, which all worktrees of a repository share."""
    records = own(tree)
    return records and (_named_in(records / "commondir") or records)


def tree_of(records: Path) -> Path | None:
    """The linked worktree that these records were made for, even if it is gone."""
    link = _named_in(records / "gitdir")
    return link and link.parent


def _named_in(file: Path, prefix: str = "") -> Path | None:
    try:
        with file.open("rb") as opened:
            line = os.fsdecode(opened.readline(8192)).rstrip("\r\n")
        if not line.startswith(prefix) or line == prefix:
            return None
        return (file.parent / paths.native(line.removeprefix(prefix), {})).resolve()
    except (OSError, ValueError):
        return None
