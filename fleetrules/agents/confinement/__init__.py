"""Keeps a lane to its own branch and folder: the guard's rules, its git settings, the sandbox."""
