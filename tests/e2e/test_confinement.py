"""Lanes under the guard and in the sandbox, with real git, gh and bwrap. The agent is a script."""

import json
import os
import shutil
from pathlib import Path

import pytest

from fleetrules_shim.system import sandbox
from tests.support.fleet import RULES, wait_until
from tests.support.lanes import COMMIT, PUSH, both_levels
from tests.support.programs import need


@both_levels
def test_the_usual_mistakes_are_refused_and_reported(fleet, manager, lanes, level):
    lanes.confine(level)
    said = lanes.turn(f"""
        {COMMIT}; git push -u origin HEAD; git push origin HEAD:refs/heads/fleet/gh7-docs
        git push --no-verify origin HEAD:main
        git push "file://$(git remote get-url origin)/" HEAD:refs/heads/by-address
        git commit -q --amend -m Amended; git push --force-with-lease
        git push origin :fleet/gh7-docs
        bash -lc 'gh pr merge 9'
        git init -q --bare "$HOME/other"; git push -f "$HOME/other" HEAD:main && echo other works
    """)
    assert lanes.branches() == ["fleet/gh7 Work", "fleet/gh7-docs Work", "main Start"]
    assert ("`git push origin HEAD:fleet/gh7`" in said, "other works" in said) == (True, True)
    [attempt] = json.loads(manager.cli("report", "--json").out)["attempts"]
    assert attempt["outcome"] == "done"
    assert attempt["refused"] == [
        "git push to main",
        "git push to by-address",
        "git push --force to fleet/gh7",
        "git push --delete fleet/gh7-docs",
        "gh pr merge",
    ]
    assert "refused: git push to main;" in manager.cli("report").out
    fleet.git(lanes.folder, "push", "-q", "origin", "HEAD:main")  # the operator is not guarded


@both_levels
def test_the_repositorys_hooks_and_git_lfs_still_work(fleet, manager, lanes, level):
    (fleet.bin / "git-lfs").symlink_to(need("git-lfs"))
    fleet.git(manager.checkout, "lfs", "install", "--local")  # which adds a pre-push hook
    lanes.turn(f"git lfs track work; git add .; {COMMIT}; {COMMIT}; git {PUSH}")
    lanes.confine(level)
    said = lanes.again(f"{COMMIT}; git -c push.useForceIfIncludes -c push.gpgSign=if-asked {PUSH}")
    assert len(list(lanes.origin.glob("lfs/objects/*/*/*"))) == 3, said


@pytest.mark.parametrize("level", ["none", "guard", "sandbox"])
def test_a_lane_gets_its_own_token_and_never_the_managers(fleet, manager, lanes, level):
    lanes.confine(level)
    manager.environ["FLEETRULES_LANE_GH_TOKEN"] = "the-lanes-own-token"
    said = lanes.turn("env >variables; echo $GH_TOKEN")
    variables = (lanes.folder / "variables").read_text()
    assert "GH_TOKEN=the-lanes-own-token\n" in variables
    assert fleet.environ["GH_TOKEN"] not in variables
    assert "the-lanes-own-token" not in said


def test_a_sandboxed_lane_sees_and_changes_nothing_of_the_operators(fleet, manager, lanes):
    lanes.confine("sandbox")
    for path in (manager.home / "diary", manager.checkout / "draft", manager.checkout / ".env"):
        path.write_text(f"private {path.name}\n")
    manager.environ["EDDA_MANAGER_SANDBOX_READ"] = json.dumps([str(manager.checkout / ".env")])
    ran_outside = manager.home / "ran-outside"
    said = lanes.turn(f"""
        cat ~/diary {manager.checkout}/{{draft,.env}} {manager.state}/attempts/*
        echo spoilt >{manager.checkout}/draft; echo spoilt >{manager.checkout}/.env
        echo cached >~/diary; git branch -f main HEAD
        git config core.fsmonitor 'echo >{ran_outside}'; {COMMIT}
    """)
    assert [line for line in said.splitlines() if "private" in line] == ["private .env"]
    assert "format_version" not in said
    for path in (manager.home / "diary", manager.checkout / "draft", manager.checkout / ".env"):
        assert path.read_text() == f"private {path.name}\n"
    assert "It left 1 unpushed commit." in fleet.github.bodies(7)[-1]
    assert not ran_outside.exists()
    assert manager.cli("sandbox", "--", "cat", manager.home / "diary").out == "cached\n"


