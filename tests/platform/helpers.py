"""Real processes for the tests, and waiting for them without guessing how long they take."""

import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

from fleetrules_shim.system import files

WINDOWS = sys.platform == "win32"
PATIENCE = 120  # only a test that fails waits this long
windows_only = pytest.mark.skipif(not WINDOWS, reason="only Windows does this")
posix_only = pytest.mark.skipif(WINDOWS, reason="Windows does not do this")


def until(condition):
    give_up = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return value


def is_alive(process):
    try:
        return process.is_running() and (WINDOWS or process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def kill(process):
    process.kill()
    until(lambda: not is_alive(process))


class Stage:
    """Runs code in `actor.py`. Whatever lingers there leaves by itself when the test ends."""

    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def command(self, code):
        actor = Path(__file__).with_name("actor.py")
        return [sys.executable, str(actor), str(self.folder), textwrap.dedent(code)]

    def start(self, code, **options):
        self._started.append(
            subprocess.Popen(self.command(code), stdin=subprocess.DEVNULL, **options)
        )
        return self._started[-1]

    def run(self, code, **options):
        """Returns once the actor has ended and nobody holds its pipes."""
        return subprocess.run(
            self.command(code), input=b"", capture_output=True, timeout=PATIENCE, **options
        )

    def heard(self, name):
        until((self.folder / name).exists)
        return files.read_text(self.folder / name)

    def process(self, name):
        """Not `Popen.pid`, which on Windows is the virtual environment's launcher."""
        return psutil.Process(int(self.heard(name)))

    def is_gone(self, name):
        try:
            return not is_alive(self.process(name))
        except psutil.NoSuchProcess:
            return True

    def cue(self, name):
        (self.folder / name).touch()

    def close(self):
        self.cue("over")
        for process in self._started:
            process.wait(PATIENCE)
