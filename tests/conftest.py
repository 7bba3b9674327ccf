"""Keeps every test away from a real board and from the user's own state."""

import os
import shutil
import signal
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from tests.support.programs import REAL_PATH

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl+C ignored, and every program that a test starts
# would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

_FOREIGN = ("EDDA_", "GH_", "GITHUB_", "GIT_", "XDG_", "FLEETRULES_")


@pytest.fixture(scope="session")
def bare_path(tmp_path_factory):
    """A PATH with git and sh on it, and neither gh nor edda."""
    git = shutil.which("git", path=REAL_PATH)
    if sys.platform == "win32":
        system = Path(os.environ["SYSTEMROOT"], "System32")
        return os.pathsep.join([str(system), *([str(Path(git).parent)] if git else [])])
    folder = tmp_path_factory.mktemp("bin")
    for name in ("git", "sh"):
        (folder / name).symlink_to(shutil.which(name, path=REAL_PATH))
    return str(folder)


@pytest.fixture
def home(isolated_environment):
    return isolated_environment


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path_factory, monkeypatch, bare_path):
    """Returns the new home. A parameter replaces a fixture of its name, so this name is long."""
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(_FOREIGN):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "TMPDIR", "GH_CONFIG_DIR", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(folder))
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GH_HOST", "github.localhost")
    monkeypatch.setenv("PATH", bare_path)
    with mock.patch.dict(os.environ):  # a verb that runs in this process adds its keys
        yield folder