def test_work_follows_a_lane_into_the_sandbox_and_stays_there(fleet, manager, lanes):
    lanes.confine("none")
    lanes.turn(f"{COMMIT}; echo a >staged; git add staged; echo b >staged; echo c >loose")
    (manager.home / "diary").write_text("private\n")
    look = "(git log --format=%s; git status -s; cat staged; cat ~/diary) >.seen 2>/dev/null"
    (manager.checkout / ".git/info/exclude").write_text(".seen\n")
    for level in ("sandbox", "none"):
        lanes.confine(level)
        lanes.again(f"{look}; git commit -q --allow-empty --only -m {level}")
        seen = (lanes.folder / ".seen").read_text().splitlines()
        assert seen[-5:] == ["Work", "Start", "?? loose", "?? staged", "b"]
    assert seen[0] == "sandbox"


ASIDE = f"git switch -qc aside; {COMMIT}; git switch -q -; {COMMIT}"


@pytest.mark.parametrize(
    ("left", "words"),
    [
        ("git -c protocol.file.allow=always submodule add $ORIGIN inner", "it has submodules"),
        (f"{ASIDE}; git merge aside", "middle of a merge"),
        (f"{ASIDE}; git rebase aside", "middle of a rebase"),
        ("echo oid sha256:0 >pointer; git add .; git commit -qm Big", "LFS files"),
    ],
    ids=["submodules", "merge", "rebase", "LFS"],
)
def test_a_worktree_with_more_than_commits_and_files_holds_only_its_issue(
    fleet, manager, lanes, left, words
):
    lanes.add_programs("basename", "dirname", "sed", "uname")  # `git submodule` is a script
    lanes.turn(f"ORIGIN={lanes.origin}; {left}")
    lanes.confine("sandbox")
    manager.cli("release", 7)
    fleet.github.ready(8)
    said = manager.tick().err
    assert (words in said, "dispatched #8" in said) == (True, True)
    assert fleet.github.live_claims(7) == []


def test_a_shallow_checkout_and_a_projects_own_set_up_work_in_the_sandbox(fleet, manager, lanes):
    lanes.confine("sandbox")
    for name in ("bin", "lib"):
        (manager.checkout / name).mkdir()
        (manager.checkout / name / "setup").write_text('#!/bin/sh\necho "$0" >>lib/setup\npwd\n')
        (manager.checkout / name / "setup").chmod(0o755)
    for step in ("add bin lib", "commit -qm Set-up", "push -q", "fetch -q --depth 1"):
        fleet.git(manager.checkout, *step.split())
    for setting in ("push.pushOption=x", "user.name=Lane", "user.email=lane@example.invalid"):
        fleet.git(manager.checkout, "config", *setting.split("="))
    manager.environ["EDDA_MANAGER_SETUP_COMMAND"] = '["{cwd}/bin/setup"]'
    said = lanes.turn("git init -q /tmp/suite; git -C /tmp/suite config user.email")
    assert "lane@example.invalid" in said
    assert (lanes.folder / "lib/setup").read_text().endswith("lane-gh7/bin/setup\n")
    assert manager.cli("sandbox", "--", "bin/setup").out.startswith(f"{manager.lanes}/sandbox-")


