"""What holds an issue or a slot, and whose word counts."""

from dataclasses import replace
from pathlib import Path

import pytest

from fleetrules import Rules, Unknown
from fleetrules.formats import protocol
from fleetrules.holds import HOLDS
from tests.library.situations import DEAD, RUNNING, struck
from tests.support.build import (
    STRANGER,
    ago,
    alive,
    attempt,
    board_issue,
    claim,
    claimed,
    ended,
    issue,
    past_failure,
    posts,
    pull,
    ready,
    rules,
    said,
    scene,
    script_row,
    started,
    turn,
)

THEIRS = "taking: docs/worker-1"
COLLEAGUE = {"author": "colleague", "association": "MEMBER"}
JUDGED = attempt(7, "judged", turn=turn(), judged_at=ago(1), ended_at=ago(2), booked=True)


@pytest.mark.parametrize(
    ("seen", "reason"),
    [
        (scene(ready(7, struck(DEAD), THEIRS), DEAD), "claimed"),
        (scene(ready(7, THEIRS), pull(90, "gh7")), "claimed"),
        (scene(ready(7, labels=["b"]), rules=rules("only-labels = a, b")), "dispatch"),
        (scene(ready(7), unknowns=(Unknown("lane-gh7.done", "torn", 7),)), "withheld"),
        (scene(ready(7), rules=Rules(None)), "withheld"),
        (scene(ready(7), board={"github_time": ago(10)}), "dispatch"),
        (scene(ready(7), board={"github_time": ago(11)}), "withheld"),
        (scene(ready(7), past_failure(7, 5, settled=True)), "dispatch"),
        (scene(ready(7), past_failure(7, 5, ended_at=None)), "dispatch"),
    ],
)
def test_the_reason(seen, reason):
    assert seen.plan().verdict(7).reason == reason


def test_a_leftover_claim_is_used_even_if_max_attempts_has_been_lowered_since():
    left = attempt(7, "claimed", 5)
    seen = scene(ready(7, claim(left)), left, past_failure(7, 90), rules=rules("max-attempts = 1"))
    assert started(seen.plan()) == [7]


@pytest.mark.parametrize(
    ("label", "word"), [("on:hold", "on:hold"), ("it's on", """'it'"'"'s on'""")]
)
def test_a_remedy_can_be_pasted_into_a_shell(label, word):
    plan = scene(ready(7, labels=[label]), rules=rules(f"hold-labels = {label}")).plan()
    assert plan.verdict(7).remedy.endswith(f"--remove-label {word}")


def test_a_merged_pull_request_goes_before_an_open_one():
    plan = scene(ready(7), pull(90, "gh7"), pull(91, "gh7", state="merged")).plan()
    assert plan.notes == ("skip #7: a merged delivery PR already references it (R21)",)


def test_a_missing_program_is_one_failure_however_many_issues_wait():
    assert len(scene(ready(7), ready(8), missing_program="edda").plan().failures) == 1


def test_unknowns_are_named_in_one_order():

    unknowns = tuple(Unknown(place, "torn") for place in "fedcba")
    failures = scene(unknowns=unknowns).plan().failures
    assert [failed.reason for failed in failures] == [f"cannot use `{p}`" for p in "abcdef"]


@pytest.mark.parametrize(
    ("things", "holds"),
    [
        ([RUNNING, alive(RUNNING)], True),
        ([RUNNING, replace(alive(RUNNING), turn=turn())], False),
        ([script_row(7)], True),
        ([replace(script_row(7), settled=True)], False),
        ([attempt(7, minutes_ago=20, timeout=60)], False),
        ([attempt(7, minutes_ago=90, started_at=ago(20))], True),
        ([replace(JUDGED, claimed_at=ago(90), started_at=ago(90))], True),
    ],
)
def test_a_slot_is_held_while_the_lane_may_be_running(things, holds):
    plan = scene(*things, ready(8), rules=rules("max-lanes = 1")).plan()
    assert plan.verdict(8).reason == ("no_free_lane" if holds else "dispatch")


def test_a_lane_that_we_watch_or_that_has_delivered_is_never_overdue():
    watched, row = attempt(7, minutes_ago=90), script_row(8, 90)
    lanes = (claimed(watched), watched, alive(watched), claimed(row), row, pull(90, "gh8"))
    assert posts(scene(*lanes).plan(), "alarm") == []


