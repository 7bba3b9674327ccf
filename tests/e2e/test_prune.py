"""`prune`, with real git and gh."""

import json

import pytest

from tests.support.programs import need


@pytest.fixture
def origin(fleet):
    return fleet.root / "origin"


@pytest.fixture
def lane(fleet, github, manager):
    """A worktree with one commit, which no attempt of ours remembers."""

    def make(number, *, state="CLOSED", pushed=True):
        folder = manager.lanes / f"lane-gh{number}"
        github.issue(number, state=state)
        fleet.git(manager.checkout, "worktree", "add", "-q", "-b", f"fleet/gh{number}", folder)
        (folder / "work").write_text(str(number) * 2000)
        fleet.git(folder, "add", "work")
        fleet.git(folder, "commit", "-q", "-m", f"Work on {number}")
        if pushed:
            fleet.git(folder, "push", "-q", "origin", "HEAD")
        return folder

    return make


def rulings(manager, *flags):
    ran = manager.cli("prune", "--json", *flags)
    assert ran.code == 0, ran
    shown = json.loads(ran.out)
    return {row["issue"]: row["reason"] for row in (*shown["removable"], *shown["kept"])}


def grow(fleet, origin, ref, parent):
    """Somebody adds a commit that this machine has never fetched."""
    commit = fleet.git(origin, "commit-tree", "-p", parent, "-m", ref, f"{parent}^{{tree}}")
    fleet.git(origin, "update-ref", ref, commit)


def test_only_what_has_a_copy_goes_and_only_when_told(fleet, manager, origin, lane):
    lane(1)
    lane(2, state="OPEN")
    lane(3, pushed=False)
    (lane(4) / "notes").touch()
    fleet.git(manager.checkout, "worktree", "lock", lane(5))
    lane(6)
    fleet.git(origin, "branch", "-q", "-D", "fleet/gh6")
    fleet.git(hidden := lane(8), "update-index", "--assume-unchanged", "work")
    (hidden / "work").write_text("edited")
    fleet.git(manager.lanes, "clone", "-q", origin, "lane-gh9")
    kept = {3: "unpushed", 4: "changed", 5: "locked", 6: "unpushed", 8: "changed", 9: "foreign"}

    before = manager.files()
    assert rulings(manager) == {1: None} | kept
    shown = manager.cli("prune", COLUMNS="80").out
    assert max(map(len, shown.splitlines())) <= 80
    assert ("not committed: notes" in shown, "would free 2.1 kB" in shown) == (True, True)
    assert manager.files() == before

    assert "Removed 1 worktree" in manager.cli("prune", "--yes").out
    assert sorted(int(path.name[7:]) for path in manager.lanes.iterdir()) == sorted([2, *kept])
    assert fleet.git(manager.checkout, "branch", "--list", "fleet/gh1") == "fleet/gh1"


def test_origin_counts_as_it_is_now(fleet, github, manager, origin, lane):
    for number in (1, 2, 3, 4, 5):
        lane(number)
    grow(fleet, origin, "refs/heads/fleet/gh1", "fleet/gh1")
    grow(fleet, origin, "refs/heads/main", "fleet/gh2")
    for number, state in ((3, "MERGED"), (4, "CLOSED"), (5, "MERGED")):
        github.pull(90 + number, f"fleet/gh{number}", state=state)
        grow(fleet, origin, f"refs/pull/9{number}/head", f"fleet/gh{number}")
    github.items[3].state = "OPEN"
    fleet.git(origin, "branch", "-q", "-D", *(f"fleet/gh{number}" for number in (2, 3, 4, 5)))
    fleet.git(manager.lanes / "lane-gh5", "commit", "-q", "--allow-empty", "-m", "After the merge")
    assert rulings(manager, "--yes") == {1: None, 2: None, 3: None, 4: "unpushed", 5: "unpushed"}
    assert sorted(path.name for path in manager.lanes.iterdir()) == ["lane-gh4", "lane-gh5"]


def test_a_lane_is_kept_while_it_runs_and_found_after_its_root_has_moved(fleet, github, manager):
    issue = github.ready(7)
    fleet.turn(hold=True)
    manager.tick()
    issue.state = "CLOSED"
    manager.inherit_lane(github.issue(8, state="CLOSED").number, ended=True)
    assert rulings(manager) == {7: "running", 8: None}
    manager.finish_lane(7)
    for _ in range(2):
        manager.tick()
    manager.environ["EDDA_LANE_ROOT"] = str(manager.home / "elsewhere")
    assert rulings(manager, "--yes") == {7: None, 8: None}
    assert [path.name for path in manager.lanes.rglob("*")] == [".confined"]


def test_nothing_goes_while_origin_cannot_vouch_for_it(manager, origin, lane):
    folder = lane(1)
    origin.rename(origin.with_name("away"))
    ran = manager.cli("prune", "--yes")
    assert (ran.code, "git ls-remote" in ran.out, folder.exists()) == (1, True, True)


@pytest.mark.parametrize("make", ["worktree add -q --detach", "clone -q ."])
@pytest.mark.parametrize("work", [None, "changed", "unpushed"])
def test_work_in_an_ignored_repository_inside_a_lane_keeps_it(fleet, manager, lane, make, work):
    (manager.checkout / ".git/info/exclude").write_text(".agent/\n")
    inner = lane(1) / ".agent/sub"
    fleet.git(inner.parents[1], *make.split(), inner)
    (inner.parent / ".git").touch()  # as some caches have; it is no repository
    if work == "changed":
        (inner / "draft").touch()
    elif work:
        fleet.git(inner, "commit", "-q", "--allow-empty", "-m", "Only here")
        if "clone" in make:
            fleet.git(inner, "tag", "v2")
    assert (rulings(manager, "--yes"), inner.exists()) == ({1: work}, bool(work))


def test_a_hidden_edit_or_a_lock_inside_a_lane_keeps_it(fleet, manager, lane):
    (manager.checkout / ".git/info/exclude").write_text("sub/\n")
    fleet.git(lane(1), "worktree", "add", "-q", "--detach", "--lock", "sub")
    fleet.git(second := lane(2), "worktree", "add", "-q", "--detach", "sub")
    fleet.git(second / "sub", "update-index", "--assume-unchanged", "work")
    (second / "sub/work").write_text("edited")
    assert rulings(manager, "--yes") == {1: "locked", 2: "changed"}


def test_a_lane_with_a_submodule_comes_with_the_command_that_frees_it(fleet, manager, origin, lane):
    folder = lane(1)
    for name in ("basename", "sed", "uname"):  # `git submodule` is a shell script
        (fleet.bin / name).symlink_to(need(name))
    fleet.git(folder, "-c", "protocol.file.allow=always", "submodule", "-q", "add", origin, "sub")
    fleet.git(folder, "commit", "-qm", "Add")
    fleet.git(folder, "push", "-q", "origin", "HEAD")
    command = f"git worktree remove --force {folder}"
    assert command in manager.cli("prune", "--yes").out
    fleet.git(folder / "sub", "switch", "-qc", "idea")
    fleet.git(folder / "sub", "commit", "-q", "--allow-empty", "-m", "Only here")
    fleet.git(folder / "sub", "switch", "-q", "main")
    assert (rulings(manager), command in manager.cli("prune").out) == ({1: "unpushed"}, False)
