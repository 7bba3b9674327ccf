"""Locks between processes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def locked(path: Path, wait_seconds: float = 0) -> Iterator[bool]:
    """Take a lock that the system frees if we die. Yields whether we got it in time."""
    lock = FileLock(path)
    with ExitStack() as stack:
        with suppress(Timeout):
            stack.enter_context(lock.acquire(timeout=wait_seconds))
        yield lock.is_locked
