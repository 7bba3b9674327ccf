"""The limits of what is read from settings, rules, receipts and comments."""

import json
from dataclasses import replace
from decimal import Decimal

import pytest

from fleetrules import Comment, Rules, Snapshot, Stop, from_json, to_json
from fleetrules.board import github_json
from fleetrules.formats import protocol, script_files, text
from fleetrules.formats.text import first_few, one_line
from fleetrules.model.rules import Assignment
from fleetrules.rules import precedence, rule_lines, rules_file
from fleetrules.rules.precedence import parse_assignment, resolve, resolve_local
from fleetrules.rules.settings import Settings
from tests.library.situations import status_of
from tests.support.build import ME, NOW, rules, scene

STATUS = status_of("4090", 5).body


def test_the_waits_of_the_design():
    assert (Settings().interval, Settings().gh_timeout) == (300, 30)


@pytest.mark.parametrize(
    ("name", "written", "value"),
    [
        ("retry-after", "0", 0),
        ("lane-timeout", "1", 1),
        ("max-lanes", "1000", 1000),
        ("max-lanes", "1001", None),
        ("max-lanes", "+1", None),
        ("hold-labels", "None", ()),
        ("hold-labels", "a, , b,", ("a", "b")),
        ("dispatch-command", r'["a\u0000"]', None),
    ],
)
def test_the_edges_of_a_setting(name, written, value):
    assert parse_assignment(Assignment(name, written)).value_or(None) == value


def test_the_highest_tier_wins_wherever_it_is_listed():
    low, high = Assignment("max-lanes", "1", "config"), Assignment("max-lanes", "2", "variable")
    assert resolve_local([low, high]).settings.max_lanes == 2


@pytest.mark.parametrize(
    "given",
    [
        [Assignment("max-lanes", "many", "variable")],
        [Assignment("repo", "a/b", "ledger")],
        [Assignment("repo", "a/b", "variable"), Assignment("repo", "?", "config")],
    ],
)
def test_a_bad_value_that_leaves_the_board_known_does_not_stop_the_wake(given):
    policy = resolve_local(given)
    assert (len(policy.unknowns), policy.vital) == (1, [])


def test_a_managers_rule_that_repeats_a_value_is_neither_its_source_nor_overridden():
    policy = resolve(rules("max-attempts = 2", manager=["max-attempts = 2", "max-lanes = 4"]))
    assert (policy.overridden, policy.source("max-lanes")) == ([], "default")


def test_a_setting_counts_after_other_code_spans_on_its_line():
    written = rules("max-lanes = 1").text.replace("`manager.", "`gh` and `manager.")
    assert resolve(Rules(written)).settings.max_lanes == 1


def test_a_malformed_setting_of_the_managers_own_is_only_reported():
    policy = resolve(rules(manager=["max-lanes 1"]))
    assert (policy.unknowns, len(policy.warnings)) == ([], 1)


def test_an_amount_in_a_code_span_yields_to_the_one_in_r14s_prose():
    written = rules().text.replace("5 USD a day", "7 USD a day (it logs `$9 a day`)")
    assert resolve(Rules(written)).settings.daily_budget == 7


@pytest.mark.parametrize(
    ("written", "found"), [("5 USD or 6 USD", [5, 6]), ("5 USD a day all week", [5])]
)
def test_the_candidates_for_the_daily_amount(written, found):
    assert rules_file.daily_amounts(written) == found


def test_an_active_decision_beats_the_one_that_it_replaced():
    row = {"key": "fleet.manager.agent", "governance": {"status": "ratified"}}
    rows = [row | {"value": "pi", "is_active": False}, row | {"value": "claude", "is_active": True}]
    [found] = precedence.parse_ledger(json.dumps({"decisions": rows})).unwrap()
    assert found.value == "claude"


@pytest.mark.parametrize(("written", "amount"), [("1000000", 1000000), ("1000000.01", None)])
def test_an_absurd_amount_is_no_money(written, amount):
    assert text.parse_money(written) == amount


