"""The rules mean what GitHub shows, and what only looks like a rule is named with its line."""

import pytest

from fleetrules import Rules
from fleetrules.rules import rule_lines
from fleetrules.rules.precedence import resolve
from fleetrules.rules.rules_file import parse_rules

NINE = "`manager.max-lanes = 9`"


def read(body):
    """The body starts at line 3."""
    return resolve(Rules(f"## Operator rules\n\n{body}\n", "r"))


def lines(problems):
    return [int(problem.place.split()[0].removeprefix("r:")) for problem in problems]


@pytest.mark.parametrize(
    ("body", "line"),
    [
        (f"> - {NINE}", 3),
        (f"| a | b |\n|---|---|\n| x | {NINE} |", 5),
        (f"### {NINE}", 3),
        (f"- a\n    - b\n\n      {NINE}", 6),
        (f"- `a\n  b` <i\n  c> `d\n  e` \\\n  {NINE}", 7),
        ("- `manager.max-lanes\n  = 9`", 3),
        ("- ｀ｍanager.max-lanes ＝ ９｀", 3),
        (f"<details>\n- {NINE}\n</details>", 4),
        (f"<!-- note --> {NINE}", 3),
        (f"- **R1**: {NINE}\n---", 3),
        (f"- A sentence.\n\nAnother one.\n---\n\n{NINE}", 8),
        (f"- `~~` {NINE} `~~`, `<!--`", 3),
        (f"- 5～10 {NINE} 1～2, ~5 min, ~10 min", 3),
        (f"> ## Note\n\n{NINE}", 5),
        (f"- ~~old~~ <del>older</del> {NINE}", 3),
    ],
)
def test_a_setting_that_shows_is_followed(body, line):
    policy = read(body)
    assert (policy.settings.max_lanes, policy.unknowns, policy.warnings) == (9, [], [])
    assert policy.source("max-lanes").split()[0] == f"r:{line}"


@pytest.mark.parametrize(
    "body",
    [
        f"- ~~**R30**: up to\n  {NINE} lanes.~~",
        f"- no more <!-- up to\n  {NINE}\n  lanes -->",
        f"<!--\n\n## Other\n\n- {NINE}\n\n-->",
        f"- <del>a\n  {NINE}</del>",
        f"- <S>{NINE}</S> <strike>manager.max-lanes = 9</strike>",
        f"<del>\n\n- {NINE}\n\n</del>",
        f"- a\n    - b\n      ~~~\n      {NINE}\n      ~~~",
        f"> ```\n> {NINE}\n> ```",
        f"````\n```\n{NINE}\n```\n````",
        f"[//]: # ({NINE})",
        f"| a |\n|---|\n| ~~{NINE}~~ |",
        "- see `manager.max-lanes`, `manager.py`, `state = open` and `x = 1`",
    ],
)
def test_what_is_withdrawn_sets_nothing_and_spares_the_rest(body):
    policy = read(f"{body}\n\n- `manager.max-attempts = 1`")
    assert (policy.settings.max_lanes, policy.settings.max_attempts) == (4, 1)
    assert (policy.unknowns, policy.warnings) == ([], [])


@pytest.mark.parametrize(
    ("body", "line", "withholds"),
    [
        (f"    {NINE}", 3, True),
        (f"<pre>\n{NINE}\n</pre>", 4, True),
        ("- manager.max-lanes = 9", 3, True),
        ("- **manager.max-lanes** = 9", 3, True),
        ("- `manager.max-lanes` = 9", 3, True),
        ("- <code>manager.max-lanes = 9</code>", 3, True),
        (f"- a stray ` tick\n  {NINE}", 4, True),
        (f"- a stray `tick{NINE}", 3, True),
        (f"![{NINE}](a.png)", 3, True),
        (f"- ~~R30\n- {NINE}~~", 4, True),
        (f"- R30 <!-- not now\n\n- {NINE}\n-->", 5, True),
        (f"- 1~2 {NINE} 3~4", 3, True),
        (f"| a |\n|---|\n| b | {NINE} |", 5, True),
        (f"Appendix\n---\n{NINE}", 5, True),
        (f"## Appendix\n{NINE}", 4, False),
        (f"- ~up to {NINE}~", 3, True),
        (f"- 改為~~{NINE}~~了", 3, True),
        (f"- <!-- R30\n- {NINE}\n-->", 3, True),
        (f"- ~~{NINE}~~ manager.max-lanes = 1", 3, True),
        ("- `max-lanes = 9`", 3, False),
        ("- `fleet.manager.max-lanes=9`", 3, False),
        ("- `EDDA_MANAGER_MAX_LANES=9`", 3, False),
        ("- `manager.agent: claude`", 3, False),
        ("## Manager rules\n- manager.max-lanes = 1", 4, False),
    ],
)
def test_what_only_looks_like_a_setting_is_named(body, line, withholds):
    policy = read(body)
    assert policy.settings.max_lanes == 4
    assert (lines(policy.unknowns), lines(policy.warnings)) == (
        ([line], []) if withholds else ([], [line])
    )


