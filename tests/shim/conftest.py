import os
import subprocess

import pytest

from fleetrules_shim.cli.main import main


@pytest.fixture
def git():
    def run(folder, *arguments):
        return subprocess.check_output(["git", "-C", folder, *arguments], text=True).strip()

    return run


@pytest.fixture
def checkout(tmp_path, git, monkeypatch):
    """A clone whose origin's default branch is `trunk`, and the current folder."""
    seed, folder = tmp_path / "seed", tmp_path / "my 100% $checkout"
    seed.mkdir()
    (seed / "a.txt").write_text("a")
    for step in ("init -q -b trunk", "add .", "commit -q -m Start"):
        git(seed, *step.split())
    git(tmp_path, "clone", "-q", "seed", folder.name)
    monkeypatch.chdir(folder)
    return folder.resolve()


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a verb in this process, where no gh is to be found."""
    monkeypatch.setitem(os.environ, "COLUMNS", "80")

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run
