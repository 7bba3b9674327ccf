"""With nothing configured, a wake finds its own repository and name, and a verb its checkout."""

import json
import os
import socket
import sys
from pathlib import Path

import pytest

from fleetrules.board.identity import name_of_host
from tests.support.fleet import finish
from tests.support.github import BOARD, REPO

HOST = name_of_host(socket.gethostname())
INSTALL = ("install", ".", "--repo", REPO, "--board", BOARD, "--machine", "desk")


@pytest.fixture
def bare(fleet, manager):
    """No variable names a repository, a board or a machine."""
    del fleet.environ["EDDA_REPO"], fleet.environ["EDDA_BOARD_ISSUE"]
    del manager.environ["EDDA_MANAGER_MACHINE"]
    return manager


def give_origin(fleet, manager, address):
    fleet.git(manager.checkout, "remote", "set-url", "origin", address)
    fleet.git(manager.checkout, "config", f"url.{fleet.root}/origin.insteadOf", address)


def settings(manager, *flags):
    rows = json.loads(manager.cli("rules", "--json", *flags).out)["settings"]
    return {row["name"]: row["value"] for row in rows}


@pytest.mark.parametrize(
    ("origin", "variables"),
    [
        (f"git@github.com:{REPO}.git", {}),
        (None, {"EDDA_REPO": REPO}),
        (None, {"EDDA_BOARD_ISSUE": str(BOARD)}),
        (f"https://gitlab.invalid/{REPO}", {"EDDA_BOARD_ISSUE": str(BOARD)}),
    ],
)
def test_nothing_reaches_a_board_that_nobody_named(fleet, github, bare, origin, variables):
    github.ready(7)
    if origin:
        give_origin(fleet, bare, origin)
    for verb in (["tick"], ["plan"], ["release", 7], ["resolve"], ["doctor", "--try"]):
        ran = bare.cli(*verb, **variables)
        assert (ran.code, "fleetrules init" in ran.err) == (1, True), ran
    assert [request for request in fleet.server.requests if request.writes] == []
    assert "fleetrules init" in bare.cli("doctor", **variables).out
    [need] = json.loads(bare.cli("report", "--json", **variables).out)["needs"]
    assert ("fleetrules init" in need["reason"], need["url"]) == (True, "")


def test_the_repository_is_origins_and_the_name_is_kept(fleet, github, bare):
    give_origin(fleet, bare, f"https://github.localhost/{REPO}.git")
    assert (settings(bare)["repo"], settings(bare)["board-issue"]) == (REPO, "unset")
    bare.environ["EDDA_BOARD_ISSUE"] = str(BOARD)
    assert f"by {HOST}/manager" in bare.tick().out
    kept = bare.state / "machine.json"
    kept.write_text(kept.read_text().replace(HOST, "the-hosts-earlier-name"))
    fleet.server.requests.clear()
    assert "by the-hosts-earlier-name/manager" in bare.tick().out
    assert len(fleet.server.requests) == 2


def test_the_name_is_the_one_that_the_attempts_bear(fleet, github, manager):
    github.ready(7)
    manager.tick(EDDA_MANAGER_MACHINE="laptop")
    del manager.environ["EDDA_MANAGER_MACHINE"]
    assert "by laptop/manager" in manager.tick().out


def test_the_scripts_rows_mean_4090(manager):
    del manager.environ["EDDA_MANAGER_MACHINE"]
    manager.fleet.github.ready(7)
    manager.inherit_lane(7, ended=False)
    assert "by 4090/manager" in manager.tick().out


def test_the_scripts_own_repository_needs_no_setting(fleet, github, bare):
    github.name = "fagemx/edda"
    github.issue(613)
    give_origin(fleet, bare, "https://github.com/fagemx/edda.git")
    assert bare.tick().code == 0
    assert "by 4090/manager" in github.bodies(613)[0]


def test_classic_mode_has_the_scripts_defaults_in_any_checkout(fleet, bare):
    fleet.program("gh", f'echo "$@" >>{fleet.root}/calls')
    assert "by 4090/manager" in bare.tick().out
    assert "issue comment 613" in (calls := (fleet.root / "calls").read_text())
    assert ("--repo fagemx/edda" in calls, (bare.state / "machine.json").exists()) == (True, False)


def test_a_verb_in_another_worktree_means_the_installed_one(fleet, github, bare):
    main, own, other = bare.checkout, bare.home / "own", bare.home / "other"
    for folder in (own, other):
        fleet.git(main, "worktree", "add", "-q", folder)
    bare.cli(*INSTALL)
    bare.cli(*INSTALL[:1], own, *INSTALL[2:-1], "own")
    github.ready(7)
    assert bare.cli("tick", "--checkout", own).code == 0
    lane = Path(settings(bare, "--checkout", own)["lane-root"], "lane-gh7")
    bare.cli("install", lane)
    found = [settings(bare, "--checkout", each)["machine"] for each in (other, own, lane / "docs")]
    assert found == ["desk", "own", "own"]


