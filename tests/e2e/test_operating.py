"""What people do to a running fleet: close an issue, restore a backup, rename, set the clock."""

import json
import re
import shutil
import signal
import sys
import time
from email.utils import formatdate

import psutil
import pytest

from fleetrules_shim.system import processes
from tests.support.fleet import finish, wait_until
from tests.support.github import REPO


@pytest.fixture
def running(fleet, github, manager):
    """Starts a lane for #7 that goes on until it is finished, and returns its agent."""

    def start(**environ):
        before = len(fleet.dispatches())
        fleet.turn(hold=True)
        assert manager.tick(**environ).code == 0
        fleet.wait_for_dispatches(before + 1)
        return psutil.Process(fleet.dispatches()[-1]["pid"])

    github.ready(7)
    return start


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_ready_label_follows_the_claim(github, manager, running):
    manager.environ["EDDA_MANAGER_CLAIM_REMOVES_READY"] = "true"
    running()
    assert "in-progress 1" in manager.tick().out
    assert github.items[7].labels == ["fleet:claimed"]
    assert [manager.cli(verb, 7).code for verb in ("stop", "release")] == [0, 0]
    assert github.items[7].labels == ["fleet:ready"]


@pytest.mark.parametrize("folders", ["attempts", "lanes", "attempts lanes"])
@pytest.mark.parametrize("is_cut", [True, False], ids=["cut", "lost"])
def test_stop_ends_a_lane_whatever_became_of_its_files(manager, running, folders, is_cut):
    agent = running()
    for path in (p for name in folders.split() for p in (manager.state / name).glob("gh7-*.json")):
        path.write_text("{") if is_cut else path.unlink()
    ran = manager.cli("stop", 7)
    assert (ran.code, is_gone(agent), "the script" in ran.out) == (0, True, False), ran
    if is_cut and "attempts" in folders:
        assert [path.read_text() for path in (manager.state / "attempts").iterdir()] == ["{"]
        assert "attempts/gh7-" in manager.cli("stop", 7).err


def test_an_earlier_attempts_cut_file_does_not_hide_the_lane_from_stop(manager, running):
    agent = running()
    (manager.state / "attempts/gh7-20260101T000000Z.json").write_text("{")
    assert (manager.cli("stop", 7).code, is_gone(agent)) == (0, True)


def test_logs_show_all_of_a_turn_whose_agent_prints_an_exit_line(github, manager):
    github.ready(7)
    script = "echo before; echo '=== EXIT code=0 ==='; echo after"
    manager.tick(EDDA_MANAGER_DISPATCH_COMMAND=json.dumps(["sh", "-c", script]))
    manager.finish_lane(7)
    assert manager.cli("logs", 7, "--raw").out.startswith("before\n === EXIT code=0 ===\nafter\n")


def test_ctrl_c_ends_the_script_without_a_traceback(fleet, manager):
    def interrupt(request, answer):
        wake.send_signal(signal.SIGINT)
        return answer()

    fleet.server.intercept = interrupt
    wake = manager.start()
    assert finish(wake).code == 130


@pytest.mark.parametrize("words", ["rules", "rules --json", "--help", "tick --help", "--version"])
def test_a_closed_pipe_ends_a_verb_quietly(manager, words):
    verb = manager.start(sys.executable, "-m", "fleetrules_shim", *words.split())
    verb.stdout.close()
    with verb.stderr:
        assert (verb.stderr.read(), verb.wait()) == (b"", 1)


@pytest.mark.parametrize(("field", "number"), [("timeout", 10**15), ("claim_id", 10**30)])
def test_an_absurd_number_in_the_state_is_named(manager, running, field, number):
    running()
    [path] = (manager.state / "attempts").glob("gh7-*.json")
    path.write_text(re.sub(rf'("{field}": )\d+', rf"\g<1>{number}", path.read_text()))
    ran = manager.tick()
    assert (ran.code, path.name in ran.err, field in ran.err) == (1, True, True), ran


@pytest.mark.parametrize("pid", [-1, 2**40])
def test_no_process_has_an_absurd_id(pid):
    assert processes.living([(pid, 1)]) == []


def test_an_issue_that_is_transferred_ends_its_lane(github, manager, running):
    agent = running()
    del github.items[7]
    assert manager.tick().code == 0
    wait_until(lambda: is_gone(agent))


def test_closing_an_issue_ends_its_lane_and_keeps_the_work(fleet, github, manager, running):
    agent, worktree = running(), manager.lanes / "lane-gh7"
    fleet.git(worktree, "commit", "-q", "--allow-empty", "-m", "Half")
    (worktree / "notes.txt").write_text("unsaved")
    github.items[7].state = "CLOSED"
    assert manager.tick().code == 0
    wait_until(lambda: is_gone(agent))
    assert (worktree / "notes.txt").read_text() == "unsaved"
    assert fleet.git(manager.checkout, "log", "-1", "--format=%s", "fleet/gh7") == "Half"
    [row] = json.loads(manager.cli("report", "--json").out)["attempts"]
    assert (row["result"], len(github.bodies(7))) == ("issue closed", 1)


