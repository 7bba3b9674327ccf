import os
import shutil
import subprocess

import pytest

from fleetrules_shim.lane.folder import worktrees
from fleetrules_shim.system.git import Git


@pytest.fixture
def lane(tmp_path):
    return tmp_path / "lanes/lane-gh7"


def prepare(checkout, lane):
    return worktrees.prepare(Git(os.environ, 60), checkout, lane, "fleet/gh7")


def commit(git, folder):
    git(folder, "commit", "-q", "--allow-empty", "-m", f"in {folder.name}")
    return git(folder, "rev-parse", "HEAD")


def test_a_new_lane_starts_from_origins_default_as_it_is_now(git, checkout, lane):
    head = commit(git, checkout.parent / "seed")
    commit(git, checkout)
    prepare(checkout, lane)
    assert (git(lane, "rev-parse", "HEAD"), git(lane, "branch", "--show-current")) == (
        head,
        "fleet/gh7",
    )
    assert git(checkout, "branch", "--show-current") == "trunk"


def test_a_lane_goes_on_from_the_branch_that_another_machine_pushed(git, checkout, lane):
    seed = checkout.parent / "seed"
    git(seed, "switch", "-q", "-c", "fleet/gh7")
    head = commit(git, seed)
    git(seed, "switch", "-q", "trunk")
    prepare(checkout, lane)
    assert git(lane, "rev-parse", "HEAD") == head


def test_no_commit_or_file_is_lost_between_attempts(git, checkout, lane):
    prepare(checkout, lane)
    head = commit(git, lane)
    (lane / "未提交.txt").write_text("x")
    prepare(checkout, lane)
    seen = worktrees.inspect(Git(os.environ, 60), lane)
    assert (seen.head, seen.unpushed, seen.changed) == (
        head,
        (f"{head[:7]} in lane-gh7",),
        ("未提交.txt",),
    )
    shutil.rmtree(lane)
    prepare(checkout, lane)
    assert git(lane, "rev-parse", "HEAD") == head


def test_a_checkout_that_was_killed_halfway_is_finished(git, checkout, lane):
    git(checkout, "worktree", "add", "-q", "--no-checkout", "-b", "fleet/gh7", lane)
    git(checkout, "worktree", "lock", "--reason", "initializing", lane)
    (checkout / ".git/worktrees/lane-gh7/index.lock").touch()
    prepare(checkout, lane)
    assert (git(lane, "status", "--porcelain"), "locked" in git(checkout, "worktree", "list")) == (
        "",
        False,
    )


def test_a_folder_that_is_not_our_worktree_is_told_apart(git, checkout, lane):
    prepare(checkout, lane)
    (lane.parent / "lane-gh8").mkdir()
    (lane.parent / "lane-gh9").write_text("a file")
    git(lane.parent, "clone", "-q", checkout, "lane-gh10")
    shutil.copytree(lane, lane.parent / "lane-gh11")
    git(lane.parent / "lane-gh10", "worktree", "add", "-q", "../lane-gh12")
    no_git = Git({"PATH": ""}, 60)
    every = worktrees.lane_folders(lane.parent)
    assert worktrees.foreign_folders(no_git, checkout, lane.parent, every) == (9, 10, 11, 12)
    assert worktrees.foreign_folders(no_git, checkout, lane.parent, [7, 8, 10, 99]) == (10,)
    assert worktrees.foreign_folders(no_git, lane, lane.parent, [7, 12]) == (12,)


def test_a_plain_folder_inside_a_repository_has_no_head(checkout):
    (checkout / "plain").mkdir()
    assert worktrees.inspect(Git(os.environ, 60), checkout / "plain") is None


def test_the_fingerprint_sees_a_change_to_a_file_that_was_changed_already(git, checkout, lane):
    prepare(checkout, lane)
    prints = []
    for change in (
        lambda: None,
        lambda: None,
        lambda: (lane / "a.txt").write_text("bb"),
        lambda: (lane / "a.txt").write_text("ccc"),
        lambda: commit(git, lane),
    ):
        change()
        prints.append(worktrees.fingerprint(Git(os.environ, 60), lane))
    assert [prints[i] == prints[i + 1] for i in range(4)] == [True, False, False, False]


@pytest.mark.parametrize("name", ["index", "HEAD", "refs/heads/fleet/gh7"])
def test_a_lock_that_a_killed_git_left_is_removed(git, checkout, lane, name):
    prepare(checkout, lane)
    folder = ".git" if name.startswith("refs") else ".git/worktrees/lane-gh7"
    (checkout / folder / f"{name}.lock").touch()
    (checkout / ".git/index.lock").touch()
    [warning] = prepare(checkout, lane)
    commit(git, lane)
    assert ("was killed" in warning, (checkout / ".git/index.lock").exists()) == (True, True)


def test_a_lock_stays_while_a_git_runs_in_the_lane(git, checkout, lane):
    prepare(checkout, lane)
    (lock := checkout / ".git/worktrees/lane-gh7/index.lock").touch()
    with subprocess.Popen(["git", "cat-file", "--batch"], cwd=lane, stdin=subprocess.PIPE):
        [warning] = prepare(checkout, lane)
    assert ("may hold" in warning, lock.exists()) == (True, True)
