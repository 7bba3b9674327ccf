"""R14's amount, which is the daily budget, and whatever looks like it and has no effect."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from fleetrules.formats.amounts import daily_amounts
from fleetrules.formats.findings import Findings
from fleetrules.formats.rule_rows import Row, rule_number
from fleetrules.formats.text import parse_money
from fleetrules.model.rules import Assignment

_SPAN = re.compile(r"`[^`]*`")
_MENTION = re.compile(r"(?<![a-z0-9])R14(?!\d)", re.IGNORECASE)
_HOW = "begin an operator rule with it, as in '- **R14**: 5 USD a day'"


class _Stray(NamedTuple):
    """Something like R14 that is not followed. `is_meant` if its author must expect it to be."""

    row: Row
    text: str
    why: str
    is_meant: bool


def read(rows: list[Row], found: Findings) -> None:
    """Call it after the code spans were read: `manager.daily-budget` outranks the prose."""
    spans = [a for a in found.assignments if (a.name, a.tier) == ("daily-budget", "operator")]
    own = [row for row in rows if (row.section, row.rule) == ("operator", "R14")]
    amounts = _amounts("\n".join(row.prose for row in own))
    if spans:
        budget = parse_money(spans[0].value.removeprefix("$"))
        if len(amounts) == 1 and amounts[0] not in (None, budget):
            found.warn(own[0], f"R14's amount is ignored: daily-budget is set at {spans[0].place}")
        amounts = [budget]
    elif own:
        _follow(own, amounts, found)
    is_set = bool(spans or own)
    for stray in _strays(rows, is_set):
        theirs = _amounts(stray.text)
        if not is_set or (theirs and theirs != amounts):
            say = found.refuse if stray.is_meant and not is_set else found.warn
            say(stray.row, f"R14 sets no daily-budget here, as it is {stray.why}; {_HOW}")


def _amounts(text: str) -> list[Decimal | None]:
    return daily_amounts(_SPAN.sub(" ", text)) or daily_amounts(text)


def _follow(own: list[Row], amounts: list[Decimal | None], found: Findings) -> None:
    if _amounts("\n".join(row.text("shown") for row in own)) != amounts:
        found.refuse(own[0], "R14 is between marks that may withdraw it; mend or remove them")
    elif len(amounts) == 1 and amounts[0] is not None:
        place = own[0].place(found.path)
        found.assignments.append(Assignment("daily-budget", f"{amounts[0]:f}", "operator", place))
    else:
        problem = "several amounts" if len(amounts) > 1 else "no readable amount"
        found.refuse(
            own[0], f"R14 has {problem} for daily-budget; write one, as in '5 USD' or '5 美元'"
        )


def _strays(rows: list[Row], is_set: bool) -> Iterator[_Stray]:
    for (section, rule), group in groupby(rows, lambda row: (row.section, row.rule)):
        members = list(group)
        if rule == "R14" and section != "operator":
            text = "\n".join(row.prose for row in members)
            is_meant = section is None and bool(_amounts(text))
            yield _Stray(members[0], text, "outside the operator's section", is_meant)
        elif rule != "R14" and section == "operator" and not (rule and is_set):
            yield from _mentions(members)
    for _, group in groupby(rows, lambda row: row.block_start):
        block = list(group)
        if any(_MENTION.search(row.raw) for row in block):
            yield from _hidden(block, is_set)


def _mentions(rows: list[Row]) -> Iterator[_Stray]:
    """In the middle of a sentence. Within another rule, it is only a reference."""
    for _, group in groupby(rows, lambda row: row.block_start):
        block = list(group)
        if row := next((row for row in block if _MENTION.search(row.prose)), None):
            text = "\n".join(row.prose for row in block)
            is_reference = bool(row.rule) and (block[0].is_title or row.raw[0].isspace())
            if not is_reference or _amounts(row.prose):
                yield _Stray(
                    row, text, "not the rule's title", not is_reference and bool(_amounts(text))
                )


def _hidden(block: list[Row], is_set: bool) -> Iterator[_Stray]:
    if block[0].section != "operator":
        return
    for row in block:
        if rule_number(row, row.text("indented")) == "14":
            text = "\n".join(row.text("indented") for row in block)
            yield _Stray(row, text, "indented as a code block", True)
            return
        if (
            not is_set
            and rule_number(row, row.text("withdrawn", "loosely struck").lstrip("<!- ")) == "14"
        ):
            yield _Stray(row, "", "struck through, commented out or fenced", False)
            return
