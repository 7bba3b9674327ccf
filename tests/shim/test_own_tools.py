"""A lane runs its own tools, and never those that would test the operator's code."""

import os
import sys

import pytest

from fleetrules_shim.lane import own_tools
from fleetrules_shim.system import programs


@pytest.fixture
def desk(tmp_path):
    for name in ("checkout", "lanes/lane-gh7", "home", "links"):
        (tmp_path / name).mkdir(parents=True)
    return tmp_path.resolve()


def in_lane(desk, lane="lanes/lane-gh7", **variables):
    given = {"HOME": str(desk / "home"), "USERPROFILE": str(desk / "home")}
    given |= {name: str(value) for name, value in variables.items()}
    return own_tools.for_lane(given, desk / "checkout", desk / lane, lambda: desk / "links")


def joined(*folders):
    return os.pathsep.join(map(str, folders))


def test_the_checkouts_folders_become_the_lanes_and_others_stay(desk):
    checkout, lane, other = desk / "checkout", desk / "lanes/lane-gh7", desk / "checkout-2/bin"
    path = joined(checkout / ".venv/bin", other, "node_modules/.bin")
    found = in_lane(desk, PATH=path, PYTHONPATH=checkout / "src", VIRTUAL_ENV=checkout / ".venv")
    assert found["PATH"] == joined(lane / ".venv/bin", other, lane / "node_modules/.bin")
    assert (found["PYTHONPATH"], found["VIRTUAL_ENV"]) == (str(lane / "src"), str(lane / ".venv"))


def test_the_guard_of_a_lane_inside_the_checkout_stays(desk):
    guard = desk / "checkout/lanes/.confined/lane-gh7/guard"
    assert in_lane(desk, "checkout/lanes/lane-gh7", PATH=guard)["PATH"] == str(guard)


@pytest.mark.parametrize(
    ("name", "text", "is_replaced"),
    [
        ("app.pth", "{src}\n", True),
        ("__editable___app_finder.py", "MAPPING = {{'app': {src!r}}}\n", True),
        ("other.pth", "/another/project\n", False),
    ],
)
def test_an_environment_elsewhere_that_imports_from_the_checkout_is_replaced(
    desk, name, text, is_replaced
):
    (site := desk / "venv/lib/python3.11/site-packages").mkdir(parents=True)
    (desk / "venv/pyvenv.cfg").touch()
    (site / name).write_text(text.format(src=str(desk / "checkout/src")))
    expected = desk / ("lanes/lane-gh7/.venv/bin" if is_replaced else "venv/bin")
    assert in_lane(desk, PATH=desk / "venv/bin")["PATH"] == str(expected)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows may allow no links")
def test_an_agent_that_is_installed_in_the_checkout_is_still_found(desk):
    (tools := desk / "checkout/node_modules/.bin").mkdir(parents=True)
    for name in ("claude", "jest"):
        (tools / name).touch()
    found = in_lane(desk, PATH=tools)
    assert programs.find("claude", found).resolve() == tools / "claude"
    assert programs.find("jest", found) is None


@pytest.mark.skipif(sys.platform == "win32", reason="Windows may allow no links")
def test_a_link_into_the_checkout_leads_to_the_lanes_copy(desk):
    for owner in ("checkout", "lanes/lane-gh7"):
        (desk / owner / "suite").write_text(f"#!/bin/sh\necho {owner}")
        (desk / owner / "suite").chmod(0o755)
    (desk / "home/suite").symlink_to(desk / "checkout/suite")
    assert programs.run(["suite"], in_lane(desk, PATH=desk / "home"), 30).out == b"lanes/lane-gh7\n"