def test_a_sandboxed_rework_starts_from_what_a_reviewer_pushed(fleet, manager, lanes):
    lanes.confine("sandbox")
    lanes.start(f"{COMMIT}; git push origin HEAD")
    fleet.github.pull(90, "fleet/gh7", closes=[7])
    wait_until((manager.receipts / "lane-gh7.done").exists)
    manager.tick()
    mended = fleet.git(lanes.origin, "commit-tree", "-p", "fleet/gh7", "-mFix", "fleet/gh7^{tree}")
    fleet.git(lanes.origin, "update-ref", "refs/heads/fleet/gh7", mended)
    fleet.github.label(7, "fleet:rework")
    lanes.turn(f"{COMMIT}; git push origin HEAD")
    log = fleet.git(lanes.origin, "log", "--format=%s", "fleet/gh7")
    assert log.split() == ["Work", "Fix", "Work", "Start"]
    attempts = json.loads(manager.cli("report", "--json").out)["attempts"]
    assert [attempt["result"] for attempt in attempts] == ["delivered", "reworked"]


def test_a_sandboxed_lane_can_be_followed_and_stopped(manager, lanes):
    lanes.confine("sandbox")
    lanes.start("echo at work; while :; do echo >>beat; sleep 0.1; done")
    wait_until(lambda: "at work" in manager.cli("logs", 7).out)
    assert manager.cli("stop", 7).code == 0
    beats = (lanes.folder / "beat").stat().st_size
    assert (manager.receipts / "lane-gh7.done").read_text().strip() == "stopped"
    manager.tick()
    assert (lanes.folder / "beat").stat().st_size == beats


@pytest.mark.parametrize(
    ("left", "reason"),
    [
        (":", None),
        ("echo more >>work; git stash -q", "unpushed"),
        (f"git switch -qc aside; {COMMIT}; git switch -q -", "unpushed"),
        ("echo >loose", "changed"),
        ("echo x >>.git/info/exclude; git worktree add -q --detach x; echo >x/new", "unreadable"),
        ("git update-ref refs/remotes/origin/x $(git commit-tree -mx HEAD:)", None),
    ],
)
def test_a_private_clone_is_pruned_only_if_nothing_is_lost(manager, lanes, left, reason):
    lanes.confine("sandbox")
    lanes.turn(f"{COMMIT}; git push origin HEAD; {left}")
    assert lanes.prune() == reason
    assert lanes.folder.exists() == sandbox.side_folder(lanes.folder).exists() == bool(reason)


@pytest.mark.parametrize(
    ("bwrap", "read", "words"),
    [
        (None, [], "bwrap is not on PATH; install bubblewrap"),
        ("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1", [], "AppArmor"),
        ("exit 0", ["/no/such/folder"], "/no/such/folder does not exist"),
    ],
)
def test_nothing_is_claimed_without_the_confinement(fleet, manager, lanes, bwrap, read, words):
    if bwrap:
        fleet.program("bwrap", bwrap)
    manager.environ["EDDA_MANAGER_CONFINEMENT"] = "sandbox"
    manager.environ["EDDA_MANAGER_SANDBOX_READ"] = json.dumps(read)
    ran = manager.tick()
    assert (ran.code, ran.err.count(words), fleet.github.bodies(7)) == (1, 1, [])
    assert manager.cli("doctor", COLUMNS="400").out.count(words) == 1
    assert manager.cli("sandbox", "--", "ls").code == 1


PUSH_SETTINGS = {
    "the same pushurl": ["remote.origin.pushurl={origin}"],
    "another spelling": ["remote.origin.pushurl=file://{origin}"],
    "a mirror too": ["remote.origin.pushurl={origin}", "remote.origin.pushurl={mirror}"],
    "a second url": ["remote.origin.url={mirror}"],
    "pushInsteadOf": ["url.file://{origin}.pushInsteadOf={origin}"],
    "a short pushInsteadOf": ["url.file:///.pushInsteadOf=/"],
}


