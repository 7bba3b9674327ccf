"""Programs that some tests need and that a machine may lack."""

import os
import shutil
import subprocess

import pytest

REAL_PATH = os.environ["PATH"]
# `.ci/run` names the programs that it has installed, so that their tests cannot skip unseen.
_REQUIRED = os.environ.get("REQUIRED_PROGRAMS", "").split()


def need(name):
    """The program's path, or a skip that says what is missing."""
    found = shutil.which(name, path=REAL_PATH)
    if found is None:
        (pytest.fail if name in _REQUIRED else pytest.skip)(f"{name} is not installed")
    return found


def need_sandbox():
    """bwrap's path, or a skip that says why it cannot run here."""
    bwrap = need("bwrap")
    words = ["--unshare-all", "--share-net", "--ro-bind", "/", "/", "--proc", "/proc", "/bin/true"]
    if complaint := subprocess.run([bwrap, *words], capture_output=True, text=True).stderr:
        pytest.skip(f"bwrap cannot run here: {complaint}")
    return bwrap
