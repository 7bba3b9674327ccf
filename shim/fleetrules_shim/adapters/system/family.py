"""Programs that we start, and everything that they start, however it detaches itself.

Linux hands their orphans to us, and Windows keeps them in a job. Elsewhere only the process group
and an inherited variable tell them from the rest.
"""

import ctypes
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import BinaryIO

import psutil

from fleetrules_shim.adapters.system import processes, programs
from fleetrules_shim.adapters.system.paths import WINDOWS

if sys.platform == "win32":
    from fleetrules_shim.adapters.system.windows_job import WindowsJob

_SET_CHILD_SUBREAPER = 36
_SUSPENDED = 0x00000004  # until it is in the job, or its first child could escape


class Family:
    """One for each process. Every member inherits `variable`, set to `value`."""

    def __init__(self, variable: str, value: str) -> None:
        self._variable, self._value = variable, value
        self._started: list[subprocess.Popen[bytes]] = []
        if sys.platform == "win32":
            self._job = WindowsJob()
        elif sys.platform == "linux":
            ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))

    def start(
        self, command: programs.Command, cwd: str, environ: Mapping[str, str], stdin: BinaryIO
    ) -> "subprocess.Popen[bytes]":
        """In a session and a group of its own, so that its `kill 0` does not reach us."""
        process = subprocess.Popen(
            command,
            bufsize=0,
            cwd=cwd,
            env={**environ, "PWD": cwd, self._variable: self._value},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=not WINDOWS,
            creationflags=processes.NO_WINDOW_NEW_GROUP | _SUSPENDED if WINDOWS else 0,
        )
        self._started.append(process)
        if sys.platform == "win32":
            self._job.add(process.pid)
            psutil.Process(process.pid).resume()
        return process

    def collect_orphans(self) -> None:
        """An orphan that has ended stays a zombie, and looks alive to others, until we ask."""
        if sys.platform == "linux":
            awaited = {process.pid for process in self._started if process.returncode is None}
            with suppress(ChildProcessError):
                if os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    for pid in {child.pid for child in _children_apart()} - awaited:
                        os.waitpid(pid, os.WNOHANG)

    def end(self) -> None:
        """Asks first, where the system can, so that an agent may still say what it spent."""
        if sys.platform == "win32":
            self._job.end()
        processes.end_all(self._members)
        self.collect_orphans()

    def _members(self) -> list[psutil.Process]:
        found = processes.bearing(self._variable, self._value)
        if sys.platform == "linux":
            return found + _children_apart()
        if sys.platform != "win32":
            sessions = {process.pid for process in self._started}
            found += [each for each in psutil.process_iter() if _session(each.pid) in sessions]
        return found


if sys.platform != "win32":

    def _children_apart() -> list[psutil.Process]:
        """Our own calls of git run in our session, which no member can join."""
        ours = os.getsid(0)
        return [child for child in psutil.Process().children() if _session(child.pid) != ours]

    def _session(pid: int) -> int | None:
        try:
            return os.getsid(pid)
        except OSError:
            return None