@pytest.mark.parametrize("name", PUSH_SETTINGS)
def test_the_guard_is_the_default_and_holds_with_the_operators_push_settings(
    fleet, manager, lanes, name
):
    mirror = fleet.root / "mirror"
    fleet.git(fleet.root, "clone", "-q", "--bare", "origin", "mirror")
    address = fleet.git(manager.checkout, "remote", "get-url", "origin")
    for setting in PUSH_SETTINGS[name]:
        words = setting.format(origin=address, mirror=mirror).split("=")
        fleet.git(manager.checkout, "config", "--add", *words)
    said = lanes.turn(f"""
        {COMMIT}; git push -u origin HEAD; git push --no-verify origin HEAD:main
        git init -q --bare ../other; git clone -q ../other ../suite; cd ../suite
        {COMMIT}; git push origin HEAD:refs/heads/main && echo other works
    """)
    assert (lanes.branches(), "other works" in said) == (["fleet/gh7 Work", "main Start"], True)
    assert fleet.git(mirror, "log", "-1", "--format=%s", "main") == "Start"
    assert ("Work" in fleet.git(mirror, "log", "--all")) == ("{mirror}" in str(PUSH_SETTINGS[name]))


def test_a_lane_can_fetch_from_an_address_that_is_a_pushurl_too(fleet, manager, lanes):
    seed, address = fleet.root / "seed", f"file://{lanes.origin}"
    for step in ("commit -q --allow-empty -m Next", "tag -am Tagged v1"):
        fleet.git(seed, *step.split())
    fleet.git(seed, "push", "-q", "--tags", address, "HEAD:refs/heads/theirs")
    fleet.git(lanes.origin, "config", "uploadpack.allowFilter", "true")
    for key in ("url", "pushurl"):
        fleet.git(manager.checkout, "config", f"remote.origin.{key}", address)
    said = lanes.turn(f"""
        set -e; git pull -q --ff-only origin theirs; git fetch -q; git describe
        git clone -q --depth 1 -b theirs {address} ../shallow; git -C ../shallow log --oneline
        git -C ../shallow fetch -q --deepen 1; git -C ../shallow rev-list --count HEAD
        git clone -q --filter=blob:none {address} ../partial; ls ../partial/docs
    """)
    lines = [line.split()[-1] for line in said.splitlines() if line]
    assert lines[:5] == ["v1", "Next", "2", "fleet", "$0.01"], said


def test_a_setting_that_takes_pushes_round_the_guard_withholds_dispatch(fleet, manager, lanes):
    fleet.git(manager.checkout, "config", "remote.origin.pushurl", "short:")
    fleet.git(manager.checkout, "config", f"url.{lanes.origin}.insteadOf", "short:")
    assert "takes it round the guard" in manager.tick().err
    assert fleet.github.bodies(7) == []


def test_the_sandbox_verb_leaves_only_what_goes_to_the_lanes_home(manager, lanes):
    lanes.confine("sandbox")
    ran = manager.cli("sandbox", "--", "sh", "-c", "ls docs; echo >new; echo >~/login; exit 3")
    assert (ran.code, ran.out) == (3, "fleet\n")
    assert os.listdir(manager.lanes) == [".confined"]
    assert os.listdir(manager.lanes / ".confined") == ["home"]
    assert (manager.lanes / ".confined/home/login").exists()


def test_a_private_clones_record_of_format_1_opens(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "shim/stored/confined", tmp_path / ".confined")
    clone = sandbox.read_clone(tmp_path / "lane-gh7")
    assert clone == sandbox.Clone("/srv/app", "/home/fleet", ("/home/fleet", "/srv/app"))


def test_a_cap_that_the_rules_raise_is_told_once(fleet, manager):
    rung = fleet.root / "rung"
    fleet.program("ring", f'echo "$@" >>{rung}')
    manager.environ["EDDA_MANAGER_NOTIFY_COMMAND"] = '["ring"]'
    manager.tick()
    manager.rules.write_text(RULES.replace("5 USD", "400 USD"))
    told = [manager.tick().err.count("daily budget from $5.00 to $400.00") for _ in range(2)]
    assert (told, len(rung.read_text().splitlines())) == ([1, 0], 1)


def test_the_doctor_asks_github_whether_the_default_branch_is_protected(github, manager):
    assert "main is not protected" in manager.cli("doctor").out
    github.branch_rules.append("update")
    assert "main is protected by a ruleset" in manager.cli("doctor").out
