"""The board, through `gh`."""

CACHE_FILE = "board-cache.json"  # in the state folder
