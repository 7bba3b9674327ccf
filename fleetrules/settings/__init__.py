"""Which settings exist, and whose value wins."""
