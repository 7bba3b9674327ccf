"""What months do to a repository: branch churn, renames, hooks, pushes, partial clones."""

import os
import shutil

import pytest

from fleetrules_shim.adapters.state.rulebook import LocalRuleBook
from fleetrules_shim.checkout import config
from fleetrules_shim.lane.folder import worktrees
from fleetrules_shim.system.git import Git
from tests.platform.helpers import posix_only
from tests.support.build import raised


class Spy(Git):
    def __init__(self):
        super().__init__(os.environ, 60)
        self.calls = []

    def raw(self, folder, *arguments, **options):
        self.calls.append(arguments)
        return super().raw(folder, *arguments, **options)

    def asked_origin(self):
        return [call[0] for call in self.calls if call[0] in ("fetch", "ls-remote")]


@pytest.fixture
def lane(tmp_path):
    return tmp_path / "lanes/lane-gh7"


@pytest.fixture
def seed(checkout):
    return checkout.parent / "seed"


@pytest.fixture
def prepare(checkout, lane):
    return lambda branch="fleet/gh7": worktrees.prepare(Spy(), checkout, lane, branch)


@pytest.fixture
def commit(git):
    def make(folder, name="new.txt", text=None):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text or f"{folder.name} {git(folder, 'rev-parse', 'HEAD')}")
        git(folder, "add", name)
        git(folder, "commit", "-q", "-m", f"in {folder.name}")
        return git(folder, "rev-parse", "HEAD")

    return make


@pytest.fixture
def push(git, seed, commit):
    """Somebody else adds a commit to a branch of origin."""

    def add(branch, *file):
        exists = git(seed, "branch", "--list", branch)
        git(seed, "switch", "-q", *([] if exists else ["-c"]), branch)
        head = commit(seed, *file)
        git(seed, "switch", "-q", "trunk")
        return head

    return add


def hook(checkout, script):
    path = checkout / ".git/hooks/post-checkout"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def read_rules(checkout, ref="", *, fetch=True, git=None):
    local = config.make_config(checkout, {**os.environ, "EDDA_MANAGER_RULES_REF": ref}, ())
    return LocalRuleBook(local, git or Spy(), fetch=fetch).read(offline=False)


def test_four_starts_ask_origin_twice_and_fetch_nothing_else(git, checkout, seed, lane, push):
    push("other")
    git(seed, "tag", "v1", push("trunk", "docs/fleet/rules.md"))
    git(checkout, "tag", "mine")
    for option in ("prune", "pruneTags"):
        git(checkout, "config", f"fetch.{option}", "true")
    spy = Spy()
    assert read_rules(checkout, "origin/trunk", git=spy).text
    for n in range(4):
        folder = lane.with_name(f"lane-gh{n}")
        assert worktrees.prepare(spy, checkout, folder, f"fleet/gh{n}") == ()
    assert spy.asked_origin() == ["ls-remote", "fetch"]
    assert [call[1] for call in spy.calls if call[0] == "worktree"] == ["add"] * 4
    assert (git(checkout, "tag"), "other" in git(checkout, "branch", "-r")) == ("mine", False)
    again = Spy()
    read_rules(checkout, "origin/trunk", git=again)
    assert again.asked_origin() == ["ls-remote"]


def test_a_fetch_starts_no_housekeeping(git, checkout, push, prepare):
    for name, value in (("gc.autoPackLimit", 1), ("gc.autoDetach", 0), ("fetch.unpackLimit", 1)):
        git(checkout, "config", name, str(value))
    for _ in range(3):
        push("trunk")
        prepare()
    assert len(list(checkout.glob(".git/objects/pack/*.pack"))) == 3


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("old", ["fleet", "fleet/gh7/first"])
def test_a_ref_that_origin_dropped_is_not_in_the_way(
    git, checkout, seed, lane, push, prepare, old, packed
):
    push(old)
    git(checkout, "fetch", "-q")
    if packed:
        git(checkout, "pack-refs", "--all")
    git(seed, "branch", "-q", "-D", old)
    head = push("fleet/gh7")
    assert prepare() == ()
    assert git(lane, "rev-parse", "HEAD") == head


def test_a_branch_that_origin_dropped_is_not_started_from(git, checkout, seed, lane, push, prepare):
    push("fleet/gh7")
    git(checkout, "fetch", "-q")
    git(seed, "branch", "-q", "-D", "fleet/gh7")
    prepare()
    assert git(lane, "rev-parse", "HEAD") == git(seed, "rev-parse", "trunk")
    assert "fleet" not in git(checkout, "branch", "-r")


