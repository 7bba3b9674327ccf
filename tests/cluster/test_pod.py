"""A lane's own side, as a process with real git: its work outlives it, and its secrets do not."""

import os
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

from fleetrules.kubernetes import messages
from fleetrules.kubernetes.jobs import OLD_IMAGE
from fleetrules.model.attempt import Oversight
from tests.cluster.shapes import dispatch
from tests.cluster.stand_in import git
from tests.support.fleet import wait_until
from tests.support.programs import need

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a pod runs Linux")
BRANCH, SNAPSHOT = "fleet/gh7", "refs/fleetrules/fleet/gh7"
KEY, VALUE = "sk-ant-api03-" + "MadeUp0123456789" * 3, "a-plain-looking-value"
COMMIT = "echo one >one.txt; git add .; git commit -qm One"
RUN = (
    "import os, sys; from fleetrules_shim.lane.pod import main as pod;"
    "pod._LAST_TRIES = (0, 0); os._exit(pod.run(sys.argv[1], float(sys.argv[2])))"
)


class Pods:
    """One after another, each with a new disk. `$OUT` is a folder that outlasts them."""

    def __init__(self, folder):
        self.folder, self.origin, self.seed = folder, folder / "origin", folder / "seed"
        self.path = os.environ["PATH"] + os.pathsep + str(Path(need("sleep")).parent)
        self._count = 0
        git(folder, "init", "-q", "-b", "main", "seed")
        for name, text in ((".gitignore", "*.log\n"), ("old.txt", "old\n"), ("settings", "none\n")):
            (self.seed / name).write_text(text)
        git(self.seed, "add", ".")
        git(self.seed, "commit", "-qm", "Start")
        git(folder, "clone", "-q", "--bare", "seed", "origin")
        self.hook("update", "case $2 in 0000000*) ;; *) git merge-base --is-ancestor $2 $3;; esac")

    def hook(self, name, script):
        (self.origin / "hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.origin / "hooks" / name).chmod(0o755)

    def start(self, script, setup="", every=600, order=None, confinement="none", tests="", base=""):
        self._count += 1
        root = self.folder / f"pod{self._count}"
        root.mkdir()
        self.message = root / "message"
        self.message.touch()
        oversight = Oversight("command", setup=("sh", "-c", setup) if setup else ())
        oversight = replace(
            oversight, confinement=confinement, tests=("sh", "-c", tests) if tests else ()
        )
        planned = dispatch(command=("sh", "-c", script), oversight=oversight)
        made = replace(
            messages.order_for(planned, str(self.origin), 30),
            attempt=str(root),
            base=base,
            checkout=str(root / "checkout"),
            worktree=str(root / "lanes/lane-gh7"),
            brief_path=str(root / "brief"),
        )
        environ = os.environ | {"OUT": str(self.folder), "PATH": self.path, "MODEL_KEY": VALUE}
        environ[messages.ORDER_VARIABLE] = order or messages.order_text(made)
        return subprocess.Popen([sys.executable, "-c", RUN, self.message, str(every)], env=environ)

    def run(self, *arguments, **named):
        self.start(*arguments, **named).wait(120)
        return self.turn

    @property
    def turn(self):
        return messages.read_report(self.message.read_text()).unwrap().turn

    def git(self, *words):
        return git(self.origin, *words)

    def next_attempt_sees(self, command):
        self.run(f"({command}) >$OUT/seen")
        return (self.folder / "seen").read_text().splitlines()


@pytest.fixture
def pods(tmp_path):
    return Pods(tmp_path)


def test_a_turn_that_leaves_nothing_pushes_nothing(pods):
    turn = pods.run("""grep -q 'Mend it' && echo '{"cost_usd": 0.17}'""")
    assert (turn.outcome, turn.cost, turn.changed) == ("done", Decimal("0.17"), False)
    assert pods.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_the_next_attempt_starts_with_the_commits_and_the_uncommitted_changes(pods):
    pods.run(f"{COMMIT}; echo more >>one.txt; rm old.txt; echo new >new.txt; git add new.txt")
    assert pods.git("log", "--format=%s", BRANCH).split() == ["One", "Start"]
    for _ in range(2):
        seen = pods.next_attempt_sees("git log -1 --format=%s; git status --short")
        assert seen == ["One", " D old.txt", " M one.txt", "?? new.txt"]
    pods.run("git checkout -q .; git clean -qf")
    assert pods.next_attempt_sees("git status --short") == []


def test_neither_an_ignored_file_nor_one_of_set_ups_reaches_origin(pods):
    setup = "for name in .env 'a [b]*' keys.log; do echo SECRET >\"$name\"; done"
    script = f"{COMMIT}; echo SECRET >x.log; git add -f x.log; echo '!.env' >>.gitignore"
    pods.run(script, setup)
    pods.run("echo work >work.txt", "echo SECRET >settings")
    assert pods.git("show", f"{SNAPSHOT}:work.txt", f"{BRANCH}:one.txt").split() == ["work", "one"]
    everything = ["git", "-C", pods.origin, "cat-file", "--batch", "--batch-all-objects"]
    assert b"SECRET" not in subprocess.check_output(everything)


@pytest.mark.parametrize(
    "then",
    [
        "",
        "git add .",
        "git add *.txt settings; git commit -qm Two; echo more >>one.txt; git commit -qam Three",
    ],
    ids=["untracked", "staged", "committed"],
)
def test_no_file_to_which_the_turn_added_a_secret_reaches_origin(pods, then):
    secrets = f"echo {KEY} >'a key.txt'; echo $MODEL_KEY >>settings; echo Tr0ub4dor >.env.local"
    turn = pods.run(f"{COMMIT}; echo half >draft.txt; {secrets}; {then}")
    assert turn.left_out == (".env.local", "a key.txt", "settings")
    everything = ["git", "-C", pods.origin, "cat-file", "--batch", "--batch-all-objects"]
    stored = subprocess.check_output(everything).decode(errors="replace")
    assert [secret for secret in (KEY, VALUE, "Tr0ub4dor") if secret in stored] == []
    seen = pods.next_attempt_sees("git log -1 --format=%s; cat draft.txt settings")
    assert seen == ["One", "half", "none"]


def test_a_secret_that_a_later_commit_removed_or_a_message_holds_stays_here(pods):
    add, remove = (
        f"echo {KEY} >k; git add k; git commit -qm Add",
        "git rm -q k; git commit -qm Remove",
    )
    pods.run(
        f"{COMMIT}; git branch side; {add}; {remove}; git switch -q side;"
        f" echo two >two.txt; git add .; git commit -qm {KEY}"
    )
    assert KEY not in pods.git("log", "--all", "-p")
    assert pods.git("show", f"{SNAPSHOT}:two.txt") == "two"


def test_a_key_that_the_repository_had_and_a_tests_password_cost_no_work(pods):
    git(pods.seed, "switch", "-qc", "other")
    (pods.seed / "fixture.txt").write_text(f"{KEY}\n" * 9)
    for step in ("add .", "commit -qm Fixture", f"push -q {pods.origin} other"):
        git(pods.seed, *step.split())
    merge = f"{COMMIT}; git merge -q --no-edit origin/other; git mv fixture.txt moved.txt"
    addresses = "pg://app:password@db pg://app:${A_LONG_NAME_OF_A_VARIABLE}@db"
    turn = pods.run(f"{merge}; echo more >>moved.txt; echo '{addresses}' >compose.yml")
    assert (turn.left_out, pods.git("log", "-1", "--format=%s", BRANCH)[:5]) == ((), "Merge")
    assert pods.git("show", f"{SNAPSHOT}:moved.txt").endswith("more")


def test_a_failed_set_up_leaves_the_earlier_work_as_it_was(pods):
    pods.run("echo half >draft.txt")
    assert pods.run("true", "echo SECRET >.env; exit 1").cause == "setup"
    assert pods.next_attempt_sees("git status --short") == ["?? draft.txt"]


def test_a_pod_that_is_told_to_stop_saves_its_work(pods):
    pod = pods.start("echo half >draft.txt; touch $OUT/working; sleep 600")
    wait_until((pods.folder / "working").exists)
    pod.terminate()
    assert (pod.wait(120), pods.turn.cause) == (messages.STOPPED_EXIT, "evicted")
    assert pods.git("show", f"{SNAPSHOT}:draft.txt") == "half"


def test_work_is_saved_as_the_turn_goes_on_and_the_agent_notices_nothing(pods):
    look = "git status --short; git rev-parse HEAD; git ls-files --stage"
    saved = f"git -C $OUT/origin cat-file -e {SNAPSHOT}:last.txt 2>/dev/null"
    hook = "$(git rev-parse --git-common-dir)/hooks/pre-push"
    turn = pods.run(
        f"echo 'touch $OUT/hooked' >{hook}; chmod +x {hook}; {COMMIT};"
        f"echo a >a.txt; git add a.txt; echo b >last.txt; before=$({look});"
        f"for _ in $(seq 600); do {saved} && break; sleep 0.1; done;"
        f'{saved} && [ "$before" = "$({look})" ] && [ ! -e $OUT/hooked ]',
        every=0.2,
    )
    assert turn.exit_code == 0


@pytest.mark.parametrize(
    "script",
    [
        f"{COMMIT}; git push -q origin HEAD; git commit -q --amend -m Mine",
        f"{COMMIT}; git switch -q --detach; git commit -q --allow-empty -m Mine",
    ],
)
def test_commits_that_the_branch_cannot_take_are_kept_without_force(pods, script):
    assert pods.run(script).exit_code == 0
    assert pods.git("log", "-1", "--format=%s", BRANCH) == "One"
    assert pods.next_attempt_sees("git log -1 --format=%s") == ["Mine"]


def test_another_branch_of_the_agents_is_kept_too(pods):
    pods.run(f"git switch -qc idea; {COMMIT}; git switch -q -")
    assert "One" in pods.git("log", "--format=%s", SNAPSHOT)


@pytest.mark.parametrize("theirs", ["other.txt", "old.txt"])
def test_changes_meet_a_branch_that_has_moved_on(pods, theirs):
    pods.run("echo mine >old.txt")
    (pods.seed / theirs).write_text("theirs\n")
    git(pods.seed, "add", ".")
    git(pods.seed, "commit", "-qm", "Theirs")
    git(pods.seed, "push", "-q", pods.origin, f"HEAD:{BRANCH}")
    subject, text, *brief = pods.next_attempt_sees("git log -1 --format=%s; cat old.txt -")
    assert (subject, text) == ("Theirs", "theirs" if theirs == "old.txt" else "mine")
    if theirs == "old.txt":
        assert "+mine" in pods.git(*brief[-1].split("`")[1].split()[1:])


@pytest.mark.parametrize("deed", ["reset", "rewrite", "delete"])
@pytest.mark.parametrize("then", ["", "git push -q origin HEAD; git commit -q --amend -m Mine;"])
def test_what_a_person_did_to_the_branch_outranks_the_saved_work(pods, deed, then):
    pods.run(f"{COMMIT}; {then} echo mine >draft.txt")
    theirs = pods.git("commit-tree", "-p", "main", "-m", "Theirs", "main^{tree}")
    ref = f"refs/heads/{BRANCH}"
    moves = {"reset": (ref, "main"), "rewrite": (ref, theirs), "delete": ("-d", ref)}
    pods.git("update-ref", *moves[deed])
    saved = pods.git("rev-parse", SNAPSHOT)
    subject, *brief = pods.next_attempt_sees("git log -1 --format=%s; git status --short; cat")
    assert (subject, brief[0]) == ("Theirs" if deed == "rewrite" else "Start", "Mend it.")
    assert saved in "".join(brief)
    assert saved in pods.git("rev-list", SNAPSHOT)
    assert pods.next_attempt_sees("git log -1 --format=%s; git status --short") == [subject]


def test_a_snapshot_of_an_earlier_release_is_taken_up(pods):
    pods.run(f"{COMMIT}; echo mine >draft.txt")
    words = ("-p", BRANCH, "-m", f"Uncommitted work on {BRANCH}", f"{SNAPSHOT}^{{tree}}")
    pods.git("update-ref", SNAPSHOT, pods.git("commit-tree", *words))
    assert pods.next_attempt_sees("git status --short") == ["?? draft.txt"]


def test_work_that_cannot_be_pushed_fails_the_turn(pods):
    pods.hook("update", "exit 1")
    turn = pods.run(f"{COMMIT}; echo done")
    assert (turn.exit_code, turn.error.startswith("its work could not be pushed")) == (1, True)


def test_an_origin_that_cannot_be_cloned_starts_nothing(pods):
    pods.origin.rename(pods.folder / "gone")
    turn = pods.run("touch $OUT/ran")
    assert (turn.ran, "git clone" in turn.error) == (False, True)


def test_an_order_of_a_later_format_is_named(pods):
    turn = pods.run("", order='{"format_version": 3}')
    assert (turn.ran, turn.error.startswith(OLD_IMAGE)) == (False, True)
    assert "upgrade fleetrules" in turn.error


def test_a_pod_under_the_guard_pushes_only_its_own_branch(pods):
    pods.path += os.pathsep + str(Path(need("gh")).parent)
    script = f"{COMMIT}; git push origin HEAD:main; gh pr merge 9; echo left >left.txt"
    assert pods.run(script, confinement="guard").refused == ("git push to main", "gh pr merge")
    assert pods.git("log", "--format=%s", "main") == "Start"
    assert pods.git("show", f"{SNAPSHOT}:left.txt", f"{BRANCH}:one.txt").split() == ["left", "one"]


def test_the_tests_run_in_the_pod_and_what_they_write_is_not_saved(pods):
    turn = pods.run(f"{COMMIT}; echo work >work.txt", tests="echo junk >junk; false")
    assert (turn.tests.passed, turn.exit_code) == (False, 0)
    assert pods.git("rev-parse", BRANCH) in turn.tests.heads
    assert pods.next_attempt_sees("git status --short") == ["?? work.txt"]


def test_a_pod_starts_from_the_base_branch(pods):
    git(pods.seed, "commit", "-q", "--allow-empty", "-m", "Only on develop")
    git(pods.seed, "push", "-q", str(pods.origin), "HEAD:refs/heads/develop")
    pods.run(COMMIT, base="develop")
    assert pods.git("log", "-1", "--format=%s", f"{BRANCH}^") == "Only on develop"
