"""What needs a person is told once, and noted for as long as it lasts."""

from dataclasses import replace
from decimal import Decimal

import pytest

from fleetrules import Mark
from fleetrules.model.attempt import STOPPED
from fleetrules.model.board import GitHubError
from fleetrules.operator import commands
from fleetrules.state import State
from tests.library.situations import DEAD, SITUATIONS, status_of, struck
from tests.support.build import (
    HEAD,
    STRANGER,
    ago,
    attempt,
    board_issue,
    claimed,
    ended,
    issue,
    past_failure,
    pull,
    ready,
    rules,
    scene,
    started,
    turn,
)

RINGING = rules("machines = 4090, docs").with_setting("notify-command", ["ring"])
BLOCKED = (claimed(DEAD, f"blocked: lane died at {HEAD}"), DEAD)


def told(plan):
    return [a.notice.partition("\n")[0] for a in plan.actions if isinstance(a, Mark) and a.notice]


def after(seen, actions=None):
    state = State(seen.rules, seen.board, seen.lanes, seen.budget)
    for action in seen.plan().actions if actions is None else actions:
        state.apply(action)
    return replace(seen, board=state.board, lanes=state.lanes, budget=state.budget)


def noted(seen):
    return [marker.text for marker in seen.lanes.markers if marker.kind == "notice"]


def test_nothing_is_told_twice():
    seen = SITUATIONS["operator_is_told_what_needs_a_person"]()
    assert (len(told(seen.plan())), told(after(seen).plan())) == (2, [])


def test_a_dead_gh_login_is_told_at_once_and_not_again_on_recovery():
    seen = scene(board={"error": GitHubError("login", "HTTP 401")}, rules=RINGING)
    assert told(seen.plan()) == ["fagemx/edda: relogin gh on 4090"]
    assert told(after(seen).plan()) == []
    recovered = scene(board_issue(), markers=after(seen).lanes.markers, rules=RINGING)
    assert (told(recovered.plan()), noted(after(recovered))) == ([], [])


def test_an_outage_neither_repeats_nor_forgets_a_need():
    markers = after(scene(*BLOCKED, rules=RINGING)).lanes.markers
    down = scene(DEAD, markers=markers, board={"error": GitHubError("outage", "502")})
    assert noted(after(down)) == ["#7 is blocked"]


def test_only_an_alarm_that_we_raise_is_told():
    silent = scene(board_issue("needs-operator: disk full", status_of("docs", 30)), rules=RINGING)
    assert told(silent.plan()) == ["fagemx/edda: manager on docs silent"]
    assert noted(after(after(silent))) == ["manager on docs silent"]


def test_a_new_reason_is_noted_without_a_second_call():
    markers = after(scene(*BLOCKED, rules=RINGING)).lanes.markers
    seen = scene(claimed(DEAD, "blocked: no key"), DEAD, markers=markers, rules=RINGING)
    [marker] = after(seen).lanes.markers
    assert (told(seen.plan()), marker.reason) == ([], "its agent says: no key")


def test_a_wake_that_is_killed_while_it_notes_a_new_reason_causes_no_second_call():
    markers = after(scene(*BLOCKED, rules=RINGING)).lanes.markers
    seen = scene(claimed(DEAD, "blocked: no key"), DEAD, markers=markers, rules=RINGING)
    actions = seen.plan().actions
    assert [a.present for a in actions if isinstance(a, Mark)] == [True]
    for done in range(len(actions) + 1):
        assert told(after(seen, actions[:done]).plan()) == []


def test_an_issue_is_not_blocked_while_its_first_lane_here_is_starting():
    ours = attempt(7, "claimed", minutes_ago=6)
    plan = scene(claimed(ours, "blocked: no attempts left on docs"), ours, rules=RINGING).plan()
    assert (started(plan), told(plan)) == ([7], [])


def test_a_release_meets_the_need():
    seen = after(scene(*BLOCKED))
    actions = commands.release_issues(seen.rules, seen.board, seen.lanes, [7])[7].unwrap()
    assert (noted(seen), noted(after(seen, actions))) == (["#7 is blocked"], [])


def test_a_failed_rework_of_an_issue_that_is_not_ready_needs_the_label_again():
    failed = past_failure(7, 30, rework=True)
    [marker] = after(scene(issue(7, struck(failed)), failed)).lanes.markers
    assert (marker.reason, marker.remedy.split()[-1]) == (
        "its rework delivered nothing: crashed",
        "fleet:rework",
    )


def test_a_failed_rework_is_not_blocked_once_it_is_tried_again():
    failed = past_failure(7, 30, rework=True, reworked_pull=90)
    for things in (
        [ready(7, struck(failed))],  # its pull request was closed
        [issue(7, struck(failed), labels=["fleet:rework"]), pull(90, "fleet/gh7")],
    ):
        plan = scene(*things, failed, rules=RINGING).plan()
        assert (started(plan), plan.status.blocked, told(plan)) == ([7], 0, [])


def test_the_remedy_names_a_strangers_pull_request_that_would_hold_another_turn():
    [marker] = after(scene(*BLOCKED, pull(95, "gh7", **STRANGER))).lanes.markers
    assert marker.remedy.endswith("First: merge or close #95")


