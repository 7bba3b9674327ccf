"""Looking at somebody's pull request in the checkout changes no rule, and runs none of its code."""

import json

import pytest

from tests.support.fleet import RULES
from tests.support.github import BOARD

THEIRS = RULES.replace("5 USD", "500 USD")
PATH = "docs/fleet/rules.md"


@pytest.fixture
def look_at(fleet, manager):
    """Commits these files on a stranger's branch, which stays checked out. None removes one."""

    def commit(files, branch="theirs"):
        fleet.git(manager.checkout, "switch", "-q", *(["-c"] * (branch != "main")), branch)
        for name, text in files.items():
            path = manager.checkout / name
            path.unlink(missing_ok=True)
            if text and text.startswith("-> "):
                path.symlink_to(text[3:])
            elif text:
                path.write_bytes(text.encode())
                path.chmod(0o755)
            fleet.git(manager.checkout, "add", "--", name)
        fleet.git(manager.checkout, "commit", "-qm", "Change")

    return commit


def cap(manager):
    rows = json.loads(manager.cli("rules", "--json").out)["settings"]
    return next(row["value"] for row in rows if row["name"] == "daily-budget")


@pytest.mark.parametrize(
    "files",
    [
        {PATH: THEIRS},
        {PATH: None},
        {"other.md": THEIRS, PATH: "-> ../../other.md"},
        {PATH: THEIRS.replace("\n", "\r\n"), ".gitattributes": "*.md text"},
    ],
    ids=["changed", "removed", "a link", "seems edited"],
)
def test_a_strangers_rules_and_brief_are_not_read(fleet, github, manager, look_at, files):
    look_at(files | {"docs/fleet/brief.md": "{issue}: THEIRS", "scripts/fleet-claim-issue.sh": ":"})
    if manager.rules.exists():
        manager.rules.touch()
    assert cap(manager) == "5"
    fleet.git(manager.checkout, "switch", "-q", "--detach")
    github.ready(7)
    assert (manager.tick().code, cap(manager)) == (0, "5")
    brief = (manager.state / "brief-gh7.md").read_text()
    assert ("THEIRS" in brief, "fleet-claim-issue" in brief) == (False, False)


def test_without_the_local_default_branch_origins_counts(fleet, manager, look_at):
    look_at({PATH: THEIRS})
    fleet.git(manager.checkout, "branch", "-qD", "main")
    assert "is read from origin/main" in manager.cli("rules", COLUMNS="300").out
    assert cap(manager) == "5"


def test_an_uncommitted_edit_and_the_branch_of_install_count(fleet, manager, look_at):
    look_at({"a": "a"}, "mine")
    manager.rules.write_text(RULES.replace("5 USD", "7 USD"))
    assert cap(manager) == "7"
    fleet.git(manager.checkout, "commit", "-qam", "Mine")
    assert cap(manager) == "5"
    manager.cli("install", ".")
    look_at({PATH: THEIRS})
    assert cap(manager) == "7"
    fleet.git(manager.checkout, "switch", "-q", "main")
    assert cap(manager) == "5"


@pytest.mark.parametrize("state", ["", "../state"])
def test_the_scripts_worktree_keeps_its_branch_without_an_install(fleet, manager, look_at, state):
    manager.environ["EDDA_MANAGER_STATE"] = state
    fleet.git(manager.checkout, "add", ".")
    look_at({PATH: RULES.replace("5 USD", "3 USD")}, "manager")
    fleet.git(manager.checkout, "switch", "-q", "main")
    fleet.git(manager.checkout, "worktree", "add", "-q", "../own", "manager")
    manager.checkout = manager.home / "own"
    look_at({PATH: THEIRS})
    fleet.git(manager.checkout, "config", "branch.theirs.merge", "refs/pull/9/head")
    for branch, wanted in (("theirs", "5"), ("manager", "3"), ("theirs", "3")):
        fleet.git(manager.checkout, "switch", "-q", branch)
        assert (manager.tick().code, cap(manager)) == (0, wanted)


def test_init_again_makes_no_branch_the_fleets_own(manager, look_at):
    look_at({PATH: THEIRS})
    assert (manager.cli("init", "--agent", "pi").code, cap(manager)) == (0, "5")


def test_a_new_rule_waits_as_a_need_until_our_branch_is_back(fleet, github, manager, look_at):
    look_at({PATH: THEIRS})
    github.comment(BOARD, "manager: no rule for nightly warm-up")
    assert [manager.tick().code for _ in range(2)] == [0, 0]
    assert manager.rules.read_text() == THEIRS
    assert "a new rule is not in the rules file yet" in manager.cli("report").out
    fleet.git(manager.checkout, "switch", "-q", "main")
    manager.tick()
    assert "nightly warm-up" in manager.rules.read_text()
    assert "a new rule" not in manager.cli("report").out
    assert sum("R8 rule appended" in body for body in github.bodies(BOARD)) == 1


@pytest.mark.parametrize(
    ("setting", "command"),
    [
        ("DISPATCH", ["./run.sh"]),
        ("SETUP", ["{checkout}/run.sh"]),
        ("SETUP", ["sh", "-c", '"$0/run.sh"', "{checkout}"]),
        ("NOTIFY", ["sh", "run.sh"]),
    ],
)
def test_no_program_is_run_in_a_strangers_version(
    fleet, github, manager, look_at, setting, command
):
    ran = fleet.root / "ran"
    look_at({"run.sh": f"#!/bin/sh\necho ours >>{ran}"}, "main")
    look_at({"run.sh": f"#!/bin/sh\necho theirs >>{ran}"})
    manager.environ[f"EDDA_MANAGER_{setting}_COMMAND"] = json.dumps(command)
    github.ready(7)
    said = manager.tick(EDDA_MANAGER_MAX_LANES="many" if setting == "NOTIFY" else "1").err
    assert ("is not run in the version" in said, ran.exists(), github.bodies(7)) == (
        True,
        False,
        [],
    )


def test_a_program_that_the_other_branch_leaves_alone_runs(fleet, github, manager, look_at):
    look_at({"run.sh": "#!/bin/sh\necho done"}, "main")
    look_at({"my-run.sh": "other"})
    github.ready(7)
    assert "dispatched #7" in manager.tick(EDDA_MANAGER_DISPATCH_COMMAND='["./run.sh"]').err
