"""Which worktrees `prune` may remove."""

from dataclasses import replace

import pytest

from fleetrules.model.lanes import Lane
from fleetrules.operator.prune import Folder, Pruning
from fleetrules.rules import precedence
from tests.support.build import alive, attempt, ended, issue, pull, scene, script_row, turn

CLEAN = Folder(7, "lanes/lane-gh7", 1000)
RUNNING, SCRIPTS = attempt(7), script_row(7)


def pruning(*things, past=()):
    seen = scene(*things)
    return Pruning(precedence.resolve(seen.rules).settings, seen.board, seen.lanes, past)


def test_only_a_closed_gone_or_merged_issue_is_finished():
    found = pruning(
        issue(1, state="closed"),
        issue(2, state="gone"),
        *map(issue, (3, 4, 5)),
        pull(30, "fleet/gh3", state="merged"),
        pull(40, "fleet/gh4"),
    )
    assert list(filter(found.is_finished, range(1, 7))) == [1, 2, 3]


def test_only_this_repositorys_merged_pull_requests_vouch_for_commits():
    past = [
        attempt(7, "ended", ending="merged", pull_request=70),
        attempt(7, "ended", ending="delivered", pull_request=71),
    ]
    found = pruning(
        pull(72, "fleet/gh7-2", state="merged"),
        pull(73, "fleet/gh7-3"),
        pull(74, "fleet/gh7", state="merged", repository="other/repo"),
        pull(80, "fleet/gh8", state="merged"),
        past=past,
    )
    assert found.merged_pulls(7) == {70, 72}


@pytest.mark.parametrize(
    ("seen", "reason"),
    [
        ({}, None),
        ({"ours": False}, "foreign"),
        ({"in_use": True}, "in_use"),
        ({"locked": True}, "locked"),
        ({"fault": "git status: broken"}, "unreadable"),
        ({"changed": ("a",)}, "changed"),
        ({"unpushed": ("abc1234 Work",)}, "unpushed"),
        ({"submodules": True}, "submodules"),
    ],
)
def test_anything_that_may_exist_only_there_keeps_a_worktree(seen, reason):
    ruling = pruning().rule_on(replace(CLEAN, **seen))
    assert (ruling.reason, bool(ruling.detail), ruling.size) == (reason, bool(reason), 1000)


@pytest.mark.parametrize(
    ("things", "reason"),
    [
        ((RUNNING, alive(RUNNING)), "running"),
        ((RUNNING, ended(RUNNING, turn())), None),
        ((attempt(7, "claimed", started_at=None),), "running"),
        ((attempt(7, "ended", ending="closed"),), None),
        ((SCRIPTS,), "running"),
        ((SCRIPTS, Lane(SCRIPTS.key, receipt=True)), None),
        ((script_row(7, minutes_ago=61),), None),
        ((attempt(8), alive(attempt(8))), None),
    ],
)
def test_a_lane_that_may_run_keeps_its_worktree(things, reason):
    assert pruning(issue(7, state="closed"), *things).rule_on(CLEAN).reason == reason


def test_file_names_stay_on_one_short_line():
    changed = ("a\nb", "x" * 500, "c", "d")
    detail = pruning().rule_on(replace(CLEAN, changed=changed)).detail
    assert ("\n" in detail, len(detail) < 120, detail.endswith("c and more")) == (False, True, True)
