"""A small fleet on an embedded board."""
