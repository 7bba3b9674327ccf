"""Worktrees, the detached supervisor, and receipts."""
