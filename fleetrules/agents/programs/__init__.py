"""One module for each program that may run a turn."""
