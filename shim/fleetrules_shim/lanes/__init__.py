"""Keeps the module name by which wakes of every release start a supervisor."""
