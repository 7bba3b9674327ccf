"""A lane's git worktree: making it without losing anything, and seeing what is in it."""

from fleetrules_shim.adapters.worktrees.contents import fingerprint, inspect
from fleetrules_shim.adapters.worktrees.folders import foreign_folders
from fleetrules_shim.adapters.worktrees.making import prepare

__all__ = ["fingerprint", "foreign_folders", "inspect", "prepare"]
