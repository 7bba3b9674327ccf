"""The loop with people: a label on the pull request, their answers, and waiting for review."""

from dataclasses import replace

import pytest

from fleetrules import Label
from tests.library.situations import DEAD, DELIVERED, OURS, REWORKING, struck
from tests.support.build import (
    HEAD,
    STRANGER,
    alive,
    attempt,
    claim,
    claimed,
    ended,
    issue,
    pull,
    ready,
    rules,
    said,
    scene,
    started,
    turn,
)

LABELLED = replace(OURS, labels=("Fleet:Rework",))


def rework_labels(plan):
    labels = (a for a in plan.actions if isinstance(a, Label) and a.name == "fleet:rework")
    return [(label.issue, label.present) for label in labels]


@pytest.mark.parametrize(("on_issue", "taken_from"), [([], [90]), (["fleet:rework"], [7, 90])])
def test_the_label_comes_off_wherever_it_is_before_the_lane_starts(on_issue, taken_from):
    plan = scene(issue(7, claim(DELIVERED), labels=on_issue), DELIVERED, LABELLED).plan()
    assert rework_labels(plan) == [(number, False) for number in taken_from]
    assert plan.dispatches[0].needs == ("unlabel #90 fleet:rework",)


@pytest.mark.parametrize(
    "other", [{"from_fork": True}, STRANGER, {"branch": "fix/gh7"}, {"state": "merged"}]
)
def test_the_label_on_any_other_pull_request_starts_nothing(other):
    seen = scene(issue(7, claim(DELIVERED)), DELIVERED, replace(LABELLED, **other))
    assert started(seen.plan()) == []


def test_a_turn_that_uses_no_attempt_gives_the_label_back_to_the_pull_request():
    reworking, limit = replace(REWORKING, labelled_pull=90), turn(None, 1, cause="limit")
    thread = issue(7, struck(DELIVERED), claim(reworking))
    seen = scene(thread, DELIVERED, reworking, ended(reworking, limit), OURS)
    assert rework_labels(seen.plan()) == [(90, True)]


def brief_after(*comments, earlier=DEAD):
    [start] = scene(ready(7, *comments), replace(earlier, cleared=True)).plan().dispatches
    assert "BANANA" not in start.brief
    return start.brief


def test_a_brief_names_the_answers_of_trusted_people_by_id():
    member = {"author": "colleague", "association": "MEMBER"}
    brief = brief_after(
        said("BANANA, before our claim", 70, **member),
        struck(DEAD),  # its lane ran until 59 minutes ago
        said("BANANA, by the lane", 59.5),
        said("BANANA, by a person meanwhile", 59.5, **member),
        said(f"blocked: lane died at {HEAD}", 59),
        said("BANANA, by the operator within the same second", 59),
        said("BANANA", 30, **STRANGER),
        said("BANANA", 20),
    )
    assert "as\nyou do its body: 7004, 7006, 7008.\n" in brief


def test_a_first_attempt_is_sent_to_no_comment():
    [start] = scene(ready(7, "An old discussion")).plan().dispatches
    assert "answered" not in start.brief


@pytest.mark.parametrize(
    "earlier", [replace(DEAD, turned_down=90), replace(DELIVERED, ending="released")]
)
def test_a_brief_names_a_pull_request_that_was_turned_down(earlier):
    brief = brief_after(struck(earlier), earlier=earlier)
    assert "Pull request #90 for this issue was closed unmerged" in brief


RUNNING = attempt(5)
AT_WORK = (RUNNING, alive(RUNNING), claimed(RUNNING))


@pytest.mark.parametrize(
    ("things", "starts"),
    [
        ((), [8, 9]),
        ((pull(91, "fleet/gh3-2"),), [8]),  # another machine's
        (AT_WORK, [8]),
        ((*AT_WORK, pull(91, "fleet/gh5")), [8]),
        ((*AT_WORK, pull(91, "fleet/gh3")), []),
        ((pull(91, "fleet/gh3", from_fork=True), pull(92, "fleet/gh4", state="merged")), [8, 9]),
        ((pull(91, "fleet/gh3"), issue(7, claim(DELIVERED)), DELIVERED, LABELLED), [7]),
    ],
)
def test_the_fleet_waits_for_its_reviewers(things, starts):
    plan = scene(*things, ready(8), ready(9), ready(10), rules=rules("max-open-pulls = 2")).plan()
    assert (started(plan), plan.verdict(10).reason) == (starts, "awaits_review")


def test_the_manager_may_set_a_limit_where_there_was_none():
    seen = scene(ready(8), ready(9), rules=rules(manager=["max-open-pulls = 1"]))
    assert started(seen.plan()) == [8]
