from datetime import date
from decimal import Decimal

import pytest

from fleetrules import Rules
from fleetrules.formats.text import decode
from fleetrules.rules import rule_lines
from fleetrules.rules.precedence import resolve

CHINESE = "# 規則\n\n## 操作者規則\n\n- **R14 每日預算**：{}\n- **R15**：`Cost: $0.00` 即失敗。\n\n## 管理者自訂\n\n（尚無。）\n"  # noqa: E501


def policy(r14):
    return resolve(Rules(CHINESE.format(r14), "rules.md"))


@pytest.mark.parametrize(
    ("written", "amount"),
    [
        ("管理者每日 7 美元；lane 另依 brief。", "7"),
        ("每日7美元", "7"),
        ("每日 ７．５ 美元", "7.5"),
        ("每日 **7** 美元", "7"),
        ("每天美金 7 元", "7"),
        ("$7 a day.", "7"),
        ("＄７ a day", "7"),
        ("US$ 7.50 daily", "7.50"),
        ("5.50 USD", "5.50"),
        ("USD 12", "12"),
        ("7$ a day", "7"),
        ("1,000 dollars a day", "1000"),
        ("$.50 a day", "0.50"),
        ("0 USD", "0"),
        ("`$7` a day", "7"),
        ("7 USD a day, see `Cost: $0.00`", "7"),
        ("每條 lane 0.2 美元，每日 7 美元", "7"),
        ("7 美元；lane 0.2 美元", "7"),
        ("每日 7 美元、lane 0.2 美元", "7"),
        ("7 USD a day (a lane gets $0.20)", "7"),
        ("每日 ~~9 美元~~ 7 美元 <!-- was $3 -->", "7"),
        ("see below\n  - 7 USD a day", "7"),
        ("7 USD\n- **R14 補充**：以 UTC 計。", "7"),
        ("9 USD, but `manager.daily-budget = 7`", "7"),
    ],
)
def test_the_amount_in_r14(written, amount):
    found = policy(written)
    assert (found.settings.daily_budget, found.unknowns) == (Decimal(amount), [])
    assert found.source("daily-budget") == "rules.md:5 (R14)"


@pytest.mark.parametrize(
    "written",
    [
        "五美元",
        "每日 1 元；每月 100 美元",
        "每日十美元；lane 各 0.2 美元",
        "100 USD a month",
        "5,50 USD",
        "5-10 USD",
        "-5 USD",
        "-$5",
        "$5k",
        "$5 萬",
        "NT$150",
        "1 000 USD",
        "5 €",
        "每日 5 美元或 9 美元",
    ],
)
def test_an_amount_that_could_be_misread_is_refused(written):
    [unknown] = policy(written).unknowns
    assert unknown.place == "rules.md:5 (R14)"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\ufeff" + text).encode("utf-16-be"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("\n", "  \n\n").encode(),
        lambda text: (text + "\n## 附錄\n\n`manager.max-lanes = 9`\n").encode(),
        lambda text: (
            text.replace("操作者規則", "Operator Rules")
            .replace("管理者自訂", "Manager rules")
            .encode()
        ),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(saved):
    text = CHINESE.format("每日 7 美元，`manager.max-lanes = 2`")
    found = resolve(Rules(decode(saved(text), "rules.md").unwrap()))
    assert (found.settings, found.unknowns) == (resolve(Rules(text)).settings, [])
    assert found.settings.max_lanes == 2


@pytest.mark.parametrize(
    "dead",
    [
        "~~`manager.max-lanes = 9`~~",
        "<!-- `manager.max-lanes = 9` -->",
        "\n<!--\n`manager.max-lanes = 9`\n-->",
        "\n```\n`manager.max-lanes = 9`\n## Other\n```",
    ],
)
def test_text_that_does_not_show_as_a_rule_sets_nothing(dead):
    found = policy(f"7 USD {dead}\n- **R90**: `manager.max-attempts = 1`")
    assert (found.settings.max_lanes, found.settings.max_attempts, found.unknowns) == (4, 1, [])