RELEASE = "comment on the issue and add the label fleet:rework, or run: fleetrules release 7"
ALLOW = 'To allow that, add "--allowedTools", "Bash(make x)" to agent-args.claude in config.toml.'


@pytest.mark.parametrize(
    ("fields", "result", "comment", "reason", "remedy"),
    [
        ({}, turn(last_words="UTC?"), "blocked: no key", "its agent says: no key", RELEASE),
        ({}, turn(last_words="UTC?"), "", "its agent said: UTC?", RELEASE),
        ({}, turn(), "", "it ended without a pull request", RELEASE),
        ({"reason": STOPPED}, None, "", "stopped by the operator", RELEASE),
        (
            {},
            turn("1", 3, cause="budget", error="$1", last_words="So"),
            "",
            "over budget: $1",
            f"If it needs more, raise lane-budget. Then: {RELEASE}",
        ),
        (
            {"agent": "claude"},
            turn(cause="denied", denied=("Bash(make x)",)),
            "",
            "it was refused Bash(make x)",
            f"{ALLOW} Then: {RELEASE}",
        ),
    ],
)
def test_a_blocked_issue_says_what_happened(fields, result, comment, reason, remedy):
    ours = attempt(7, **fields)
    seen = after(scene(claimed(ours, comment), ours, ended(ours, result)))
    [need], verdict = seen.lanes.markers, seen.plan().verdict(7)
    assert (need.reason, need.remedy) == (verdict.evidence, verdict.remedy) == (reason, remedy)


def test_a_ready_label_that_we_cannot_give_back_is_a_need_until_somebody_does():
    failed = past_failure(7, 30, taken_labels=("fleet:ready",))
    edited = issue(7, struck(failed), author_edited_at=ago(10), **STRANGER)
    seen = after(scene(edited, failed, rules=RINGING))
    assert noted(after(seen)) == ["#7 lost its fleet:ready label through our claim"]
    approved = replace(edited, labels=("fleet:ready",), approved_at=ago(1))
    assert noted(after(replace(seen, board=scene(approved).board))) == []


@pytest.mark.parametrize(
    ("waiting", "settings", "need"),
    [
        (ready(7, comment_count=2500), (), ["#7 is held"]),
        (ready(7, labels=["L"]), ("lane-budget[L] = 6",), ["#7 is held"]),
        (ready(7), ("lane-budget = 6",), ["no lane can start"]),
        (ready(7, labels=["fleet:stale"]), (), []),
    ],
)
def test_an_issue_that_only_a_person_can_free_is_a_need(waiting, settings, need):
    assert noted(after(scene(waiting, rules=rules(*settings)))) == need


@pytest.mark.parametrize("tool", ["Bash(rm -rf *)", "Bash(npm run test -- --cut…)", 'Bash("x")'])
def test_a_refusal_is_not_retried_and_no_doubtful_permission_is_offered(tool):
    ours, retrying = attempt(7, agent="claude"), rules("retry-dead-lanes = true")
    refused = ended(ours, turn(cause="denied", denied=(tool,)))
    [need] = after(after(scene(claimed(ours), ours, refused, rules=retrying))).lanes.markers
    assert (tool in need.reason, tool in need.remedy) == (True, False)
    assert "agent-args" in need.remedy


MERGED = attempt(7, "ended", 5000, ending="merged", pull_request=90, settled=True)


@pytest.mark.parametrize("attempts", [(MERGED,), ()], ids=["lately", "archived"])
def test_an_issue_that_is_open_a_wake_after_its_merge_is_told_once(attempts):
    seen = scene(claimed(MERGED), pull(90, "fleet/gh7", state="merged"), *attempts, rules=RINGING)
    story = [told(each.plan()) for each in (seen, after(seen), after(after(seen)))]
    said = "fagemx/edda: #7 is still open: #90 was merged, and did not close it"
    assert story == [[], [said], []]


@pytest.mark.parametrize(
    "things",
    [
        (claimed(MERGED, state="closed"), MERGED),
        (ready(7, "taking: docs/manager at 2026-09-05T11:50:00Z"),),
        (ready(7),),
    ],
    ids=["closed", "another machine's", "nobody's"],
)
def test_any_other_merge_is_no_need(things):
    assert noted(after(after(scene(*things, pull(90, "fleet/gh7", state="merged"))))) == []


@pytest.mark.parametrize(
    ("now", "was_ruled", "rings"),
    [
        (RINGING, True, True),
        (replace(RINGING, text="## Operator rules"), True, True),
        (replace(RINGING, text="## Operator rules"), False, False),
        (RINGING.with_setting("daily-budget", 5), True, False),
    ],
    ids=["raised", "removed", "[defaults]", "set here"],
)
def test_a_cap_that_the_rules_raise_or_no_longer_set_rings(now, was_ruled, rings):
    seen = scene(rules=now, last_cap=Decimal(1), last_cap_was_ruled=was_ruled)
    assert ["$1.00 to $5.00" in line for line in told(seen.plan())] == [True] * rings
    assert noted(after(seen)) == []
