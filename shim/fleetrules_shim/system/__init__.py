"""Files, programs, processes and the clock, with all that differs on Windows."""