@pytest.mark.parametrize(
    ("text", "place", "reason"),
    [
        ("", "rules.md", "no operator section"),
        ("## 管理者自訂\n", "rules.md", "no operator section"),
        ("## Operator rules\n\n\x00\x00", "rules.md:3", "NUL"),
        ("## Operator rules\n<<<<<<< HEAD\n", "rules.md:2", "merge conflict"),
        ("## Operator rules\n- `manager.max-lanes: 1`", "rules.md:2", "manager.max-lanes = 1"),
        ("## Operator rules\n- `manager.max-lanes 1`", "rules.md:2", "manager.max-lanes = 1"),
        ("## Operator rules\n- `manager.max lanes = 1`", "rules.md:2", "did you mean max-lanes"),
        ("## Operator rules\n\n```\n- **R14** $1", "rules.md:3", "never closed"),
        ("## Operator rules\n<!-- x\n- **R14** $1\n", "rules.md:2", "never closed"),
        ("## Operator rules\n" + "x" * 1_000_000, "rules.md", "limit of 1,000,000"),
    ],
    ids=range(10),
)
def test_rules_that_cannot_be_trusted_are_named(text, place, reason):
    [unknown] = resolve(Rules(text, "rules.md")).unknowns
    assert (unknown.place, reason in unknown.reason) == (place, True)


@pytest.mark.parametrize(
    "title",
    ["R14:", "1. R14", "* **r14 budget**", "- **Rule R14**", "- **每日預算 (R14)**", "### R14\n"],
)
def test_r14_is_found_however_it_is_titled(title):
    found = resolve(Rules(f"## Operator rules\n- **R7 see R14** $9\n{title} 1 USD\n- other $3"))
    assert (found.settings.daily_budget, found.unknowns) == (1, [])


def test_no_rule_is_added_that_would_make_the_file_too_long():
    text = "## Operator rules\n## Manager rules\n".ljust(999_998, "x")
    assert "limit" in rule_lines.append_rule(text, "- new", "rules.md").failure().reason


def test_another_code_page_is_named_with_its_line():
    assert decode(b"ok\n" + "規則".encode("cp950"), "rules.md").failure().place == "rules.md:2"


def test_a_setting_outside_both_sections_is_reported():
    found = resolve(Rules("`manager.max-lanes = 1`\n## Operator rules\n", "rules.md"))
    assert ([w.place for w in found.warnings], found.settings.max_lanes) == (["rules.md:1"], 4)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "## Operator rules\n## Manager rules\nx\n",
            "## Operator rules\n## Manager rules\nx\n- new\n",
        ),
        (
            "## Operator rules\r\n## Manager rules",
            "## Operator rules\r\n## Manager rules\r\n- new\r\n",
        ),
        (
            "## Manager rules\n\n## Operator rules\n",
            "## Manager rules\n- new\n\n## Operator rules\n",
        ),
        ("## 操作者規則\n", "## 操作者規則\n\n## 管理者自訂\n\n- new\n"),
        ("## Operator rules\n", "## Operator rules\n\n## Manager rules\n\n- new\n"),
    ],
)
def test_a_new_rule_goes_at_the_end_of_the_managers_section(before, after):
    assert rule_lines.append_rule(before, "- new", "rules.md").unwrap().text == after


@pytest.mark.parametrize("case", ["lane", "a — added by x under R8; case: b", "`x` (y)"])
def test_the_case_is_read_back_exactly(case):
    assert rule_lines.case_of(rule_lines.rule_line(date(2026, 9, 5), case, "a/manager")) == case


@pytest.mark.parametrize(
    ("line", "covers"),
    [
        ("- 2026-09-05 warm-up（4090/manager 追加；案例：warm-up）", True),
        ("- 2026-09-05 warm-up (added by 4090/manager)", True),
        ("- 2026-09-05 warm-up added by 4090/manager", True),
        ("- 2026-09-05 warm-up at night (added by 4090/manager)", False),
        ("- 2026-09-05 warm-ups", False),
        ("- warm-up", False),
    ],
)
def test_a_line_of_the_scripts_covers_only_its_own_case(line, covers):
    assert rule_lines.is_foreign_rule_for(line, "warm-up") == covers
