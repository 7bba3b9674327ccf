"""A checkout that is moved, copied or read under another locale never gets another fleet."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.github import BOARD, REPO
from tests.support.programs import need, need_sandbox

INSTALL = ("install", ".", "--repo", REPO, "--board", BOARD)
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def settings(manager):
    rows = json.loads(manager.cli("rules", "--json").out)["settings"]
    return {row["name"]: row["value"] for row in rows}


def as_released(manager, notes):
    """Put these notes of an earlier release in the place of the entry."""
    (manager.checkout / ".git/fleetrules.json").unlink()
    fields = {
        "home": {"home": str(manager.home), "temporary": "/tmp"},
        "entry": {"entry": str(manager.checkout), "encoding": "utf-8", "has_state": True},
    }
    for name in notes:
        note = json.dumps({"format_version": 1, **fields[name]})
        (manager.checkout / f".git/fleetrules-{name}.json").write_text(note)


def move(manager, name="moved"):
    old, manager.checkout = manager.checkout, manager.checkout.rename(manager.home / name)
    return old


@pytest.fixture
def installed(fleet, manager):
    """A checkout that only its entry in config.toml tells of its repository and folders."""
    del fleet.environ["EDDA_REPO"], fleet.environ["EDDA_BOARD_ISSUE"]
    assert manager.cli(*INSTALL).code == 0
    return manager


@pytest.fixture
def lane(fleet, github, installed):
    """The folder of a lane that has ended with uncommitted work."""

    def run():
        github.ready(7)
        assert installed.tick().code == 0
        installed.finish_lane(7)
        folder = Path(settings(installed)["lane-root"], "lane-gh7")
        (folder / "draft").write_text("work")
        return folder

    return run


@pytest.mark.parametrize("notes", [None, ["home", "entry"], ["home"]], ids=str)
def test_a_moved_checkout_is_refused_until_install_gives_it_all_back(fleet, installed, lane, notes):
    folder, before = lane(), settings(installed)
    if notes:
        as_released(installed, notes)
    old = move(installed)
    ran = installed.tick()
    assert (ran.code, ran.out, f"still {old}," in ran.err) == (1, "", True)
    assert f"still {old}," in Path(before["state"], "tick.log").read_text()
    assert not installed.state.exists()

    assert f"that it had at {old}" in installed.cli("install", ".").out
    assert settings(installed) == before
    assert fleet.git(folder, "status", "--short") == "?? draft"
    assert "cost today $0.05" in installed.tick().out


def test_a_private_clone_follows_its_checkout(fleet, installed, lane):
    need_sandbox()
    (fleet.bin / "bwrap").symlink_to(need("bwrap"))
    installed.environ["EDDA_MANAGER_CONFINEMENT"] = "sandbox"
    installed.environ["EDDA_MANAGER_DISPATCH_COMMAND"] = '["sh", "-c", "echo done"]'
    (fleet.bin / "edda").unlink()
    record = lane().parent / ".confined/lane-gh7/clone.json"
    old = move(installed)
    installed.cli("install", ".")
    clone = json.loads(record.read_text())
    assert (clone["checkout"], str(old) in clone["hidden"]) == (str(installed.checkout), False)


def test_a_new_clone_in_its_old_place_gets_folders_of_its_own(fleet, installed):
    state, old = settings(installed)["state"], move(installed)
    installed.cli("install", ".")
    fleet.git(installed.home, "clone", "-q", "../origin", old)
    installed.checkout = old
    installed.cli(*INSTALL)
    assert settings(installed)["state"] != state


def test_a_copy_is_another_checkout(fleet, installed, lane):
    folder, state, original = lane(), settings(installed)["state"], installed.checkout
    installed.checkout = shutil.copytree(original, installed.home / "copy")
    ran = installed.tick()
    assert (ran.code, f"copied from {original}" in ran.err) == (1, True)
    installed.cli(*INSTALL)
    assert settings(installed)["state"] != state
    assert str(original) in (folder / ".git").read_text()


def test_a_second_clone_does_not_take_the_entry_of_one_that_was_deleted(fleet, installed):
    state = settings(installed)["state"]
    shutil.rmtree(installed.checkout)
    fleet.git(installed.home, "clone", "-q", "../origin", "second")
    installed.checkout = installed.home / "second"
    assert installed.cli(*INSTALL).code == 0
    assert settings(installed)["state"] != state


def test_a_checkout_without_an_entry_is_not_taken_for_a_deleted_one(fleet, manager):
    manager.tick()
    fleet.git(manager.home, "clone", "-q", "../origin", "trial")
    manager.cli("install", manager.home / "trial", "--repo", REPO)
    shutil.rmtree(manager.home / "trial")
    as_released(manager, ["home"])
    assert manager.tick().code == 0


@pytest.mark.parametrize("variable", ["EDDA_REPO", "EDDA_MANAGER_STATE"])
def test_neither_a_variable_nor_a_stranger_in_the_old_place_hides_a_move(
    fleet, installed, variable
):
    fleet.git(installed.home, "init", "-q", old := move(installed))
    ran = installed.tick(**{variable: REPO})
    assert (ran.code, f"still {old}," in ran.err) == (1, True)


def test_an_entry_whose_state_has_gone_is_not_followed_into_an_empty_one(installed):
    installed.tick()
    shutil.rmtree(state := settings(installed)["state"])
    move(installed)
    for _ in range(2):
        assert installed.tick().code == 1
        ran = installed.cli("install", ".")
        assert (ran.code, f"not at {state}" in ran.err) == (1, True)


@pytest.mark.skipif(sys.platform != "linux", reason="only there does the locale say how paths read")
@pytest.mark.parametrize(("name", "code"), [("café", 1), ("cafe", 0)])
def test_another_locale_is_refused_where_it_would_change_a_path(installed, name, code):
    move(installed, name)
    installed.cli("install", ".")
    ran = installed.cli("tick", **ASCII)
    assert (ran.code, "set LC_ALL to a locale with utf-8" in ran.err) == (code, bool(code))
    assert installed.tick().code == 0


@pytest.mark.skipif(sys.platform != "linux", reason="others take no such name")
def test_a_path_that_is_not_utf8_is_named(fleet, github, manager):
    name = os.fsdecode(b"caf\xe9")
    github.ready(7)
    ran = manager.tick(EDDA_LANE_ROOT=str(manager.home / name))
    assert (ran.code, "is not UTF-8" in ran.err, github.bodies(7)) == (1, True, []), ran
    move(manager, name)
    for verb in (INSTALL, ("schedule", "cron")):
        ran = manager.cli(*verb)
        assert (ran.code, "caf\\udce9: this path is not UTF-8" in ran.err) == (1, True), ran
