"""`init`, from a plain clone, with real git and gh."""

import json
import os
import subprocess
import sys

import pytest

from fleetrules.rules.settings import TABLE, show
from tests.project.generated import REAL_DEFAULTS, STARTER
from tests.support.github import BOARD, OPENED, REPO
from tests.support.programs import need, need_sandbox

ADDRESS = f"https://github.localhost/{REPO}.git"


@pytest.fixture
def init(fleet, github, manager):
    """Nothing is set up, and nothing names the repository but origin."""
    del fleet.environ["EDDA_REPO"], fleet.environ["EDDA_BOARD_ISSUE"], github.items[BOARD]
    manager.environ = {"HOME": str(manager.home)}
    github.label_names = []
    fleet.program("pi", "echo 1.10")
    fleet.git(manager.checkout, "remote", "set-url", "origin", ADDRESS)
    fleet.git(manager.checkout, "config", f"url.{fleet.root}/origin.insteadOf", ADDRESS)
    return lambda *flags: manager.cli("init", "--agent", "pi", *flags)


def settings(manager):
    rows = json.loads(manager.cli("rules", "--json").out)["settings"]
    return {row["name"]: row["value"] for row in rows}


def test_it_says_what_it_makes_and_makes_nothing_twice(fleet, github, manager, init):
    github.issue(7)
    first = init()
    assert first.code == 0, first
    for made in ("label fleet:ready", "label fleet:rework", "board issue, #8"):
        assert f"made the {made}" in first.out
    assert "confinement = guard, since the sandbox cannot be had: bwrap is not on" in first.out
    saved = settings(manager)
    assert [saved[name] for name in ("repo", "board-issue", "runner")] == [REPO, "8", "direct"]
    assert saved["machine"] != "4090"
    fleet.server.requests.clear()
    assert "made the" not in init().out
    assert (settings(manager), any(r.writes for r in fleet.server.requests)) == (saved, False)


def test_a_board_whose_reply_was_lost_is_found_among_many_issues(fleet, github, manager, init):
    def lose_the_reply(request, answer):
        reply = answer()
        return (502, "") if request.path.endswith("/issues") else reply

    fleet.server.intercept = lose_the_reply
    assert init().code == 1
    for number in range(2, 160):
        github.issue(number)
    fleet.server.intercept = fleet.server.plainly
    assert "found the board issue, #1\n" in init().out
    assert len(github.items) == 159


def test_what_is_set_stays(github, manager, init):
    github.issue(5)
    manager.environ["EDDA_MANAGER_CONFINEMENT"] = "none"
    assert init("--board", 5, "--machine", "desk").code == 0
    del manager.environ["EDDA_MANAGER_CONFINEMENT"]
    saved = settings(manager)
    assert [saved[name] for name in ("board-issue", "machine", "confinement")] == [
        "5",
        "desk",
        "guard",
    ]


@pytest.mark.parametrize(
    ("fault", "flags", "remedy"),
    [
        ({"parent": {"nameWithOwner": "up/app"}}, [], "run this in a clone of up/app"),
        ({"viewerPermission": "READ"}, [], "no write access to acme/app; ask for it"),
        ({"hasIssuesEnabled": False}, [], "gh repo edit acme/app --enable-issues"),
        ({}, ["--board", 404], "has no issue #404; give --board N"),
        ({}, ["--repo", "acme/gone"], "give --repo OWNER/NAME"),
        ("no login", [], "run gh auth login"),
        ("no origin", [], "git remote add origin URL"),
    ],
)
def test_a_refusal_is_one_line_and_makes_nothing(
    fleet, github, manager, init, fault, flags, remedy
):
    if fault == "no login":
        fleet.server.intercept = lambda request, answer: (401, {"message": "Bad credentials"})
    elif fault == "no origin":
        fleet.git(manager.checkout, "remote", "remove", "origin")
    else:
        github.settings |= fault
    ran = init(*flags)
    assert (ran.code, ran.out, ran.err.count("\n"), remedy in ran.err) == (1, "", 1, True), ran
    assert (github.items, github.label_names) == ({}, [])
    assert not list(manager.home.rglob("config.toml"))