@pytest.mark.parametrize(
    "body",
    [
        "- Rule R14: 2 USD a day",
        "Rule 14 - 2 USD a day",
        "- `R14` 2 USD a day",
        "- [R14](#r14): 2 USD a day",
        "- [x] R14: 2 USD a day",
        "- 💰 R14: 2 USD a day",
        "- 規則 R14：每日 2 美元",
        "- __Budget (R14)__: \\$2 a day",
        "- <b>R14</b>: _2_&nbsp;USD",
        "> **R14**: 2 USD a day",
        "> - R14: 2 USD\n> - lanes get 1 USD",
        "| Rule | Text |\n|---|---|\n| R14 | 2 USD |\n| other | 1 USD |\n\n3 USD",
        "- **R14**:\n\n  | Period | Cap |\n  |---|---|\n  | a day | 2 USD |",
        "### Budget (R14)\n\n2 USD a day",
        "R14: 2 USD a day\n---",
        "- **R14**: ~~9 USD\n  a day~~ 2 USD a day",
        "- ~~**R14**: 9 USD~~\n- **R14**: 2 USD",
        "\u3000\u3000\u3000\u3000- **R14**\n\n2 USD\n---",
        "- **R14**: $2<br>2 lanes",
        "- **R14**: $2<sup>1</sup> a day",
        "- **R14**: 2 USD, for 1~2 lanes and 3~4 tries",
        "- **R7**: stay within\n  `R14`, or pay 9 USD\n- **R14**: 2 USD",
    ],
)
def test_r14_is_followed_in_any_layout(body):
    policy = read(body)
    assert (policy.settings.daily_budget, policy.unknowns, policy.warnings) == (2, [], [])


@pytest.mark.parametrize(
    ("body", "line", "withholds"),
    [
        ("- Daily budget (R14):\n  2 USD", 3, True),
        ("- **R7**: a\n\nBy R14, 2 USD a day.", 5, True),
        ("| a | b | c |\n|-|-|-|\n| Budget | R14 | 2 USD |", 5, True),
        ("| a | b |\n|-|-|\n| R14 | 2 |", 5, True),
        ("## R14\n\n2 USD a day", 3, True),
        ("    - **R14**: 2 USD", 3, True),
        ("- **R14**: ~~2 USD~~", 3, True),
        ("- **R14**: 5~10 USD a day, 1~2 USD a lane", 3, True),
        ("- **R14**：每日~~$9~~$2", 3, True),
        ("- **R14**：每日約~2美元，lane 約~1美元", 3, True),
        ("- **R14**: ~9 USD~ 2 USD", 3, True),
        ("- 每日上限（Ｒ１４）：２美元", 3, True),
        ("- **R1**: a\n\n**Budget** (R14): 2 USD a day", 5, True),
        ("<table><tr><td>R14</td><td>2 USD</td></tr></table>", 3, True),
        ("- Daily cap (R14):\n  - 2 USD", 3, False),
        ("- ~~a\n- R14: 2 USD~~", 4, True),
        ("- ~~**R14**: 2 USD~~", 3, False),
        ("<!-- - **R14**: 2 USD -->", 3, False),
        ("- **R7**: R14's 2 USD hold", 3, False),
        ("- `manager.daily-budget = 5`\n- **R14**: 2 USD", 4, False),
        ("- **R14**: 5 USD\n## Manager rules\n- **R14**: 2 USD", 5, False),
    ],
)
def test_an_r14_that_has_no_effect_is_named(body, line, withholds):
    policy = read(body)
    assert policy.settings.daily_budget == 5
    assert (lines(policy.unknowns), lines(policy.warnings)) == (
        ([line], []) if withholds else ([], [line])
    )


def test_a_struck_r14_does_not_excuse_the_line_below_it():
    assert lines(read("- ~~**R14**: 50 USD~~\n  Cap (R14): 2 USD a day").unknowns) == [4]


def test_a_reference_to_r14_is_no_r14():
    policy = read("- **R7**: pass no budget (R14).\n  - see R14 again")
    assert (policy.unknowns, policy.warnings) == ([], [])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("- a <del> b", "never closed"),
        ("- ```\n- b", "never closed"),
        ("- <!-- a\n- b", "never closed"),
        (">" * 30 + " a", "nested too deeply"),
        ("- " * 30 + "a", "nested too deeply"),
    ],
)
def test_markup_that_would_hide_the_rest_is_named(body, reason):
    [unknown] = read(f"{body}\n\n- {NINE}").unknowns
    assert (unknown.place, reason in unknown.reason) == ("r:3", True)


def test_underlined_headings_make_sections():
    text = f"Manager rules\n---\n- a\n\n**Operator rules**\n===\n{NINE}\n"
    assert resolve(Rules(text)).settings.max_lanes == 9
    appended = rule_lines.append_rule(text, "- new", "r").unwrap().text
    assert appended == text.replace("- a\n", "- a\n- new\n")


@pytest.mark.parametrize("line", ["- <del> x", "- x <!-- y"])
def test_a_new_rule_cannot_withdraw_the_operators(line):
    text = f"## Manager rules\n## Operator rules\n{NINE} </del> -->\n"
    assert resolve(Rules(text)).settings.max_lanes == 9
    assert rule_lines.append_rule(text, line, "r").failure().place == "r"


def test_a_flood_of_markup_is_refused_unparsed():
    [unknown] = read("![" * 400_000).unknowns
    assert "limit of 100,000" in unknown.reason


def test_one_text_is_parsed_once():
    assert parse_rules("## Operator rules", "r") is parse_rules("## Operator rules", "r")
