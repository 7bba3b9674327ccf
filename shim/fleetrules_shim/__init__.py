"""Gathers a wake's inputs, runs its plan and prints. Every decision is the library's.

`gather` is the whole public API.
"""

from fleetrules_shim.wiring.preview import gather

__all__ = ["gather"]
