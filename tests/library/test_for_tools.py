"""What other tools ask of a plan: a summary to pin, terms, times, and a short difference."""

import random
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetrules import (
    Assignment,
    Board,
    Issue,
    Plan,
    Rules,
    SettingChange,
    Snapshot,
    Terms,
    describe,
    diff,
    from_json,
    to_json,
)
from fleetrules.snapshot import state_of
from fleetrules_shim.adapters.state import recordings
from tests.library.situations import SITUATIONS
from tests.support.build import NOW, ago, past_failure, ready, rules, scene, started, turn

HERE = Path(__file__).parent


def test_the_summarys_released_wording():
    """Never regenerate these two files."""
    plan = from_json(Plan, (HERE / "released/summary-plan.json").read_text("utf-8")).unwrap()
    assert plan.summary() == (HERE / "released/summary.txt").read_text("utf-8")


@given(st.sampled_from(sorted(SITUATIONS)), st.integers(0, 2**32), st.integers(1, 30))
def test_a_summary_ignores_prose_paths_ids_and_order(name, seed, lines_of_prose):
    seen, dice = SITUATIONS[name](), random.Random(seed)

    def mixed(things):
        return tuple(dice.sample(list(things), len(things)))

    text = seen.rules.text
    if text and "no rule for" not in str(seen.board):  # a patch on the board holds the old lines
        lines = text.split("\n")
        places = [index for index, line in enumerate(lines) if line.startswith("- **R")]
        ours = (
            [index for index in places if index < lines.index("## Manager rules")] if places else []
        )
        for index, line in zip(ours, mixed([lines[index] for index in ours]), strict=True):
            lines[index] = line
        text = "Some prose.\n\n" * lines_of_prose + "\n".join(lines)
    issues = (
        replace(i, comments=mixed(i.comments), labels=mixed(i.labels)) for i in seen.board.issues
    )
    board = replace(
        seen.board, issues=mixed(list(issues)), pull_requests=mixed(seen.board.pull_requests)
    )
    lanes = replace(
        seen.lanes,
        attempts=mixed(seen.lanes.attempts),
        host=f"host-{seed}",  # from which the ids of new attempts are made
        lane_root=f"/other/{seed}",
        state_folder="C:/state",
    )
    other = Snapshot(
        replace(seen.rules, text=text, path=f"{seed}/rules.md"), board, lanes, seen.budget
    )
    assert other.plan().summary() == seen.plan().summary()


@pytest.mark.parametrize("name", [n for n, make in SITUATIONS.items() if make().plan().dispatches])
def test_a_start_gets_the_terms_of_its_verdict(name):
    plan = SITUATIONS[name]().plan()
    assert {v.issue for v in plan.verdicts if v.reason == "dispatch"} == set(started(plan))
    for start in plan.dispatches:
        given = (
            start.attempt.agent,
            start.oversight.model,
            start.attempt.budget,
            start.attempt.timeout,
        )
        assert plan.verdict(start.issue).terms == Terms(*given)


def limited(agent, minutes):
    refusal = turn(None, 1, 5, cause="limit", resets_at=ago(-minutes))
    return past_failure(minutes, 6, agent=agent, turn=refusal, excused=True, booked=True)


BOTH_PAUSED = scene(
    ready(7), limited("pi", 90), limited("codex", 40), rules=rules("fallback-agents = codex")
)
TIMED = {
    name: seen
    for name, seen in (
        {n: make() for n, make in SITUATIONS.items()} | {"both": BOTH_PAUSED}
    ).items()
    if any(verdict.not_before for verdict in seen.plan().verdicts)
}


def test_each_hold_that_time_lifts_has_its_time():
    timed = {v.reason for seen in TIMED.values() for v in seen.plan().verdicts if v.not_before}
    assert timed == {"backing_off", "paused", "budget", "pool_budget"}
    assert BOTH_PAUSED.plan().verdict(7).not_before == ago(-40)
    assert scene(ready(7), rules=rules("lane-budget = 6")).plan().verdict(7).not_before is None


