"""What a lane printed or named is for this machine, and is in nothing that goes to GitHub."""

from dataclasses import replace

import pytest

from fleetrules import Claim, Failed, Post, PostStatus, Release, Worktree
from fleetrules.model.attempt import STOPPED
from fleetrules.operator.report import build_report
from tests.library.situations import RUNNING, SITUATIONS
from tests.support.build import HEAD, claimed, ended, posts, recorded, scene, turn

WORD = "Tr0ub4dor"


def telling(seen):
    """The same snapshot, with the word wherever a lane can put one."""

    def in_turn(old):
        quota = old and tuple(replace(each, window=WORD) for each in old.quota)
        words = (
            {"error": f"{old.error} {WORD}", "denied": (WORD,), "refused": (WORD,)} if old else {}
        )
        return old and replace(old, **words, last_words=WORD, model=WORD, quota=quota)

    def in_attempt(old):
        failed = old.failed and Failed(old.failed.reason, WORD)
        reason = old.reason if old.reason == STOPPED else WORD
        return replace(old, turn=in_turn(old.turn), reason=reason, failed=failed)

    def in_lane(old):
        worktree = old.worktree and replace(old.worktree, unpushed=(WORD,), changed=(WORD,))
        return replace(old, turn=in_turn(old.turn), worktree=worktree)

    lanes = replace(
        seen.lanes,
        attempts=tuple(map(in_attempt, seen.lanes.attempts)),
        seen=tuple(map(in_lane, seen.lanes.seen)),
        markers=tuple(
            replace(m, reason=WORD) if m.kind == "stop" else m for m in seen.lanes.markers
        ),
        unknowns=tuple(replace(u, reason=WORD) if u.issue else u for u in seen.lanes.unknowns),
    )
    return replace(seen, lanes=lanes)


@pytest.mark.parametrize("name", SITUATIONS)
def test_no_comment_holds_a_lanes_words(name):
    plan = telling(SITUATIONS[name]()).plan()
    written = (a.body for a in plan.actions if isinstance(a, Claim | Post | PostStatus | Release))
    assert [body for body in (plan.status.body, *written) if WORD in body] == []


@pytest.mark.parametrize(
    "name",
    [
        "turn_failed_after_working",
        "dead_login_halts_its_agent_and_no_fallback_stands_in",
        "breaker_trips",
        "pause_has_lasted_six_hours",
        "permission_was_denied",
    ],
)
def test_the_notice_holds_them(name):
    plan = telling(SITUATIONS[name]().with_setting("notify-command", ["ring"])).plan()
    assert WORD in "".join(action.notice for action in plan.actions if action.type == "mark")


def test_a_reap_counts_the_work_and_the_report_names_it():
    left = Worktree(HEAD, ("c0ffee0 Fix",), tuple("abcdefghij"), pushed=2, more_changed=5)
    plan = scene(claimed(RUNNING), RUNNING, ended(RUNNING, turn(), worktree=left)).plan()
    [reap] = posts(plan, "reap")
    assert "It left 2 pushed commits, 1 unpushed commit, 15 changed files." in reap.body
    [row] = build_report(scene(recorded(plan, 7)).lanes).attempts
    assert (row.unpushed, row.changed) == (left.unpushed, left.changed)
