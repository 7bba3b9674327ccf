"""The guard's `gh`, started as an agent's shell starts it. On Windows it is an .exe."""

import json
import os
import subprocess
import sys

import pytest
from distlib.scripts import ScriptMaker, enquote_executable

from fleetrules.agents.confinement.origin import Origin
from fleetrules_shim.lane import guard
from fleetrules_shim.system import programs

ECHO = "import json, sys\nprint(json.dumps([sys.argv[1:], sys.stdin.read()]))\nsys.exit(4)\n"
ADDRESS = "https://github.localhost/acme/app"


@pytest.fixture
def gh(tmp_path):
    """Calls the first gh on a lane's PATH. The real one prints what it was given."""
    maker = ScriptMaker(None, str(tmp_path))
    maker.set_mode, maker.variants, maker.script_template = True, {""}, ECHO
    maker.executable = enquote_executable(sys.executable)
    maker.make("gh = any:thing")
    environ = guard.install(
        tmp_path / "it's 100% 規則",
        os.environ | {"PATH": os.pathsep.join([str(tmp_path), os.environ["PATH"]])},
        Origin(ADDRESS, (), ADDRESS),
        repository="acme/app",
        branch="fleet/gh7",
        refusals=str(tmp_path / "refused"),
    )

    def call(*words, stdin=""):
        command = programs.command_for(["gh", *words], environ)
        return subprocess.run(command, env=environ, input=stdin, capture_output=True, text=True)

    return call


def test_what_is_allowed_reaches_gh_unchanged(gh, tmp_path):
    words = ["pr", "create", "--body", 'Two\nlines, "quoted" & 100%PATH% 規則\\', "--title", ""]
    ran = gh(*words, stdin="a body")
    assert (ran.returncode, json.loads(ran.stdout)) == (4, [words, "a body"])
    assert not (tmp_path / "refused").exists()


def test_a_query_on_stdin_is_checked_and_still_sent(gh):
    words = ["api", "graphql", "-F", "query=@-"]
    assert json.loads(gh(*words, stdin="{ viewer }").stdout) == [words, "{ viewer }"]
    assert gh(*words, stdin="mutation { x }").stdout == ""


def test_a_refusal_is_told_and_noted(gh, tmp_path):
    ran = gh("pr", "merge", "9")
    assert (ran.returncode, ran.stdout) == (1, "")
    assert ran.stderr.startswith("fleetrules refused `gh pr merge`. A lane does not merge")
    assert (tmp_path / "refused").read_bytes() == b"gh pr merge\n"