@pytest.mark.parametrize("name", TIMED)
def test_at_not_before_that_reason_is_gone_and_not_a_second_sooner(name):
    """After the wake has run. Of several that wait alike, the first may use up what time frees."""
    seen, waiting = TIMED[name], {}
    plan, state = seen.plan(), state_of(seen)
    for action in plan.actions:
        state.apply(action)
    started = (
        a.moved("claimed").moved("running", started_at=NOW) if a.pending else a
        for a in state.attempts()
    )
    after = Snapshot(
        seen.rules, state.board, replace(state.lanes, attempts=tuple(started)), state.budget
    )
    for verdict in plan.verdicts:
        if verdict.not_before:
            waiting.setdefault((verdict.reason, verdict.not_before), []).append(verdict.issue)
    for (reason, time), issues in waiting.items():
        then, sooner = (after.at(time - timedelta(seconds=early)).plan() for early in (0, 1))
        assert any(then.verdict(issue).reason != reason for issue in issues)
        assert all(sooner.verdict(issue).reason != "dispatch" for issue in issues)


def test_another_time_keeps_the_clocks_skew():
    seen = scene(board={"github_time": ago(2)})
    assert seen.at(ago(-60)).board.github_time == ago(-58)


def test_a_board_without_a_viewer_is_described_as_it_is_planned():
    board = Board(NOW, (Issue(7, labels=("fleet:ready",)),))
    assert "dispatched #7" in describe(Snapshot(Rules("## Operator rules\n- **R14**: $2"), board))


def test_a_paused_plan_keeps_its_actions():
    seen = scene(ready(7))
    paused = replace(seen, rules=replace(seen.rules, paused=True))
    assert paused.plan() == replace(seen.plan(), paused=True)
    assert "FLEET_PAUSE" in describe(from_json(Snapshot, to_json(paused)).unwrap())


def test_a_difference_names_settings_though_no_decision_changes():
    local = (Assignment("agent", "claude", "config", "config.toml:4"),)
    seen = scene(rules=replace(rules("lane-budget = 0.20"), assignments=local))
    proposed = rules("max-lanes = 40", "agent = codex", "lane-budget[L] = 3", "lane-budget = 0.2")
    found = diff(seen.plan(), seen.with_rules(proposed.text).plan())
    assert (bool(found), found.settings_changed[1]) == (
        False,
        SettingChange("max-lanes", "4", "40"),
    )
    assert str(found).splitlines() == [
        "- `lane-budget[L]`: `unset` → `3`",
        "- `max-lanes`: `4` → `40`",
        "- `agent = codex has no effect: config.toml:4 outranks it`",
        "- No decision changes on this board.",
    ]


def test_a_changed_budget_is_one_line_however_many_issues_and_texts_quote_it():
    seen = scene(*map(ready, range(1, 200)), rules=rules("max-lanes = 9"))
    assert str(diff(seen.plan(), seen.with_setting("lane-budget", Decimal("0.3")).plan())) == (
        "- `lane-budget`: `0.2` → `0.3`\n"
        "- `#1 #2 #3 #4 #5 #6` and 3 more: budget `0.2` → `0.3`\n"
        "- These starts may spend up to $0.90 more."
    )
    other_brief = seen.with_rules(seen.rules.text, "Do {issue}.").with_setting("lane-budget", "0.3")
    assert "brief changes" in str(diff(seen.plan(), other_brief.plan()))


def test_a_released_recording_differs_in_none_of_the_new_fields():
    wake = recordings.read(HERE / "released/one_ready_issue.json.gz")
    found = diff(wake.planned, wake.plan())
    assert (found.verdicts, found.settings_changed, wake.planned.verdicts[0].terms) == (
        (),
        (),
        None,
    )


def test_a_difference_hides_no_new_author_and_no_setting():
    people = [f"person{number}" for number in range(12)]
    before = scene(ready(7)).with_setting("trusted-authors", people)
    after = before.with_setting("trusted-authors", [*people[1:], "zed"])
    assert "gains `zed` and loses `person0`" in str(diff(before.plan(), after.plan()))
    for name in ("interval", "lane-timeout", "max-attempts", "max-lanes", "quota-reserve"):
        after = after.with_setting(name, 9)
    after = after.with_setting("retry-after", 9)
    assert "`trusted-authors` gains" in str(diff(before.plan(), after.plan()))


@pytest.mark.parametrize("operator", [(), ("max-lanes = 2",)])
def test_a_managers_rule_without_effect_is_named(operator):
    before, after = (rules(*operator, manager=own) for own in ((), ["max-lanes = 40"]))
    [sentence] = diff(scene(rules=before).plan(), scene(rules=after).plan()).outranked
    assert sentence.startswith("max-lanes ")
