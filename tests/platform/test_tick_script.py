"""`manager-tick.sh`, under the shells and with the paths and line ends that it meets."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fleetrules_shim.cli.install import SCRIPT, script_bytes
from tests.platform.helpers import PATIENCE, posix_only
from tests.support.programs import need

pytestmark = posix_only  # the stand-in for Python is a script, and the paths are spelled for Unix
HANDOVER = ["-E", "-P", "-m", "fleetrules_shim.cli.script"]


class Tick:
    """A checkout with the script in it, and a Python that only prints its arguments."""

    def __init__(self, shell, line_end, checkout):
        self.shell, self.checkout, self.script = shell, checkout, checkout / SCRIPT
        self.script.parent.mkdir(parents=True)
        self.script.write_bytes(script_bytes().replace(b"\n", line_end))
        self.python = checkout / "the python"
        echo = "import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(7)"
        self.python.write_text(f"#!/bin/sh\nexec '{sys.executable}' -c '{echo}' \"$@\"\n")
        self.python.chmod(0o755)
        self._line_end = line_end

    def record(self, python, home):
        record = home / ".config/fleetrules/python"
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_bytes(self._line_end.join([os.fsencode(python), b"format_version 1", b""]))

    def run(self, *flags, script=None, cwd="/", **variables):
        """With an empty PATH, so that anything but a builtin fails."""
        ran = subprocess.run(
            [self.shell, script or self.script, *flags],
            cwd=cwd,
            env={**os.environ, "PATH": "", **variables},
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
        )
        return ran.returncode, ran.stdout, ran.stderr

    def handed_over(self, *flags, **options):
        code, out, err = self.run(*flags, **options)
        assert (code, err) == (7, "")
        return json.loads(out)


@pytest.fixture(params=["dash-lf", "dash-crlf", "bash-lf", "bash-crlf"])
def tick(request, tmp_path, home):
    shell, line_end = request.param.split("-")
    checkout = tmp_path / """it's a "規則" $HOME *%s"""
    tick = Tick(need(shell), {"lf": b"\n", "crlf": b"\r\n"}[line_end], checkout)
    tick.record(tick.python, home)
    return tick


def test_it_passes_the_fleets_syntax_check(tick):
    assert subprocess.run([tick.shell, "-n", tick.script]).returncode == 0


@pytest.mark.parametrize("flags", [(), ("--dry-run", "--no-board"), ("a b", "", "*")], ids=str)
def test_python_gets_the_checkout_and_the_flags_and_gives_the_exit_code(tick, flags):
    assert tick.handed_over(*flags) == [*HANDOVER, str(tick.checkout), *flags]


@pytest.mark.parametrize("cwd", [".", "scripts", "scripts/fleet"])
def test_a_relative_path_finds_the_checkout_whatever_cdpath_says(tick, tmp_path, cwd):
    (tmp_path / "decoy/scripts/fleet").mkdir(parents=True)
    script, decoy = Path(SCRIPT).relative_to(cwd), str(tmp_path / "decoy")
    seen = tick.handed_over(script=script, cwd=tick.checkout / cwd, CDPATH=decoy)
    assert seen[-1] == str(tick.checkout)


def test_a_backslash_path_finds_the_checkout(tick):
    """Git Bash opens such a path. Here it is the name of a link, to the same effect."""
    spelled = Path(f"{tick.checkout}\\scripts\\fleet\\manager-tick.sh")
    spelled.symlink_to(tick.script)
    assert tick.handed_over(script=spelled)[-1] == str(tick.checkout)


def test_the_profile_is_tried_when_home_has_no_python(tick, tmp_path):
    tick.record(tmp_path / "gone", tmp_path / "stale")
    for home in ("", tmp_path / "bare", tmp_path / "stale"):
        assert tick.handed_over(HOME=str(home))[-1] == str(tick.checkout)


@pytest.mark.parametrize("flags", [(), ("--dry-run",), ("--no-board",)], ids=str)
def test_a_pause_starts_no_python(tick, flags):
    (tick.checkout / "FLEET_PAUSE").touch()
    line = f"manager-tick: FLEET_PAUSE present at {tick.checkout} — idling (no reads, no writes)\n"
    assert tick.run(*flags) == (0, line, "")


@pytest.mark.parametrize("lacking", ["record", "python"])
def test_without_python_it_says_what_to_do(tick, home, lacking):
    (tick.python if lacking == "python" else home / ".config/fleetrules/python").unlink()
    code, out, err = tick.run()
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert err.startswith("manager-tick: FAILED no Python is recorded")
    assert err.endswith(f'run: fleetrules install "{tick.checkout}"\n')


def test_help_exits_0_and_a_bad_flag_2_even_in_a_pause(tick, home):
    tick.record(sys.executable, home)
    (tick.checkout / "FLEET_PAUSE").touch()
    for flag in ("-h", "--help"):
        code, out, err = tick.run(flag)
        assert (code, out.split()[:2], err) == (0, ["usage:", "manager-tick.sh"], "")
    code, out, err = tick.run("--dry")
    assert (code, out) == (2, "")
    assert "unrecognized arguments: --dry" in err
