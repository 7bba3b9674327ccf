"""A wake in words that a reviewer can judge alone: the text of `snapshots/`."""
