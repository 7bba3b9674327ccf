"""Each standing fault of git that `doctor` names, and that it writes nothing."""

import os
import shlex

import pytest

from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.checkout import config
from fleetrules_shim.cli.doctor import repository as doctor
from fleetrules_shim.lane.folder import worktrees
from fleetrules_shim.system.files import or_default
from tests.platform.helpers import posix_only


def machine_of(checkout, **variables):
    local = config.make_config(checkout, {**os.environ, **variables}, ())
    return Machine(local, writes=False)


def problems(checkout, **variables):
    def everything():
        return {p: p.read_bytes() for p in checkout.parent.rglob("*") if p.is_file()}

    before = everything()
    found = [f for f in doctor.check_git(machine_of(checkout, **variables)) if f.level != "ok"]
    assert everything() == before
    assert all(finding.remedy for finding in found)
    return found


def starts(checkout, **variables):
    git = machine_of(checkout, **variables).git
    prepared = or_default(
        None, lambda: worktrees.prepare(git, checkout, checkout.parent / "lane-gh7", "fleet/gh7")
    )
    return prepared is not None


def test_a_sound_checkout_has_no_problem(checkout):
    assert (problems(checkout), starts(checkout)) == ([], True)


@pytest.mark.parametrize(
    ("where", "command", "words"),
    [
        (".", "remote remove origin", "no origin"),
        (".", "remote set-url origin ../nowhere", "does not appear to be a git repository"),
        ("../seed", "symbolic-ref HEAD refs/heads/nothing", "no default branch"),
        (".", "branch fleet", "a branch named fleet"),
    ],
)
def test_what_fails_every_start_is_a_failure(git, checkout, where, command, words):
    git(checkout / where, *command.split())
    [found] = problems(checkout)
    assert (found.level, words in found.message, starts(checkout)) == ("fail", True, False)


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("refs/remotes/origin/trunk.lock", "", "trunk.lock"),
        ("refs/heads/torn", "1" * 40 + "\n", "refs/heads/torn"),
    ],
)
def test_what_a_killed_git_left_is_a_failure(git, checkout, file, text, words):
    git(checkout.parent / "seed", "commit", "-q", "--allow-empty", "-m", "More")
    (checkout / ".git" / file).write_text(text)
    [found] = problems(checkout)
    assert (found.level, words in found.message, starts(checkout)) == ("fail", True, False)


def test_an_old_lock_that_stops_no_start_is_a_warning(checkout):
    (lock := checkout / ".git/packed-refs.lock").touch()
    assert problems(checkout) == []
    os.utime(lock, (0, 0))
    [found] = problems(checkout)
    assert (found.level, str(lock) in found.remedy, starts(checkout)) == ("warn", True, True)


def test_dubious_ownership_has_a_remedy_that_works(git, checkout):
    foreign = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}
    [found] = problems(checkout, **foreign)
    assert (found.level, "dubious" in found.message) == ("fail", True)
    git(checkout, *shlex.split(found.remedy)[1:])
    assert not any(found.topic == "checkout" for found in problems(checkout, **foreign))


def test_a_branch_named_fleet_on_origin_is_a_failure(git, checkout):
    git(checkout.parent / "seed", "branch", "fleet")
    assert [(found.level, found.topic) for found in problems(checkout)] == [("fail", "origin")]


def test_a_rules_ref_that_origin_dropped_is_seen_before_any_fetch(git, checkout):
    assert problems(checkout, EDDA_MANAGER_RULES_REF="origin/trunk") == []
    git(checkout.parent / "seed", "branch", "-m", "main")
    [found] = problems(checkout, EDDA_MANAGER_RULES_REF="origin/trunk")
    assert (found.level, found.remedy) == ("fail", "set rules-ref to origin/main")
    assert problems(checkout, EDDA_MANAGER_RULES_REF="origin/HEAD") == []
    assert [found.level for found in problems(checkout, EDDA_MANAGER_RULES_REF="trunk")] == ["warn"]


def test_a_rules_ref_that_no_wake_has_fetched_yet_is_no_fault(git, checkout):
    git(checkout.parent / "seed", "branch", "-m", "main")
    (rules := checkout / "docs/fleet/rules.md").parent.mkdir(parents=True)
    rules.write_text("# Rules\n")
    assert problems(checkout, EDDA_MANAGER_RULES_REF="origin/main") == []
    assert doctor.awaits_fetch(machine_of(checkout, EDDA_MANAGER_RULES_REF="origin/main"))
    assert not doctor.awaits_fetch(machine_of(checkout, EDDA_MANAGER_RULES_REF="origin/none"))


def test_a_required_filter_whose_program_is_missing_is_a_failure(git, checkout):
    git(checkout, "config", "filter.big.required", "true")
    git(checkout, "config", "filter.big.smudge", "no-such-filter %f")
    assert problems(checkout) == []  # no file uses it
    (checkout / ".git/info/attributes").write_text("*.txt filter=big\n")
    [found] = problems(checkout)
    assert (found.level, "no-such-filter" in found.message) == ("fail", True)
    assert not starts(checkout)


@posix_only
def test_no_identity_is_a_warning(git, checkout, monkeypatch):
    git(checkout, "config", "user.useConfigOnly", "true")
    monkeypatch.delenv("GIT_COMMITTER_EMAIL")
    [found] = problems(checkout)
    assert (found.level, "identity" in found.message) == ("warn", True)


@posix_only  # Git for Windows brings git-lfs
def test_a_hook_is_named_only_when_it_lacks_git_lfs(checkout):
    hook = checkout / ".git/hooks/post-checkout"
    hook.write_text("#!/bin/sh\nexit 1\n")
    assert problems(checkout) == []
    hook.write_text('#!/bin/sh\ngit lfs post-checkout "$@"\n')
    assert [found.level for found in problems(checkout)] == ["warn"]


def test_a_second_state_folder_is_a_failure(checkout, home, tmp_path):
    for folder in (home, tmp_path):
        (folder / ".edda-fleet-manager").mkdir()
        (folder / ".edda-fleet-manager/dispatched.tsv").write_text("a row")
    [found] = problems(checkout, USERPROFILE=str(tmp_path))
    assert (found.level, found.message.startswith(str(tmp_path))) == ("fail", True)