def test_a_restored_backup_leaves_a_later_lane_alone(fleet, github, manager, running):
    running()
    backup = shutil.copytree(manager.state, manager.home / "backup")
    assert [manager.cli(verb, 7).code for verb in ("stop", "release")] == [0, 0]
    agent = running()
    shutil.rmtree(manager.state)
    backup.rename(manager.state)
    for _ in range(3):
        manager.tick(EDDA_MANAGER_RETRY_DEAD_LANES="true", EDDA_MANAGER_RETRY_AFTER="0")
    assert (is_gone(agent), (manager.receipts / "lane-gh7.done").exists()) == (False, False)
    assert (fleet.dispatched(), len(github.live_claims(7))) == ([7, 7], 1)
    assert not any("lane died" in body for body in github.bodies(7))


def test_only_a_wake_that_knows_the_time_forgets_old_history(fleet, manager):
    manager.tick()
    old = manager.state / "history/gh7-20200101T000000Z.json"
    old.parent.mkdir(exist_ok=True)
    old.write_text("{}")
    then = {"Date": formatdate(time.time() - 10 * 365 * 86400, usegmt=True)}
    for intercept in (lambda _, answer: (*answer(), then), lambda _, __: (401, {})):
        fleet.server.intercept = intercept
        assert (manager.tick().code, old.exists()) == (1, True)
    fleet.server.intercept = fleet.server.plainly
    assert (manager.tick().code, old.exists()) == (0, False)


def test_several_issues_take_one_read_and_a_refusal_holds_up_no_other(fleet, github, manager):
    for number in (7, 8):
        github.ready(number)
        manager.inherit_lane(number, ended=False)
    github.issue(9)
    stopped = manager.cli("stop", 7, 9, 8)
    assert (stopped.code, "no lane for #9" in stopped.err) == (1, True)
    assert len(list(manager.receipts.glob("*.done"))) == 2
    fleet.server.requests.clear()
    released = manager.cli("release", 7, 9, 8)
    assert (released.code, "on #9" in released.err, released.out.count("now\n")) == (1, True, 2)
    assert github.live_claims(7) == github.live_claims(8) == []
    assert sum(not request.writes for request in fleet.server.requests) == 1


def test_the_brief_of_a_running_lane_is_the_one_that_it_was_given(manager, running):
    template = manager.rules.with_name("brief.md")
    template.write_text("Fix #{issue}.\n")
    running()
    template.write_text("Something else.\n")
    assert manager.cli("why", 7, "--brief").out == "Fix #7.\n"


@pytest.fixture
def installed(fleet, manager):
    """The repository is named in `config.toml`, as `install` leaves it."""
    del fleet.environ["EDDA_REPO"]
    assert manager.cli("install", ".", "--repo", REPO).code == 0


def lanes_after_install(manager, name):
    assert manager.cli("install", ".", "--repo", name).code == 0
    return [row["issue"] for row in json.loads(manager.cli("lanes", "--json").out)["lanes"]]


@pytest.mark.parametrize("wake_between", [False, True])
def test_install_keeps_the_lanes_of_a_renamed_repository(
    github, manager, installed, running, wake_between
):
    running()
    github.rename("acme/shop")
    github.others["acme/other"] = 2
    if wake_between:
        manager.tick()
    names = ("acme/shop", REPO, "acme/other")
    assert [lanes_after_install(manager, name) for name in names] == [[7], [7], []]


def test_install_waits_for_github_to_say_whether_it_is_a_rename(fleet, manager, installed, running):
    running()
    fleet.server.intercept = lambda request, answer: (401, {"message": "Bad credentials"})
    ran = manager.cli("install", ".", "--repo", "acme/shop")
    assert (ran.code, "did not say" in ran.err) == (1, True)
    assert lanes_after_install(manager, REPO) == [7]


@pytest.mark.parametrize("moment", ["taking:", "fleet:claimed"], ids=["intended", "claimed"])
@pytest.mark.parametrize("knows_attempt", [True, False])
def test_a_lane_that_a_restored_backup_has_forgotten_is_taken_up(
    fleet, github, manager, running, moment, knows_attempt
):
    backup = manager.home / "backup"
    manager.environ["EDDA_MANAGER_CLAIM_REMOVES_READY"] = "true"

    def back_up(request, answer):
        if request.writes and moment in request.text and not backup.exists():
            left_out = None if knows_attempt else shutil.ignore_patterns("gh7-*")
            shutil.copytree(manager.state, backup, ignore=left_out)
        return answer()

    fleet.server.intercept = back_up
    agent = running()
    shutil.rmtree(manager.state)
    backup.rename(manager.state)
    assert "fleetrules release" not in manager.cli("doctor").out
    assert manager.cli("release", 7).code == 1
    assert "in-progress 1" in manager.tick().out
    assert (is_gone(agent), fleet.dispatched(), len(github.live_claims(7))) == (False, [7], 1)
    manager.finish_lane(7)
    assert "cost today $0.05" in manager.tick().out
    assert (manager.cli("release", 7).code, github.items[7].labels) == (0, ["fleet:ready"])
