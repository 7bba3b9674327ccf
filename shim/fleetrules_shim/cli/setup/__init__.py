"""Putting fleetrules on a machine, and checking that it can work there."""