@pytest.mark.parametrize(
    ("author", "setting", "classic", "trusted"),
    [
        ("Operator", "none", False, True),
        ("operator[bot]", "none", False, True),
        ("Friend", "friend", False, True),
        ("ci[bot]", "ci", False, True),
        ("ci[bot]", "ci[bot]", False, True),
        ("ci", "ci[bot]", False, False),
        (None, "friend", False, False),
        (None, "none", True, True),
    ],
)
def test_who_is_trusted_without_an_association(author, setting, classic, trusted):
    board = board_issue(said("needs-operator: disk full", author=author, association="NONE"))
    seen = scene(board, rules=rules(f"trusted-authors = {setting}"), board={"classic": classic})
    assert seen.plan().status.needs_operator == trusted


def test_a_strangers_pull_request_that_we_merged_ends_the_lane():
    merged = pull(90, "gh7", state="merged", **STRANGER)
    assert posts(scene(claimed(RUNNING), RUNNING, ended(RUNNING), merged).plan()) == []


DEAD_ROW = replace(script_row(7), stage="ended", ending="died")
RENAMED = replace(DEAD, identity="old/manager")


@pytest.mark.parametrize(
    ("dead", "comment", "ours"),
    [
        (replace(DEAD, claim_id=7001), said("taking: edited by hand"), True),
        (RENAMED, claim(RENAMED), True),
        (DEAD, replace(claim(DEAD), **COLLEAGUE), False),
        (DEAD_ROW, replace(claim(DEAD_ROW), **COLLEAGUE), True),
        (DEAD_ROW, claim(script_row(7, 21)), False),
    ],
)
def test_which_claim_is_an_attempts_own(dead, comment, ours):
    verdict = scene(ready(7, comment), dead).plan().verdict(7)
    assert verdict.reason == ("lane_died" if ours else "claimed")


DIED = "blocked: lane died at unknown"
OLD_NAME = replace(RUNNING, identity="old/manager")


@pytest.mark.parametrize(
    ("lane", "comments", "reaped_before"),
    [
        (RUNNING, [DIED, claim(RUNNING)], False),
        (RUNNING, [claim(RUNNING), said(DIED, 25)], True),
        (replace(RUNNING, claim_id=7002), [DIED], False),
        (replace(RUNNING, claim_id=7001), [DIED], False),
        (replace(RUNNING, claim_id=7000), [said(DIED, 25)], True),
        (RUNNING, [said(DIED, 21)], False),
        (RUNNING, [said(DIED, 20)], True),
        (OLD_NAME, [protocol.died(OLD_NAME, None, "old/manager", False, "")], True),
    ],
)
def test_only_a_verdict_after_the_claim_counts_even_if_that_is_gone(lane, comments, reaped_before):
    plan = scene(issue(7, *comments), lane, ended(lane)).plan()
    assert bool(posts(plan, "reap")) != reaped_before


def test_a_failure_told_just_before_githubs_midnight_is_todays_by_a_fast_clock():
    seen = scene(ready(7), missing_program="edda", board={"github_time": ago(5)})
    [post] = posts(seen.plan())
    told = board_issue(said(post.body, 12 * 60 + 2))
    assert posts(replace(seen, board=replace(seen.board, issues=(told, ready(7)))).plan()) == []


def test_one_trouble_may_concern_both_a_lane_and_the_machine():
    unknowns = (Unknown("state", "torn", 7), Unknown("state", "torn"))
    assert scene(ready(8), unknowns=unknowns).plan().verdict(8).reason == "withheld"


@pytest.mark.parametrize(
    ("held", "setting"),
    [
        (ready(7, open_children=("#8",)), "hold-parents = false"),
        (ready(7, assignees=("colleague",)), "hold-assigned = false"),
        (ready(7, author="friend", author_edited_at=ago(1)), "trusted-authors = friend"),
    ],
)
def test_a_setting_lifts_its_hold(held, setting):
    assert scene(held, rules=rules(setting)).plan().verdict(7).reason == "dispatch"


def test_every_hold_has_a_snapshot():
    snapshots = (Path(__file__).parents[2] / "snapshots").iterdir()
    told = "".join(path.read_text("utf-8") for path in snapshots)
    assert [hold.code for hold in HOLDS if f" {hold.code} ({hold.rule}): " not in told] == []


def test_why_warns_of_a_strangers_edit_before_it_offers_the_ready_label():
    edited = issue(7, author_edited_at=ago(5), approved_at=ago(60), **STRANGER)
    assert scene(edited).plan().verdict(7).remedy.startswith("read it, then: gh issue edit")


def test_a_back_off_under_a_stop_has_the_stops_remedy():
    alarm = board_issue("needs-operator: relogin pi on 4090")
    plan = scene(ready(7), past_failure(7, 3), alarm).plan()
    assert (started(plan), plan.verdict(7).remedy) == (
        [],
        'fleetrules resolve "relogin pi on 4090"',
    )
