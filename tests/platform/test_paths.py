"""Paths as Git Bash writes them."""

from pathlib import Path

import pytest

from fleetrules_shim.system import files
from tests.platform.helpers import WINDOWS, windows_only

TEMP = {"TEMP": r"C:\Users\x\Temp"}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("/c/Users/x/edda-lanes/lane-gh7", "C:/Users/x/edda-lanes/lane-gh7"),
        ("/D/a b/規則", "D:/a b/規則"),
        ("/c", "C:/"),
        ("/cygdrive/e/x", "E:/x"),
        ("/tmp", r"C:\Users\x\Temp"),
        ("/tmp/edda-lanes", r"C:\Users\x\Temp/edda-lanes"),
    ],
)
def test_a_git_bash_path_is_converted_on_windows_only(written, meant):
    assert files.native_path(written, TEMP, windows=True) == meant
    assert files.native_path(written, TEMP, windows=False) == written
    assert files.native_path(written, TEMP) == (meant if WINDOWS else written)


@pytest.mark.parametrize("text", [r"C:\x", "C:/x", "//s/share", "/cd/x", "/tmpfiles", "c/x", ""])
def test_any_other_path_is_left_alone(text):
    assert files.native_path(text, TEMP, windows=True) == text


def test_home_comes_before_the_profile_unless_it_is_empty(tmp_path):
    home, profile = tmp_path / "home", tmp_path / "profile"
    assert files.home({"HOME": str(home), "USERPROFILE": str(profile)}) == home
    assert files.home({"HOME": "", "USERPROFILE": str(profile)}) == profile


def test_the_temporary_folder_is_the_scripts(tmp_path):
    assert files.temporary_folder({**TEMP, "TMPDIR": str(tmp_path)}) == tmp_path
    assert files.temporary_folder({**TEMP, "TMPDIR": ""}) == Path(
        TEMP["TEMP"] if WINDOWS else "/tmp"
    )


@windows_only
def test_a_converted_home_is_the_same_folder(tmp_path):
    drive, rest = tmp_path.as_posix().split(":")
    assert files.home({"HOME": f"/{drive.lower()}{rest}"}).samefile(tmp_path)


def test_the_homes_of_git_bash_come_in_its_order():
    environ = {"USERPROFILE": "C:/Users/x", "HOMEDRIVE": "H:", "HOMEPATH": "/x", "HOME": "D:/x"}
    assert files.homes(environ) == [Path("D:/x"), Path("H:/x"), Path("C:/Users/x")]
    assert files.homes({"HOME": "", "HOMEDRIVE": "H:"}) == []
