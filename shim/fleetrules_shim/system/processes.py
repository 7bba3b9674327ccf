"""Processes: knowing one again, starting one that outlives us, and ending all its descendants."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

import psutil
from psutil import Process

from fleetrules_shim.system.files import WINDOWS, or_default

# Process ids are reused, so a process is its id together with its creation time in milliseconds.
Identity = tuple[int, int]
# Linux derives the time from its boot time, which drifts. Windows is exact, and reuses ids at once.
_SAME_MOMENT_MS = 0 if WINDOWS else 1000
_NEW_GROUP = 0x200
_NO_WINDOW_NEW_GROUP = 0x08000000 | 0x00000200
_BREAK_AWAY_FROM_JOB = 0x01000000
_SUSPENDED = 0x00000004  # until it is in the job, or its first child could escape
_SET_CHILD_SUBREAPER = 36


def identify(pid: int) -> Identity:
    try:
        return pid, round(psutil.Process(pid).create_time() * 1000)
    except psutil.Error:
        return pid, 0  # it has ended already


def living(
    identities: Iterable[Identity], is_ours: Callable[[Process], bool] = lambda _: False
) -> list[Process]:
    """Those of these processes that still run.

    A step of the clock moves every creation time on Linux. So where the time differs, `is_ours`
    may still know the process by some other sign.
    """
    found = []
    for pid, created in identities:
        with suppress(psutil.NoSuchProcess, ValueError, OverflowError):  # or no process can have it
            process = psutil.Process(pid)
            same = created and abs(identify(pid)[1] - created) <= _SAME_MOMENT_MS
            if (same or is_ours(process)) and _is_alive(process):
                found.append(process)
    return found


def others() -> list[Process]:
    """Every process but this one."""
    return [process for process in psutil.process_iter() if process.pid != os.getpid()]


def bearing(variable: str, value: str) -> list[Process]:
    """The living processes that inherited this variable, even if their parent has died."""
    return [each for each in others() if variable_of(each, variable) == value and _is_alive(each)]


def variable_of(process: Process, name: str) -> str:
    with suppress(psutil.Error, OSError):
        return process.environ().get(name, "")
    return ""


def command_of(process: Process) -> list[str]:
    with suppress(psutil.Error, OSError):
        return process.cmdline()
    return []


def works_in(process: Process, folder: str) -> bool:
    with suppress(psutil.Error, OSError):
        return Path(os.path.realpath(process.cwd())).is_relative_to(os.path.realpath(folder))
    return False


def end(roots: Iterable[Process]) -> bool:
    """End these, in order, and their descendants. Returns whether all are gone."""
    doomed: dict[int, Process] = {}
    for root in roots:
        with suppress(psutil.Error):
            doomed |= {process.pid: process for process in (root, *root.children(recursive=True))}
    doomed.pop(os.getpid(), None)
    for send in (psutil.Process.terminate, psutil.Process.kill):
        for process in doomed.values():
            with suppress(psutil.Error):
                send(process)
        give_up = time.monotonic() + 2
        while time.monotonic() < give_up:
            if not any(map(_is_alive, doomed.values())):
                return True
            time.sleep(0.02)
    return False


def end_all(find: Callable[[], Iterable[Process]]) -> bool:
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
) -> subprocess.Popen[bytes]:
    """Start a program that outlives us.

    It gets none of our streams, or the wrapper's pipe would stay open for as long as it lives.
    """

    def start(flags: int) -> subprocess.Popen[bytes]:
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
        return start(_NO_WINDOW_NEW_GROUP | _BREAK_AWAY_FROM_JOB)
    except PermissionError:  # Task Scheduler's job allows no breaking away
        return start(_NO_WINDOW_NEW_GROUP)


def start_apart(
    argv: list[str], environ: Mapping[str, str], output: IO[bytes] | None
) -> subprocess.Popen[bytes]:
    """Start a program that a Ctrl+C for us does not reach. Without `output` it prints as we do."""
    return subprocess.Popen(
        argv,
        env=environ,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=not WINDOWS,
        creationflags=_NEW_GROUP if WINDOWS else 0,
    )


@contextmanager
def stop_signals() -> Iterator[list[float]]:
    """Keep signals from ending us. Yields a list that gains the time of each."""
    times: list[float] = []
    names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    heeded = (n for n in numbers if signal.getsignal(n) != signal.SIG_IGN)  # as under nohup
    before = {n: signal.signal(n, lambda *_: times.append(time.monotonic())) for n in heeded}
    try:
        yield times
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_alive(process: Process) -> bool:
    try:
        return process.is_running() and (WINDOWS or process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


def _descends_from(roots: Collection[Process], process: Process) -> bool:
    with suppress(psutil.Error):
        return bool(roots) and any(each in roots for each in (process, *process.parents()))
    return False


class Family:
    """The programs that we start, and everything that they start, however it detaches itself.

    Linux hands their orphans to us, and Windows keeps them in a job. Elsewhere only the session and
    the inherited `variable`, set to `value`, tell them from the rest. Make at most one in a
    process.
    """

    def __init__(self, variable: str, value: str) -> None:
        self._variable, self._value = variable, value
        self._started: list[subprocess.Popen[bytes]] = []
        if sys.platform == "win32":
            from fleetrules_shim.system.windows_job import WindowsJob

            self._job = WindowsJob()
        elif sys.platform == "linux":
            ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))

    def start(
        self, command: list[str] | str, cwd: str, environ: Mapping[str, str], stdin: BinaryIO
    ) -> subprocess.Popen[bytes]:
        """Start a member in a session and group of its own, so its `kill 0` does not reach us."""
        process = subprocess.Popen(
            command,
            bufsize=0,
            cwd=cwd,
            env={**environ, "PWD": cwd, self._variable: self._value},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=not WINDOWS,
            creationflags=_NO_WINDOW_NEW_GROUP | _SUSPENDED if WINDOWS else 0,
        )
        self._started.append(process)
        if sys.platform == "win32":
            self._job.add(process.pid)
            psutil.Process(process.pid).resume()
        return process

    def collect_orphans(self) -> None:
        """Wait for the orphans that have ended, which would otherwise look alive as zombies."""
        if sys.platform == "linux":
            awaited = {process.pid for process in self._started if process.returncode is None}
            with suppress(ChildProcessError):
                if os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    for pid in {child.pid for child in _children_apart()} - awaited:
                        os.waitpid(pid, os.WNOHANG)

    def end(self, spare: Collection[Process] = ()) -> None:
        """End all members, gently first where possible, so an agent can say what it spent.

        Those to `spare` stay, with their descendants.
        """
        if sys.platform == "win32" and not spare:
            self._job.end()
        end_all(lambda: [each for each in self.members() if not _descends_from(spare, each)])
        self.collect_orphans()

    def members(self) -> list[Process]:
        found = bearing(self._variable, self._value)
        if sys.platform == "linux":
            return found + _children_apart()
        if sys.platform != "win32":
            sessions = {process.pid for process in self._started}
            found += [each for each in psutil.process_iter() if _session(each.pid) in sessions]
        return found


if sys.platform != "win32":

    def _children_apart() -> list[Process]:
        """Our children in other sessions. That leaves out only our own calls of git."""
        ours = os.getsid(0)
        return [child for child in psutil.Process().children() if _session(child.pid) != ours]

    def _session(pid: int) -> int | None:
        return or_default(None, lambda: os.getsid(pid))
