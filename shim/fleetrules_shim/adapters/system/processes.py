"""Knowing a process again, starting one that outlives us, and ending a whole tree."""

import os
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from fleetrules_shim.adapters.system.paths import WINDOWS

# Process ids are reused, so a process is its id together with its creation time in milliseconds.
Identity = tuple[int, int]
# Linux derives the time from its boot time, which drifts. Windows is exact, and reuses ids at once.
_SAME_MOMENT_MS = 0 if WINDOWS else 1000
NO_WINDOW_NEW_GROUP = 0x08000000 | 0x00000200
_BREAK_AWAY_FROM_JOB = 0x01000000


def identify(pid: int) -> Identity:
    try:
        return pid, round(psutil.Process(pid).create_time() * 1000)
    except psutil.Error:
        return pid, 0  # it has ended already


def living(
    identities: Iterable[Identity], is_ours: Callable[[psutil.Process], bool] = lambda _: False
) -> list[psutil.Process]:
    """Those of these processes that still run.

    A step of the clock moves every creation time on Linux. So where the time differs, `is_ours`
    may still know the process by some other sign.
    """
    found = []
    for pid, created in identities:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            same = created and abs(identify(pid)[1] - created) <= _SAME_MOMENT_MS
            if (same or is_ours(process)) and _is_alive(process):
                found.append(process)
    return found


def others() -> list[psutil.Process]:
    return [process for process in psutil.process_iter() if process.pid != os.getpid()]


def bearing(variable: str, value: str) -> list[psutil.Process]:
    """Processes known by what they inherited, even after their parent died."""
    return [each for each in others() if bears(each, variable, value) and _is_alive(each)]


def bears(process: psutil.Process, variable: str, value: str) -> bool:
    with suppress(psutil.Error, OSError):
        return process.environ().get(variable) == value
    return False


def end(roots: Iterable[psutil.Process]) -> bool:
    """End these, in order, and their descendants. Returns whether all are gone."""
    doomed: dict[int, psutil.Process] = {}
    for root in roots:
        with suppress(psutil.Error):
            doomed |= {process.pid: process for process in (root, *root.children(recursive=True))}
    doomed.pop(os.getpid(), None)
    for signal in (psutil.Process.terminate, psutil.Process.kill):
        for process in doomed.values():
            with suppress(psutil.Error):
                signal(process)
        give_up = time.monotonic() + 2
        while time.monotonic() < give_up:
            if not any(map(_is_alive, doomed.values())):
                return True
            time.sleep(0.02)
    return False


def end_all(find: Callable[[], Iterable[psutil.Process]]) -> bool:
    """End all that are found, even one that was started while the others died."""
    for _ in range(6):
        if not (doomed := list(filter(_is_alive, find()))):
            return True
        if not end(doomed):
            return False
    return False


def end_tree(pid: int) -> None:
    with suppress(psutil.Error):
        end([psutil.Process(pid)])


def start_detached(
    argv: list[str], cwd: Path, environ: Mapping[str, str], stdin: int = subprocess.DEVNULL
) -> "subprocess.Popen[bytes]":
    """It holds none of our streams, or the wrapper's pipe would stay open while it lives."""

    def start(flags: int) -> "subprocess.Popen[bytes]":
        null = subprocess.DEVNULL
        return subprocess.Popen(
            argv,
            cwd=cwd,
            env=environ,
            stdin=stdin,
            stdout=null,
            stderr=null,
            start_new_session=not WINDOWS,
            creationflags=flags,
        )

    if not WINDOWS:
        return start(0)
    try:
        return start(NO_WINDOW_NEW_GROUP | _BREAK_AWAY_FROM_JOB)
    except PermissionError:  # Task Scheduler's job allows no breaking away
        return start(NO_WINDOW_NEW_GROUP)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and (WINDOWS or process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True