@pytest.mark.parametrize("written", ["0001-01-01T00:00:00+01:00", "9999-12-31T23:59:59Z"])
def test_a_time_at_the_calendars_end_is_no_time(written):
    assert text.parse_time(written) is None


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ('"format_version": 2', '"format_version": true'),
        ('"amount": "1"', '"amount": "１"'),
        ('"amount": "1"', f'"amount": "{"1" * 13}"'),
        ('"amount": "1"', f'"amount": "0.{"1" * 41}"'),
        ('"after": [0, 0]', '"after": [0]'),
    ],
)
def test_the_codec_refuses_what_it_would_not_have_written(good, bad):
    written = to_json(scene(spent=["1"], markers=(Stop("x"),)), indent=None)
    assert good in written
    assert from_json(Snapshot, written.replace(good, bad)).value_or(None) is None


def test_a_json_list_is_no_snapshot():
    assert "has no format_version" in from_json(Snapshot, "[]").failure().reason


def test_a_done_file_that_is_not_text_is_unknown():
    assert script_files.parse_done(b"\x80", "x.done").failure().place == "x.done:1"


def test_a_status_line_is_read_back():
    counts = protocol.StatusLine(1, 2, 3, NOW, ME)
    assert protocol.read_status(protocol.status(counts, Decimal(0))) == counts


def test_tildes_inside_an_alarm_are_part_of_its_text():
    [line] = protocol.read_comment(Comment(1, "needs-operator: disk ~~full~~ gone"))
    assert line.text == "disk ~~full~~ gone"


@pytest.mark.parametrize("body", ["taking: a\n\nattempt `token`", f"As of now:\n{STATUS}"])
def test_only_a_status_at_the_top_is_cut_to_its_line(body):
    assert github_json.relevant_part(body) == body


def test_an_old_status_that_says_more_is_kept():
    old = replace(status_of("4090", 60), id=1)
    old, new = (
        replace(old, body=f"{old.body}\nneeds-operator: x"),
        replace(status_of("4090", 5), id=2),
    )
    assert github_json.without_old_statuses([old, new]) == (old, new)


def test_a_quotation_is_cut_only_past_its_limit():
    assert [one_line(word, 4) for word in ("abcd", "abcde")] == ["abcd", "abc…"]
    assert [first_few("abc", most) for most in (2, 3)] == [["a", "b", "and 1 more"], [*"abc"]]


def test_a_foreign_rule_for_another_case_of_the_same_length_covers_nothing():
    assert not rule_lines.is_foreign_rule_for("- 2026-09-01 warm-up", "warm-ox")


def test_the_patchs_fence_is_longer_than_the_longest_inside():
    assert "\n`````diff\n" in protocol.patch(ME, " ```\n ````\n")


def test_no_rule_is_appended_to_what_is_no_rules_file():
    assert rule_lines.append_rule("", "- new", "rules.md").failure().place == "rules.md"


@pytest.mark.parametrize(
    ("end", "hunk"),
    [
        ("a\n## Notes\nb\n", "@@ -1,5 +1,6 @@\n{head} a\n+- new\n ## Notes\n b\n"),
        ("a", "@@ -1,3 +1,4 @@\n{head}-a\n\\ No newline at end of file\n+a\n+- new\n"),
    ],
)
def test_the_patch_counts_its_lines_as_git_does(end, hunk):
    written = f"## Operator rules\n## Manager rules\n{end}"
    diff = rule_lines.append_rule(written, "- new", "rules.md").unwrap().diff
    assert diff.endswith(hunk.format(head=" ## Operator rules\n ## Manager rules\n"))


def test_an_alarm_is_found_whatever_other_protocol_words_it_holds():
    [line] = protocol.read_comment(Comment(1, "needs-operator: manager not resolved: why"))
    assert (line.kind, line.text) == ("alarm", "manager not resolved: why")
