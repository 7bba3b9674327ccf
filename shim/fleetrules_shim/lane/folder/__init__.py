"""A lane's folder, which is a worktree or a private clone, from its making to its removal."""