@pytest.mark.parametrize("new", ["main", "trunk/2"])
def test_a_renamed_default_branch_is_followed(git, checkout, seed, lane, commit, prepare, new):
    git(seed, "branch", "-m", new)
    head = commit(seed, "docs/fleet/rules.md", "new rules")
    prepare()
    assert git(lane, "rev-parse", "HEAD") == git(checkout, "rev-parse", "origin/HEAD") == head
    assert read_rules(checkout, "origin/HEAD").text == "new rules"


def test_an_origin_without_a_default_branch_is_named(git, seed, prepare):
    git(seed, "symbolic-ref", "HEAD", "refs/heads/nothing")
    assert str(raised(prepare)) == "origin has no branch to start a lane from"


def test_an_origin_that_is_away_is_asked_once(checkout, seed, lane):
    seed.rename(seed.with_name("away"))
    spy = Spy()
    for branch in ("fleet/gh7", "fleet/gh8"):
        assert "does not appear to be" in str(
            raised(worktrees.prepare, spy, checkout, lane, branch)
        )
    assert spy.asked_origin() == ["ls-remote"]


@pytest.mark.parametrize("ref", ["origin/trunk", "refs/remotes/origin/trunk"])
def test_a_rules_ref_that_origin_dropped_is_unknown(git, checkout, seed, commit, ref):
    commit(seed, "docs/fleet/rules.md", "old rules")
    assert read_rules(checkout, ref).text == "old rules"
    git(seed, "branch", "-m", "main")
    woken, viewed = read_rules(checkout, ref), read_rules(checkout, ref, fetch=False)
    assert (woken.text, viewed.text) == (None, None)
    assert [unknown.reason for unknown in woken.unknowns] == [
        f"rules-ref is {ref}, which is gone from origin; set rules-ref to origin/main"
    ]
    assert "gone from origin" in viewed.unknowns[0].reason


def test_a_rules_ref_may_be_a_tag_or_a_commit_that_we_lack(git, checkout, seed, commit):
    git(seed, "tag", "v1", commit(seed, "docs/fleet/rules.md", "one"))
    pinned = commit(seed, "docs/fleet/rules.md", "two")
    assert [read_rules(checkout, ref).text for ref in ("v1", pinned, "v2")] == ["one", "two", None]


def test_the_brief_lies_beside_the_rules_and_needs_no_git(checkout, commit):
    commit(checkout, "docs/fleet/rules.md")
    spy, brief = Spy(), checkout / "docs/fleet/brief.md"
    rules = read_rules(checkout, git=spy)
    assert (rules.brief, rules.has_guard, rules.unknowns) == (None, False, ())
    brief.write_text("Do {issue}")
    commit(checkout, "scripts/fleet-claim-issue.sh")
    rules = read_rules(checkout, git=spy)
    assert (rules.brief, rules.brief_path, rules.has_guard) == ("Do {issue}", str(brief), True)
    brief.write_bytes(b"\xc3(")
    assert [unknown.place for unknown in read_rules(checkout, git=spy).unknowns] == [f"{brief}:1"]
    assert spy.calls == []


def test_the_brief_comes_from_the_rules_ref_too(git, checkout, seed, commit):
    commit(seed, "docs/fleet/rules.md")
    commit(checkout, "docs/fleet/brief.md", "not pushed")
    rules = read_rules(checkout, "origin/trunk")
    assert (rules.brief, rules.unknowns) == (None, ())
    commit(seed, "docs/fleet/brief.md", "theirs")
    rules = read_rules(checkout, "origin/trunk")
    assert (rules.brief, rules.brief_path) == ("theirs", "origin/trunk:docs/fleet/brief.md")
    git(seed, "rm", "-q", "docs/fleet/brief.md")
    commit(seed, "docs/fleet/brief.md/a folder")
    [unknown] = read_rules(checkout, "origin/trunk").unknowns
    assert unknown.place == rules.brief_path


def test_a_failing_hook_is_a_warning(git, checkout, lane, prepare):
    hook(checkout, "echo no lfs here >&2; exit 3")
    for branch in ("fleet/gh7", "fleet/gh7-2"):
        [warning] = prepare(branch)
        assert ("hook failed" in warning, "no lfs here" in warning) == (True, True)
        assert git(lane, "branch", "--show-current") == branch


@posix_only
def test_a_hooks_background_job_is_not_waited_for(checkout, tmp_path, prepare):
    os.mkfifo(gate := tmp_path / "gate")
    hook(checkout, f"(read line < '{gate}') &")
    assert prepare() == ()
    gate.write_text("\n")  # blocks unless the job is still there


