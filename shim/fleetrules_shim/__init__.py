"""Gathers a wake's inputs, runs its plan and prints. Every decision is the library's.

`gather` and `recorded_wakes` are the whole public API.
"""

from typing import TYPE_CHECKING

__all__ = ["gather", "recorded_wakes"]

if TYPE_CHECKING:
    from fleetrules_shim.preview import gather, recorded_wakes
else:
    # On demand, so that a supervisor or a `--help` does not load the whole shim.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from fleetrules_shim import preview

        return getattr(preview, name)
