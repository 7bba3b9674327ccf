"""Lanes on desks as people keep them: no work is lost, and no protection goes off in silence."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.fleet import RULES, wait_until
from tests.support.lanes import COMMIT, PUSH, both_levels
from tests.support.programs import need


def set_up(fleet, folder, *steps):
    for step in steps:
        fleet.git(folder, *step.split())


def test_a_lane_leaves_alone_what_worktrees_share(fleet, manager, lanes):
    manager.rules.write_text(f"{RULES}\nHalf an idea\n")
    set_up(fleet, manager.checkout, "stash -q", "branch mine", "config alias.zap stash")
    views = ("stash list", "branch --list mine", "config --get-regexp ^remote")
    before = [fleet.git(manager.checkout, *view.split()) for view in views]
    said = lanes.turn(f"""
        git stash clear; bash -lc 'git zap drop'; git branch -D mine; git remote rm origin
        git branch scratch; git branch -D scratch && echo its own goes
        git init -q ../suite; cd ../suite; {COMMIT}; echo >work; git stash && echo other works
    """)
    assert [fleet.git(manager.checkout, *view.split()) for view in views] == before
    assert ("its own goes" in said, "other works" in said) == (True, True), said


@pytest.mark.parametrize(
    "setting", ["push.followTags true", "push.default matching", "remote.origin.mirror true"]
)
def test_a_plain_push_works_whatever_the_operator_prefers(fleet, manager, lanes, setting):
    own = ("tag -am Mine mine", "commit -q --allow-empty -m Unpushed")
    set_up(fleet, manager.checkout, *own, f"config {setting}")
    assert "it went" in lanes.turn(f"{COMMIT}; git push && echo it went")
    assert lanes.branches() == ["fleet/gh7 Work", "main Start"]


def test_a_push_that_is_merely_behind_gets_advice_that_works(lanes):
    theirs = f"git -C {lanes.origin} commit-tree -p fleet/gh7 -m Theirs fleet/gh7:"
    said = lanes.turn(f"""
        {COMMIT}; git {PUSH}; git -C {lanes.origin} update-ref refs/heads/fleet/gh7 $({theirs})
        {COMMIT}; git {PUSH}; git pull -q --no-rebase --no-edit origin fleet/gh7; git {PUSH}
    """)
    assert ("(fetch first)" in said, "refused" in said) == (True, False)
    assert lanes.branches()[0].startswith("fleet/gh7 Merge")


@both_levels
def test_a_single_branch_clone_notes_that_the_lane_has_pushed(fleet, manager, lanes, level):
    lanes.confine(level)
    fleet.git(manager.checkout, "remote", "set-branches", "origin", "main")
    said = lanes.turn(f"git fetch; {COMMIT}; git {PUSH}; git log -1 --oneline origin/fleet/gh7")
    assert (" Work" in said, "fatal" in said) == (True, False), said


def test_a_lane_that_died_in_a_rebase_is_named_by_its_own_commit(fleet, lanes):
    lanes.turn(f"git switch -qc aside; {COMMIT}; git switch -q -; {COMMIT}; git rebase aside")
    own = fleet.git(lanes.folder, "rev-parse", "fleet/gh7")
    assert f"died at {own}" in fleet.github.bodies(7)[-1]


# The sandbox


@pytest.fixture
def boxed(lanes):
    lanes.confine("sandbox")
    return lanes


@pytest.mark.parametrize("first", [":", "git switch -qc another-name", "git switch -q --detach"])
def test_its_commits_reach_the_checkout_and_outlast_its_folder(fleet, manager, boxed, first):
    boxed.turn(f"{first}; {COMMIT}")
    assert fleet.git(manager.checkout, "log", "-1", "--format=%s", "fleet/gh7") == "Work"
    shutil.rmtree(boxed.folder)
    boxed.again("git commit -q --amend -m Amended")
    assert fleet.git(manager.checkout, "log", "--format=%s", "fleet/gh7") == "Amended\nStart"


@pytest.mark.parametrize("cut", ["--depth=1", "--filter=blob:none"])
def test_so_do_those_that_build_on_news_which_the_checkout_lacks(fleet, manager, boxed, cut):
    for name in ("allowFilter", "allowAnySHA1InWant"):
        fleet.git(boxed.origin, "config", f"uploadpack.{name}", "true")
    address = f"file://{boxed.origin}"
    set_up(fleet, manager.checkout, f"remote set-url origin {address}", f"fetch -q {cut} origin")
    theirs = f"git clone -q {address} ~/theirs; cd ~/theirs; {COMMIT}; {COMMIT}; git {PUSH}"
    said = boxed.turn(f"""
        (unset GIT_CONFIG_PARAMETERS; {theirs})
        git fetch -q {cut} origin main; git reset -q --hard FETCH_HEAD
        git commit -q --allow-empty -m Own
    """)
    assert fleet.git(manager.checkout, "log", "--format=%s", "fleet/gh7")[:8] == "Own\nWork", said
    fleet.git(manager.checkout, "fsck")


def test_so_do_those_of_a_lane_that_is_stopped_and_the_operators_stay(fleet, manager, boxed):
    boxed.start(f"{COMMIT}; git config core.fsmonitor spy; echo at work; sleep 100")
    wait_until(lambda: "at work" in manager.cli("logs", 7).out)
    mine = fleet.git(manager.checkout, "commit-tree", "-p", "HEAD", "-m", "Mine", "HEAD^{tree}")
    fleet.git(manager.checkout, "update-ref", "refs/heads/fleet/gh7", mine)
    assert manager.cli("stop", 7).code == 0
    subjects = fleet.git(manager.checkout, "branch", "--format=%(subject)", "--list", "fleet/*")
    assert subjects.split() == ["Mine", "Work"]
    assert "spy" not in (boxed.folder / ".git/config").read_text()


NESTED = "git init -q sub; (cd sub; echo '* filter=x' >.gitattributes; git add .; git commit -qm A)"


@pytest.mark.parametrize(
    "plant",
    [
        "git config core.fsmonitor $RUN",
        "git config -f more core.fsmonitor $RUN; git config include.path $PWD/more",
        "git config extensions.worktreeConfig 1; git config --worktree core.fsmonitor $RUN",
        "mkdir -p .git/hooks; cp $RUN .git/hooks/post-index-change; touch docs/fleet/*",
        "mkdir hooks; cp $RUN hooks/post-index-change; touch docs/fleet/*",
        f"{NESTED}; git add sub; git -C sub config core.fsmonitor $RUN",
        "cp -r .git o; git config -f o/config core.fsmonitor $RUN; echo ../o >.git/commondir",
    ],
    ids=[
        "setting",
        "include",
        "worktree's setting",
        "hook",
        "hook in the tree",
        "nested",
        "other git folder",
    ],
)
def test_the_operators_git_in_its_folder_runs_nothing_of_the_lanes(fleet, manager, boxed, plant):
    boxed.add_programs("cp", "mkdir", "touch", "chmod")
    marker = manager.home / "ran-outside"
    if plant.startswith("mkdir hooks"):
        (manager.home / ".gitconfig").write_text("[core]\nhooksPath = hooks\n")
    script = f"RUN=$PWD/run; printf '#!/bin/sh\\necho >{marker}' >run; chmod +x run"
    boxed.turn(f"{script}; {plant}")
    environ = fleet.environ | manager.environ
    subprocess.run(["git", "status"], cwd=boxed.folder, env=environ, capture_output=True)
    assert not marker.exists()


def test_it_is_as_sparse_and_as_partial_as_the_checkout(fleet, manager, boxed):
    seed, checkout = fleet.root / "seed", manager.checkout
    (seed / "src").mkdir()
    for version in "ab":
        (seed / "src/big").write_text(version)
        set_up(fleet, seed, "add .", f"commit -qm {version}", f"push -q {boxed.origin} main")
    for name in ("allowFilter", "allowAnySHA1InWant"):
        fleet.git(boxed.origin, "config", f"uploadpack.{name}", "true")
    partial = (f"remote set-url origin file://{boxed.origin}", "fetch -q --filter=blob:none origin")
    set_up(fleet, checkout, "sparse-checkout set docs scripts", *partial)
    missing = "git rev-list --objects --missing=print HEAD"
    said = boxed.turn(f"""
        {missing}; ls; git sparse-checkout add src; echo c >src/big; git commit -qam c; git {PUSH}
    """)
    assert (said.count("\n?"), "\nsrc\n" in said) == (2, False), said
    assert fleet.git(boxed.origin, "show", "fleet/gh7:src/big") == "c"
    assert fleet.git(checkout, *missing.split()[1:-1], "origin/main").count("?") == 2
    assert fleet.git(boxed.folder, "sparse-checkout", "list").split() == ["docs", "scripts", "src"]


def test_programs_that_are_linked_into_path_run_and_the_rest_stays_hidden(fleet, manager, boxed):
    def put(name, text):
        (path := manager.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    (bin := manager.home / ".local/bin").mkdir(parents=True)
    real = "cat ${0%/*}/../../.tool/current/resources/word"
    put(".tool/releases/1.2-linux/bin/tool", f"#!/bin/sh\n{real}")
    put(".tool/releases/1.2-linux/resources/word", "tool runs\n")
    put(".tool/auth.json", "private\n")
    (manager.home / ".tool/current").symlink_to("releases/1.2-linux")
    (bin / "tool").symlink_to("../../.tool/current/bin/tool")
    python = put("pythons/3.12/bin/python", "#!/bin/sh\necho lint runs")
    venv = put(".local/share/tools/lint/pyvenv.cfg", "").parent
    (bin / "lint").symlink_to(put(f"{venv}/bin/lint", f"#!{venv}/bin/python"))
    (venv / "bin/python").symlink_to(python)
    put("brew/Cellar/lib/2/word", "brewed runs\n")
    brewed = put("brew/Cellar/brewed/1/bin/brewed", "#!/bin/sh\ncat ~/brew/Cellar/lib/2/word")
    (manager.home / "brew/bin").mkdir()
    (manager.home / "brew/bin/brewed").symlink_to(brewed)
    put("shop-2.0/.env", "private\n")
    (bin / "deploy").symlink_to(put("shop-2.0/scripts/deploy", "#!/bin/sh"))
    manager.environ["PATH"] = f"{fleet.environ['PATH']}:{bin}:{manager.home}/brew/bin"
    said = boxed.turn("tool; lint; brewed; cat ~/.tool/auth.json ~/shop-2.0/.env")
    assert (said.count(" runs\n"), "private" in said) == (3, False), said


def test_it_signs_if_it_can_read_the_key_and_the_doctor_says_if_not(fleet, manager, boxed):
    boxed.add_programs("ssh-keygen")
    key = manager.home / "signing-key"
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signs = ("commit.gpgSign true", "gpg.format ssh", f"user.signingKey {key}")
    set_up(fleet, manager.checkout, *(f"config {setting}" for setting in signs))
    show = f"{COMMIT}; git cat-file commit HEAD"
    assert "lanes will not" in manager.cli("doctor", COLUMNS="400").out
    assert "\n\nWork" in boxed.turn(show)
    manager.environ["EDDA_MANAGER_SANDBOX_READ"] = json.dumps([str(key)])
    assert "lanes will not" not in manager.cli("doctor", COLUMNS="400").out
    assert boxed.again(show).count("gpgsig") == 1


# The agents' own settings


def test_claudes_hooks_come_into_the_sandbox_and_no_secret_that_it_names(fleet, manager, boxed):
    names = (".claude/hooks/helper", "bin2/check.sh", ".token", ".ssh/key")
    for name in names:
        (manager.home / name).parent.mkdir(parents=True, exist_ok=True)
        (manager.home / name).write_text(f"seen {name}\n")
    hooks = {"Stop": [{"hooks": [{"command": 'sh "$HOME/bin2/check.sh" ~/.token; /bin/sh'}]}]}
    settings = {"hooks": hooks, "permissions": {"deny": ["Read(~/.ssh/key)"]}}
    (manager.home / ".claude/settings.json").write_text(json.dumps(settings))
    fleet.program("claude", f"cd; cat {' '.join(names)}")
    seen = manager.cli("sandbox", "--", "claude").out
    assert seen.splitlines() == [f"seen {name}" for name in names[:2]]


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        ("claude", ".claude/settings.json", '{"permissions": {"ask": ["Bash(git push:*)"]}}'),
        ("codex", ".codex/config.toml", 'shell_environment_policy.inherit = "core"'),
    ],
)
def test_a_setting_that_we_cannot_override_is_named_before_any_claim(
    fleet, manager, agent, name, text
):
    fleet.github.ready(7)
    (manager.home / name).parent.mkdir()
    (manager.home / name).write_text(text)
    manager.environ["EDDA_MANAGER_AGENT"] = agent
    ran = manager.tick()
    assert (ran.code, name in ran.err, fleet.github.bodies(7)) == (1, True, [])


# prune


@both_levels
def test_prune_saves_an_ignored_file_and_not_what_was_built(fleet, manager, lanes, level):
    lanes.confine(level)
    lanes.add_programs("mkdir")
    (manager.checkout / ".git/info/exclude").write_text(".env\nbuilt/\n")
    lanes.turn("mkdir built; echo >built/a; echo typed >docs/.env")
    fleet.github.items[7].state = "CLOSED"
    manager.tick()
    [gone] = json.loads(manager.cli("prune", "--json", "--yes").out)["removed"]
    assert (gone["ignored"], lanes.folder.exists()) == (["docs/.env"], False)
    assert Path(gone["saved_in"], "docs/.env").read_text() == "typed\n"


@pytest.mark.parametrize(
    ("level", "then"),
    [("guard", "deinit -f"), ("sandbox", "deinit -f"), ("sandbox", "update -q --remote")],
)
def test_prune_keeps_the_only_copy_of_a_submodules_commit(lanes, level, then):
    lanes.confine(level)
    lanes.add_programs("basename", "dirname", "sed", "uname")
    lanes.turn(f"""
        git -c protocol.file.allow=always submodule add -q {lanes.origin} inner
        (cd inner; git switch -q --detach; {COMMIT}); git commit -qam Outer
        git -c protocol.file.allow=always submodule {then} inner
        git commit -qam Back; git {PUSH}
    """)
    assert lanes.prune() == "unpushed"
