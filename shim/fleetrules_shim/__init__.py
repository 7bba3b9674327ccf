"""Gathers a wake's inputs, runs its plan and prints. Every decision is the library's.

`gather` is the whole public API.
"""

from typing import TYPE_CHECKING

__all__ = ["gather"]

if TYPE_CHECKING:
    from fleetrules_shim.preview import gather
else:
    # On demand, so that a supervisor or a `--help` does not load the whole shim.
    def __getattr__(name: str) -> object:
        if name != "gather":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from fleetrules_shim.preview import gather

        return gather