@pytest.mark.parametrize("spelling", ["{}/", "~/checkout", "{}/docs/.."])
def test_a_table_counts_however_it_is_spelt_and_two_are_a_mistake(manager, spelling):
    config = manager.home / ".config/fleetrules/config.toml"
    table = f'[checkouts."{spelling.format(manager.checkout)}"]\ndaily-budget = 1\n'
    config.write_text(table)
    assert manager.cli(*INSTALL).code == 0
    assert (settings(manager)["daily-budget"], config.read_text().count("[checkouts")) == ("1", 1)
    config.write_text(f'{table}[checkouts."{manager.checkout}"]\n')
    for ran in (manager.tick(), manager.cli("rules"), manager.cli(*INSTALL)):
        assert (ran.code, "config.toml:3" in ran.err, "second table" in ran.err) == (1, True, True)


def test_a_checkout_whose_table_is_gone_does_not_start_afresh(manager):
    manager.cli(*INSTALL)
    ran = manager.tick(XDG_CONFIG_HOME=str(manager.home / "elsewhere"))
    assert (ran.code, "has no table for this checkout" in ran.err) == (1, True)


def test_six_installs_at_once_lose_nothing(fleet, manager):
    for number in range(6):
        fleet.git(manager.home, "clone", "-q", "../origin", str(number))
    install = (sys.executable, "-m", "fleetrules_shim", "install")
    started = [manager.start(*install, f"../{n}", "--machine", f"m{n}") for n in range(6)]
    assert [finish(each).code for each in started] == [0] * 6
    assert (manager.home / ".config/fleetrules/config.toml").read_text().count("[checkouts") == 6


def test_our_folders_are_closed_even_if_they_were_open(manager):
    folders = (manager.state, manager.receipts, manager.lanes, manager.home / ".config/fleetrules")
    for folder in folders:
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
    assert manager.tick().code == 0
    assert [folder.stat().st_mode & 0o777 for folder in folders] == [0o700] * 4


@pytest.mark.parametrize("fault", ["belongs to another account", "is shared by all accounts"])
def test_a_folder_that_is_not_ours_alone_is_refused(github, manager, fault):
    manager.receipts.mkdir()
    if "shared" in fault:
        manager.receipts.chmod(0o1777)
    elif os.geteuid():
        pytest.skip("only root can give a folder away")
    else:
        os.chown(manager.receipts, 12345, -1)
    before, ran = manager.receipts.stat().st_mode, manager.tick()
    assert (ran.code, fault in ran.err, github.bodies(BOARD)) == (1, True, [])
    assert manager.receipts.stat().st_mode == before


@pytest.mark.parametrize("way", ["script", "tick", "another file"])
def test_every_wake_reads_the_keys(fleet, github, manager, way):
    for name in ("keys", "other"):
        path = manager.home / f".config/fleetrules/{name}.env"
        path.write_text(f"FLEETRULES_LANE_GH_TOKEN=token-in-{name}\n")
        path.chmod(0o600)
    agent = ["sh", "-c", "echo $GH_TOKEN >seen; echo $GH_TOKEN"]
    manager.environ["EDDA_MANAGER_DISPATCH_COMMAND"] = json.dumps(agent)
    github.ready(7)
    flags = ["--env-file", path] * (way == "another file")
    assert (manager.tick() if way == "script" else manager.cli("tick", *flags)).code == 0
    manager.finish_lane(7)
    wanted = f"token-in-{'other' if flags else 'keys'}\n"
    assert (manager.lanes / "lane-gh7/seen").read_text() == wanted


def test_the_keys_cannot_lead_a_redirected_wake_back_to_the_real_gh_or_state(manager):
    path = manager.home / ".config/fleetrules/keys.env"
    path.write_text(f"PATH=/nowhere\nEDDA_MANAGER_STATE={manager.state}\n")
    path.chmod(0o600)
    assert manager.tick(EDDA_MANAGER_STATE=str(manager.home / "trial")).code == 0
    assert not manager.state.exists()


def test_install_gives_a_second_account_folders_of_its_own(manager):
    if os.geteuid():
        pytest.skip("only root can give a folder away")
    del manager.environ["EDDA_LANES_DIR"]
    manager.environ["TMPDIR"] = str(manager.home)
    manager.environ["EDDA_LANE_ROOT"] = str(manager.home / "lanes")
    manager.tick()
    (manager.home / "edda-lanes").mkdir()
    os.chown(manager.home / "edda-lanes", 12345, -1)
    assert [manager.tick().code, manager.cli(*INSTALL).code, manager.tick().code] == [1, 0, 0]
    assert settings(manager)["state"] == "unset"


def test_install_keeps_the_state_of_a_checkout_that_only_tick_has_woken(manager):
    manager.cli("uninstall")
    manager.cli("tick")
    manager.cli("install", ".", "--board", BOARD)
    assert settings(manager)["state"] == "unset"


def test_two_clones_get_two_names(fleet, bare):
    fleet.git(bare.home, "clone", "-q", "../origin", "second")
    for folder in (".", "../second"):
        bare.cli("install", folder, *INSTALL[2:-2])
    names = [settings(bare, "--checkout", each)["machine"] for each in (".", "../second")]
    assert names == [HOST, f"{HOST}-2"]


def test_the_note_of_an_earlier_tick_makes_no_second_checkout(fleet, bare):
    bare.cli(*INSTALL)
    fleet.git(bare.checkout, "worktree", "add", "-q", "../feature")
    note = {"entry": "", "encoding": "utf-8", "has_state": True}
    (bare.checkout / ".git/worktrees/feature/fleetrules-entry.json").write_text(json.dumps(note))
    assert settings(bare, "--checkout", "../feature")["machine"] == "desk"
