"""Which program a name means, and how its arguments reach it."""

import json
import os
import shutil
import sys
import venv
from pathlib import Path

import pytest

from fleetrules_shim.system import programs
from tests.platform.helpers import PATIENCE, WINDOWS, posix_only, windows_only
from tests.support.build import raised

EXE = ".exe" if WINDOWS else ""
ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"


def put(path, text="#!/bin/sh\n", mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(mode)
    return path


def on_path(*folders):
    return {**os.environ, "PATH": os.pathsep.join(map(str, folders))}


def arguments_seen(argv, environ):
    finished = programs.run(argv, environ, PATIENCE)
    assert (finished.code, finished.err) == (0, "")
    return json.loads(finished.out)


@pytest.fixture(scope="module")
def python_as_sh(tmp_path_factory):
    """A folder with an `sh.exe` that is Python, to which a `#!` line is a comment."""
    folder = tmp_path_factory.mktemp("shell")
    venv.create(folder)
    shutil.copy(folder / "Scripts/python.exe", folder / "Scripts/sh.exe")
    return folder / "Scripts"


@pytest.fixture
def batch(tmp_path):
    """`tool.cmd`, which hands its arguments on as npm's do."""
    script = put(tmp_path / "echo.py", ECHO)
    return put(tmp_path / "a b & c/tool.cmd", f'@"{sys.executable}" "{script}" %*\n')


def test_the_first_match_wins(tmp_path):
    first, second = (put(tmp_path / name / f"tool{EXE}") for name in "ab")
    assert programs.find("tool", on_path(tmp_path / "none", first.parent, second.parent)) == first
    assert programs.find("tool", on_path(second.parent, first.parent)) == second


def test_a_folder_of_that_name_is_no_match(tmp_path):
    (tmp_path / "a/tool").mkdir(parents=True)
    real = put(tmp_path / f"b/tool{EXE}")
    assert programs.find("tool", on_path(tmp_path / "a", real.parent)) == real


def test_a_path_is_not_looked_for_on_path(tmp_path):
    named, other = (put(tmp_path / name / f"tool{EXE}") for name in "ab")
    assert programs.find(str(tmp_path / "a/tool"), on_path(other.parent)) == named
    assert programs.find(str(tmp_path / "c/tool"), on_path(other.parent)) is None


@pytest.mark.parametrize("path", [None, "", os.pathsep, '""', "elsewhere"])
def test_the_current_folder_is_not_searched(tmp_path, monkeypatch, path):
    put(tmp_path / f"tool{EXE}")
    monkeypatch.chdir(tmp_path)
    environ = {} if path is None else {"PATH": path}
    refusal = raised(programs.run, ["tool"], environ, PATIENCE)
    assert (refusal.kind, str(refusal)) == ("missing", "tool is not on PATH")


def test_a_stub_that_cannot_run_is_not_skipped_for_the_real_program(tmp_path):
    stub, real = put(tmp_path / "stubs/tool", mode=0o644), put(tmp_path / f"real/tool{EXE}")
    refusal = raised(programs.run, ["tool"], on_path(stub.parent, real.parent), PATIENCE)
    assert (refusal.kind, str(refusal)) == (
        "unrunnable",
        f"{stub} is a script, and sh is not on PATH",
    )


def test_a_stub_before_the_real_program_runs_through_sh(tmp_path, request):
    shell = request.getfixturevalue("python_as_sh") if WINDOWS else os.environ["PATH"]
    text = f"#!/bin/sh\n{ECHO}" if WINDOWS else f"#!/bin/sh\n'{sys.executable}' -c '{ECHO}' \"$@\""
    stub, real = put(tmp_path / "the stubs/tool", text, 0o644), put(tmp_path / f"real/tool{EXE}")
    words = ["a b", "", 'say "x"', "it's", "{a,b}", "*", "C:\\x\\", '\\"', "規則"]
    assert arguments_seen(["tool", *words], on_path(stub.parent, real.parent, shell)) == words


@windows_only
def test_every_word_for_sh_is_quoted(tmp_path):
    """Git Bash expands `*`, `{}` and `'` in any word of its command line that is not."""
    shell, stub = put(tmp_path / "sh.exe"), put(tmp_path / "tool")
    command = programs.command_for(["tool", "it's", "{a,b}"], on_path(tmp_path))
    assert command == f'"{shell}" "{stub.as_posix()}" "it\'s" "{{a,b}}"'


@posix_only
def test_a_stub_whose_interpreter_is_missing_is_unrunnable(tmp_path):
    put(tmp_path / "tool", "#!/no/such/shell\n")
    assert raised(programs.run, ["tool"], on_path(tmp_path), PATIENCE).kind == "unrunnable"


@windows_only
def test_a_quoted_path_entry_is_searched(tmp_path):
    tool = put(tmp_path / "a b/tool.exe")
    assert programs.find("tool", on_path(f'"{tool.parent}"')) == tool


@windows_only
@pytest.mark.parametrize(
    "word", ["a&echo x", "a|b", "a>b", "a^b", "(a)", "!PATH!", "", "C:\\x\\", "C:\\x\\\\"]
)
def test_a_batch_file_gets_each_argument_whole(batch, word):
    assert arguments_seen(["tool", word, "next"], on_path(batch.parent)) == [word, "next"]


@windows_only
@pytest.mark.parametrize("word", ['a"&echo x', "%PATH%", "a\nb", "a\rb"])
def test_a_batch_file_is_refused_what_quotes_cannot_tame(batch, word):
    refusal = raised(programs.run, ["tool", word], on_path(batch.parent), PATIENCE)
    assert refusal.kind == "unrunnable"
    assert str(refusal).startswith(f"{batch} is a batch file")


@windows_only
def test_without_sh_a_script_runs_as_the_batch_file_beside_it(batch):
    put(batch.with_suffix(""))
    assert arguments_seen(["tool", "x"], on_path(batch.parent)) == ["x"]


@windows_only
def test_cmd_is_named_in_full_even_without_comspec(batch):
    """Windows would look for a bare `cmd.exe` in the current folder first."""
    environ = on_path(batch.parent)
    del environ["COMSPEC"]
    shell = programs.command_for(["tool"], environ).split('"')[1]
    assert Path(shell) == Path(os.environ["SYSTEMROOT"], "System32/cmd.exe")


def npm_launcher(folder, last_line):
    head = "@ECHO off\nGOTO start\n:find_dp0\nSET dp0=%~dp0\nEXIT /b\n:start\nCALL :find_dp0\n"
    return put(folder / "tool.cmd", f"{head}{last_line} %*\n")


@pytest.mark.parametrize("flags", ["", "--no-warnings"])
def test_an_npm_launcher_stands_for_node_and_its_script(tmp_path, flags):
    run = rf'''SET "_prog=node"
& "%_prog%" {flags} "%dp0%\node_modules\@a\cli.js"'''
    launcher, node = npm_launcher(tmp_path, run), put(tmp_path / "nodejs/node.exe")
    wanted = [str(node), *flags.split(), str(tmp_path / "node_modules/@a/cli.js")]
    for name in (launcher, launcher.with_suffix("")):
        assert programs.behind_npm_launcher(name, on_path(node.parent)) == wanted
    assert programs.behind_npm_launcher(launcher, on_path(tmp_path / "none")) is None


def test_another_batch_file_is_not_taken_for_npms(batch):
    assert programs.behind_npm_launcher(batch, os.environ) is None


@windows_only
def test_a_program_behind_an_npm_launcher_gets_any_argument(python_as_sh):
    folder = python_as_sh.parent
    npm_launcher(folder, r'"%dp0%\Scripts\python.exe"  ')
    words = ['a="b"', "%PATH%", "Bash(git *)", "a&b"]
    assert arguments_seen(["tool", "-c", ECHO, *words], on_path(folder)) == words