def test_another_machines_board_is_found_under_later_comments(github, init):
    github.issue(5)
    status = "in-progress 0 · blocked 0 · needs-operator 0 · cost today $0.00 · wake {0} · by a/b"
    github.comment(5, status.format(OPENED), at=OPENED)
    for _ in range(30):
        github.comment(5, "A reply")
    assert "found the board issue, #5\n" in init().out


def test_a_state_folder_that_a_variable_names_is_the_one_that_is_saved(manager, init):
    manager.environ["EDDA_MANAGER_STATE"] = state = str(manager.home / "chosen")
    assert init().code == 0
    del manager.environ["EDDA_MANAGER_STATE"]
    assert settings(manager)["state"] == state


@pytest.fixture
def sandbox(fleet, manager, init):
    """The sandbox works here, and reaches GitHub and origin. The operator is logged in to pi."""
    (fleet.bin / "bwrap").symlink_to(need_sandbox())
    fleet.git(manager.checkout, "remote", "set-url", "origin", fleet.root / "origin")
    reached = [str(fleet.root / name) for name in ("socket", "config.yml", "origin")]
    manager.environ["EDDA_MANAGER_SANDBOX_READ"] = json.dumps(reached)
    (manager.home / ".pi/agent").mkdir(parents=True)
    (manager.home / ".pi/agent/auth.json").write_text("{}")
    return lambda: init("--repo", REPO)


def test_it_chooses_the_sandbox_and_names_the_login_that_is_missing_there(manager, sandbox):
    assert "of its own in the sandbox; run: fleetrules sandbox -- pi\n" in sandbox().out
    assert settings(manager)["confinement"] == "sandbox"


def test_at_a_terminal_it_runs_that_login(fleet, manager, sandbox):
    (fleet.bin / "mkdir").symlink_to(need("mkdir"))
    fleet.program("pi", '[ "$1" ] || { mkdir -p ~/.pi/agent; echo {} >~/.pi/agent/auth.json; }')
    ours, terminal = os.openpty()
    command = [sys.executable, "-m", "fleetrules_shim", "init", "--agent", "pi", "--repo", REPO]
    options = {"cwd": manager.checkout, "env": fleet.environ | manager.environ | {"TERM": "dumb"}}
    subprocess.run(command, stdin=terminal, stdout=terminal, check=True, timeout=120, **options)
    assert b"$ fleetrules sandbox -- pi" in os.read(ours, 1 << 16)
    assert "login of its own" not in sandbox().out


def test_an_agent_that_does_not_run_in_the_sandbox_gets_the_guard(fleet, manager, sandbox):
    fleet.program("pi", f"test -e {manager.home}/.pi/agent/auth.json")
    assert "confinement = guard, since pi does not run in the sandbox" in sandbox().out


def test_it_never_saves_no_confinement(fleet, manager, init):
    fleet.git(manager.checkout, "config", "remote.origin.pushurl", ADDRESS)
    ran = init()
    assert (settings(manager)["confinement"], "round the guard" in ran.out) == ("guard", True)


def test_it_saves_and_tries_the_set_up_and_the_tests(manager, init):
    ran = init("--setup", ": >built && : >'made too'", "--test", "sh -c 'test -e built'")
    assert (ran.code, "test-command passes in a scratch lane" in ran.out) == (0, True)
    assert settings(manager)["test-command"] == "sh, -c, test -e built"
    assert "test-command fails" in init("--setup", "sh -c :").out
    assert "--test: no closing quotation" in init("--test", "npm 'test").err


def test_the_manual_shows_every_default_that_init_changes(manager, init):
    manager.rules.unlink()
    assert init().code == 0
    changed = {n for n, value in settings(manager).items() if value != show(STARTER.value(n))}
    assert {"repo", "runner", "state"} <= changed <= REAL_DEFAULTS.keys() <= TABLE.keys()