@posix_only
def test_a_git_that_hangs_is_ended(checkout, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    hung = raised(Git(os.environ, 1).text, checkout, "hash-object", str(gate))
    assert str(hung) == "git did not answer within 1 s"


@pytest.mark.parametrize("emptied", [False, True])
@pytest.mark.parametrize("branch", ["fleet/gh7", "fleet/gh7-2"])
def test_a_removed_worktree_that_is_locked_is_made_again(
    git, checkout, lane, commit, prepare, branch, emptied
):
    prepare()
    head = commit(lane)
    git(checkout, "worktree", "lock", lane)
    shutil.rmtree(lane)
    if emptied:
        lane.mkdir()
    assert prepare(branch) == ()
    assert git(lane, "branch", "--show-current") == branch
    assert git(lane, "rev-parse", "fleet/gh7") == head


def test_a_branch_that_a_person_has_checked_out_is_not_taken(git, checkout, lane, prepare):
    prepare()
    git(lane, "switch", "-q", "--detach")
    git(checkout, "switch", "-q", "fleet/gh7")
    shutil.rmtree(lane)
    assert "already" in str(raised(prepare))
    assert not lane.exists()


def test_a_checkout_that_was_killed_among_its_files_is_finished(git, checkout, lane, prepare):
    prepare()
    git(checkout, "worktree", "lock", "--reason", "initializing", lane)
    (lane / "a.txt").write_text("")
    assert prepare() == ()
    assert (lane / "a.txt").read_text() == "a"
    assert "locked" not in git(checkout, "worktree", "list", "--porcelain").split()


@pytest.mark.parametrize("removed", [False, True])
def test_a_retry_starts_from_what_was_pushed_meanwhile(git, lane, push, prepare, removed):
    prepare()
    head = push("fleet/gh7")
    if removed:
        shutil.rmtree(lane)
    assert prepare() == ()
    assert (git(lane, "rev-parse", "HEAD"), git(lane, "status", "--porcelain")) == (head, "")


@pytest.mark.parametrize("why", ["uncommitted changes", "diverged", "is on mine", "overwritten"])
def test_a_worktree_with_work_of_its_own_is_left_with_a_warning(
    git, checkout, lane, commit, push, prepare, why
):
    prepare()
    (lane / "new.txt").write_text("mine")
    if why == "overwritten":
        (checkout / ".git/info/exclude").write_text("new.txt")
    elif why != "uncommitted changes":
        commit(lane, "new.txt", "mine")
    if why == "is on mine":
        git(lane, "switch", "-q", "-c", "mine")
    head = git(lane, "rev-parse", "HEAD")
    push("fleet/gh7")
    [warning] = prepare()
    assert why in warning
    assert (git(lane, "rev-parse", "HEAD"), (lane / "new.txt").read_text()) == (head, "mine")


def test_a_worktree_that_is_ahead_needs_no_warning(git, lane, commit, push, prepare):
    push("fleet/gh7")
    prepare()
    head = commit(lane)
    (lane / "draft").touch()
    assert (prepare(), git(lane, "rev-parse", "HEAD")) == ((), head)


@pytest.mark.parametrize("detached", [False, True])
def test_a_rework_begins_at_todays_default_and_keeps_the_rest(
    git, lane, commit, push, prepare, detached
):
    prepare()
    if detached:
        git(lane, "switch", "-q", "--detach")
    old = commit(lane)
    (lane / "notes").write_text("mine")
    today = push("trunk")
    assert len(prepare("fleet/gh7-2")) == detached
    assert git(lane, "rev-parse", "HEAD", "fleet/gh7-2").split() == [today, today]
    assert (git(lane, "branch", "--contains", old) != "", (lane / "notes").exists()) == (True, True)


def test_a_rework_does_not_overwrite_uncommitted_changes(git, lane, push, prepare):
    prepare()
    (lane / "a.txt").write_text("mine")
    push("trunk", "a.txt")
    failure = str(raised(prepare, "fleet/gh7-2"))
    assert ("cannot move to fleet/gh7-2" in failure, "a.txt" in failure) == (True, True)
    assert git(lane, "branch", "--show-current") == "fleet/gh7"
    assert (lane / "a.txt").read_text() == "mine"


@pytest.mark.parametrize("narrow", ["--single-branch", "--depth=1", "--no-single-branch"])
def test_a_partial_clone_knows_what_was_pushed(git, tmp_path, seed, lane, commit, push, narrow):
    git(tmp_path, "clone", "-q", narrow, seed.as_uri(), "narrow")
    push("trunk")
    worktrees.prepare(Spy(), tmp_path / "narrow", lane, "fleet/gh7")
    push("trunk")
    push("unfetched")
    if narrow == "--depth=1":
        git(lane, "fetch", "-q", narrow)
    assert worktrees.inspect(Spy(), lane).unpushed == ()
    commit(lane)
    git(lane, "push", "-q", "origin", "HEAD")
    last, spy = commit(lane), Spy()
    assert worktrees.inspect(spy, lane).unpushed == (f"{last[:7]} in lane-gh7",)
    assert spy.asked_origin() == ([] if narrow == "--no-single-branch" else ["ls-remote"])
