"""The process that runs one turn, and the files that it leaves."""
