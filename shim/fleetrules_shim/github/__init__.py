"""The board, through `gh`."""
