"""A project's base branch, tests and tools, with real git."""

import json

import pytest

from tests.support.fleet import wait_until
from tests.support.programs import need, need_sandbox


def doctors_tests(manager, **environ):
    ran = manager.cli("doctor", "--tests", "--json", **environ)
    [finding] = [each for each in json.loads(ran.out)["findings"] if each["topic"] == "tests"]
    return ran.code, finding["message"]


def push(fleet, branch, name, text):
    seed = fleet.root / "seed"
    (seed / name).write_text(text)
    for step in ("add .", "commit -qm More", f"push -q ../origin HEAD:refs/heads/{branch}"):
        fleet.git(seed, *step.split())


@pytest.fixture(params=["guard", "sandbox"])
def confined(request, fleet):
    if request.param == "sandbox":
        (fleet.bin / "bwrap").symlink_to(need_sandbox())
        (fleet.bin / "env").symlink_to(need("env"))
    fleet.environ["EDDA_MANAGER_CONFINEMENT"] = request.param


def test_a_lane_works_on_the_base_branch_with_its_own_tools(fleet, github, manager, confined):
    push(fleet, "develop", "only-there", "")
    (tools := manager.checkout / ".venv/bin").mkdir(parents=True)
    (tools / "suite").write_text("echo the operators code passes")
    fleet.environ |= {"PATH": f"{tools}:{fleet.bin}", "EDDA_MANAGER_BASE_BRANCH": "develop"}
    agent = "test -e only-there && git commit -q --allow-empty -m Work && echo Done"
    fleet.environ["EDDA_MANAGER_DISPATCH_COMMAND"] = json.dumps(["sh", "-c", agent])
    fleet.environ["EDDA_MANAGER_TEST_COMMAND"] = '["suite"]'
    github.ready(7)
    manager.tick()
    wait_until((manager.receipts / "lane-gh7.done").exists)
    [row] = json.loads(manager.cli("report", "--json").out)["attempts"]
    assert (row["outcome"], row["tests"]) == ("done", "failed")
    assert "suite is not on PATH" in (manager.receipts / "lane-gh7.log").read_text()


def test_a_base_branch_that_origin_lacks_is_named_before_any_claim(github, manager):
    github.ready(7)
    ran = manager.tick(EDDA_MANAGER_BASE_BRANCH="devel")
    assert (ran.code, "origin has no branch devel" in ran.err, github.bodies(7)) == (1, True, [])
    assert manager.cli("doctor", EDDA_MANAGER_BASE_BRANCH="devel").code == 1


def test_doctor_tries_the_tests_on_what_a_lane_gets(fleet, manager, confined):
    assert doctors_tests(manager) == (1, "nothing was tried: test-command is not set")
    push(fleet, "main", "check", "test -e built || { echo not built; exit 3; }")
    fleet.environ["EDDA_MANAGER_TEST_COMMAND"] = '["./check"]'
    code, message = doctors_tests(manager)
    assert (code, "not built" in message, "exit 3" in message) == (1, True, True)
    assert doctors_tests(manager, EDDA_MANAGER_SETUP_COMMAND='["sh", "-c", ": >built"]')[0] == 0
    assert (list(manager.lanes.glob("tests-*")), fleet.dispatches()) == ([], [])


def test_prune_finds_a_lanes_commits_on_the_base_branch(fleet, github, manager):
    push(fleet, "develop", "only-there", "")
    agent = "git commit -q --allow-empty -m Work && echo Done"
    fleet.environ["EDDA_MANAGER_DISPATCH_COMMAND"] = json.dumps(["sh", "-c", agent])
    fleet.environ["EDDA_MANAGER_BASE_BRANCH"] = "develop"
    issue = github.ready(7)
    manager.tick()
    wait_until((manager.receipts / "lane-gh7.done").exists)
    fleet.git(fleet.root / "seed", "pull", "-q", "--ff-only", str(manager.checkout), "fleet/gh7")
    push(fleet, "develop", "later", "")
    issue.state = "CLOSED"
    manager.tick()
    assert [
        each["issue"] for each in json.loads(manager.cli("prune", "--json").out)["removable"]
    ] == [7]
