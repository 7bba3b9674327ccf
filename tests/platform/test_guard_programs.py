"""The guard's `gh` and `git`, started as an agent's shell starts them. On Windows each is .exe."""

import json
import os
import subprocess
import sys
from functools import partial

import pytest
from distlib.scripts import ScriptMaker, enquote_executable

from fleetrules.agents.confinement.guard import Desk
from fleetrules.agents.confinement.origin import Remote
from fleetrules_shim.lane import guard
from fleetrules_shim.system import programs

# Asked for its repository, it names the folder that it runs in.
ECHO = """\
import json, os, sys
if "rev-parse" in sys.argv:
    print(os.path.abspath(sys.argv[2] if sys.argv[1] == "-C" else "."))
else:
    print(json.dumps([sys.argv[1:], sys.stdin.read()]))
    sys.exit(4)
"""
ADDRESS = "https://github.localhost/acme/app"


@pytest.fixture
def call(tmp_path):
    """Calls the first gh or git on a lane's PATH. The real ones print what they were given."""
    maker = ScriptMaker(None, str(tmp_path))
    maker.set_mode, maker.variants, maker.script_template = True, {""}, ECHO
    maker.executable = enquote_executable(sys.executable)
    maker.make_multiple(["gh = any:thing", "git = any:thing"])
    for name in ("ours", "other"):
        (tmp_path / name).mkdir()
    environ = guard.install(
        tmp_path / "it's 100% 規則",
        os.environ | {"PATH": os.pathsep.join([str(tmp_path), os.environ["PATH"]])},
        Remote(ADDRESS, (), ADDRESS),
        repository="acme/app",
        desk=Desk("fleet/gh7", branches=["mine"], aliases={"pop": "stash pop"}),
        refusals=str(tmp_path / "refused"),
        git_folder=(tmp_path / "ours").as_posix(),
    )

    def call(*words, stdin=""):
        command, how = programs.command_for(words, environ), {"capture_output": True, "text": True}
        return subprocess.run(command, env=environ, input=stdin, cwd=tmp_path / "ours", **how)

    return call


@pytest.fixture
def gh(call):
    return partial(call, "gh")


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


@pytest.mark.parametrize(
    "words",
    [
        ["commit", "-m", 'Two\nlines, "stash" & 100%PATH% 規則\\', ""],
        ["stash", "list"],
        ["-C", "../other", "stash", "clear"],
    ],
    ids=["unjudged", "allowed", "in another repository"],
)
def test_what_is_allowed_reaches_git_unchanged(call, tmp_path, words):
    ran = call("git", *words, stdin="a patch")
    assert (ran.returncode, json.loads(ran.stdout)) == (4, [words, "a patch"])
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize(
    ("line", "noted"),
    [
        ("-c a=b stash", "git stash"),
        ("pop", "git stash pop"),
        ("remote set-url origin x", "git remote set-url"),
        ("config remote.origin.url x", "git config"),
        ("branch -qD mine", "git branch -qD"),
        ("checkout -B mine", "git checkout -B"),
        ("switch --force-create mine", "git switch --force-create"),
        ("update-ref -d refs/stash", "git update-ref -d"),
        ("reflog delete stash@{0}", "git reflog delete"),
        ("worktree remove ../lane-gh8", "git worktree remove"),
    ],
)
def test_each_of_gits_rules_is_asked(call, tmp_path, line, noted):
    ran = call("git", *line.split())
    assert (ran.returncode, ran.stdout, f"refused `{noted}`" in ran.stderr) == (1, "", True)
    assert (tmp_path / "refused").read_text() == f"{noted}\n"
