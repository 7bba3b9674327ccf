"""Programs that some tests need and that a machine may lack."""

import os
import shutil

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
