"""Lanes as detached processes in worktrees on this machine."""
