"""Finds the settings that `rules.md` makes, and whatever looks like one and has no effect."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from returns.result import Failure, Result, Success

from fleetrules.formats.text import one_line, parse_money
from fleetrules.model.rules import Assignment, split_setting
from fleetrules.model.trouble import Unknown
from fleetrules.rules.markdown import (
    HEADINGS,
    Piece,
    Row,
    Standing,
    UnreadableError,
    narrow,
    read_rows,
    rule_number,
)

# What reading `rules.md` has found so far.


@dataclass
class Findings:
    path: str
    assignments: list[Assignment] = field(default_factory=list)
    lookalikes: list[Assignment] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    warnings: list[Unknown] = field(default_factory=list)

    def refuse(self, row: Row, reason: str) -> None:
        """Withhold dispatch: going on could spend more than the operator meant to allow."""
        self.unknowns.append(Unknown(row.place(self.path), reason))

    def warn(self, row: Row, reason: str) -> None:
        self.warnings.append(Unknown(row.place(self.path), reason))


# Finds a daily amount of US dollars in a sentence, as people write one.

# Takes in whatever touches the digits, so that `5,50`, `5-10` or `5k` is refused, not cut short.
_FIGURE = r"[-−]?\.?[0-9](?:[0-9]|[.,'~–-][0-9]| [0-9]{3}(?![0-9])){0,20}(?: ?[十百千萬万]|[km]\b)?"
_AMOUNT = re.compile(
    rf"(?P<sign>(?<![0-9])-)?(?:(?<![a-z])(?:US\$|USD ?\$?|\$)|美金|美元)"
    rf"[ *]{{0,3}}(?P<after>{_FIGURE})"
    rf"|(?<![a-z0-9])(?P<before>{_FIGURE})[ *]{{0,3}}"
    r"(?:美元|美金|USD|(?:US )?dollars?|\$(?! ?[0-9]))"
    r"|[0-9一二兩三四五六七八九十百千] ?(?:美?元|美金|塊)",  # in words, or in another currency
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
_CLAUSE_END = re.compile(r"[;。、\n()]|,(?![0-9])|(?<![0-9]),|\.\s")
_OTHER_PERIOD = re.compile(r"每個? ?[月週周年]|\b(week|month|year)(ly)?\b", re.IGNORECASE)
_PER_DAY = re.compile(r"[每一單/] ?[日天]|\bday\b|\bdaily\b", re.IGNORECASE)


def daily_amounts(text: str) -> list[Decimal | None]:
    """The distinct candidates for the daily amount; None stands for a figure that is unreadable.

    Of several amounts, only those in a clause that speaks of a day are candidates.
    """
    clauses = _CLAUSE_END.split(text)
    everywhere = _amounts(clauses)
    if len(everywhere) < 2:
        return everywhere
    # A title such as "Daily budget:" speaks for its first clause only if no other clause does.
    untitled = [part for clause in clauses for part in clause.split(":")]
    return _per_day(untitled) or _per_day(clauses) or everywhere


def _per_day(clauses: list[str]) -> list[Decimal | None]:
    return _amounts([clause for clause in clauses if _PER_DAY.search(clause)])


def _amounts(clauses: list[str]) -> list[Decimal | None]:
    return list(dict.fromkeys(amount for clause in clauses for amount in _in_clause(clause)))


def _in_clause(clause: str) -> list[Decimal | None]:
    untitled = clause.rpartition(":")[2]
    not_daily = _OTHER_PERIOD.search(untitled) and not _PER_DAY.search(untitled)
    return [None if not_daily else _value(match) for match in _AMOUNT.finditer(clause)]


def _value(match: re.Match[str]) -> Decimal | None:
    figure = match["after"] or match["before"]
    if not figure or match["sign"]:
        return None
    return parse_money(figure.replace(",", "") if _THOUSANDS.fullmatch(figure) else figure)


# R14's amount, which is the daily budget, and whatever looks like it and has no effect.

_SPAN = re.compile(r"`[^`]*`")
_MENTION = re.compile(r"(?<![a-z0-9])R14(?!\d)", re.IGNORECASE)
_HOW = "begin an operator rule with it, as in '- **R14**: 5 USD a day'"


class _Stray(NamedTuple):
    """Something like R14 that is not followed. `is_meant` if its author must expect it to be."""

    row: Row
    text: str
    why: str
    is_meant: bool


def _read_daily_budget(rows: list[Row], found: Findings) -> None:
    """Call it after the code spans were read: `manager.daily-budget` outranks the prose."""
    spans = [a for a in found.assignments if (a.name, a.tier) == ("daily-budget", "operator")]
    own = [row for row in rows if (row.section, row.rule) == ("operator", "R14")]
    amounts = _amounts_in_rows("\n".join(row.prose for row in own))
    if spans:
        budget = parse_money(spans[0].value.removeprefix("$"))
        if len(amounts) == 1 and amounts[0] not in (None, budget):
            found.warn(own[0], f"R14's amount is ignored: daily-budget is set at {spans[0].place}")
        amounts = [budget]
    elif own:
        _follow(own, amounts, found)
    is_set = bool(spans or own)
    for stray in _strays(rows, is_set):
        theirs = _amounts_in_rows(stray.text)
        if not is_set or (theirs and theirs != amounts):
            say = found.refuse if stray.is_meant and not is_set else found.warn
            say(stray.row, f"R14 sets no daily-budget here, as it is {stray.why}; {_HOW}")


def _amounts_in_rows(text: str) -> list[Decimal | None]:
    return daily_amounts(_SPAN.sub(" ", text)) or daily_amounts(text)


def _follow(own: list[Row], amounts: list[Decimal | None], found: Findings) -> None:
    if _amounts_in_rows("\n".join(row.text("shown") for row in own)) != amounts:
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
            is_meant = section is None and bool(_amounts_in_rows(text))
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
            if not is_reference or _amounts_in_rows(row.prose):
                yield _Stray(
                    row,
                    text,
                    "not the rule's title",
                    not is_reference and bool(_amounts_in_rows(text)),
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


# The code spans that set a setting, and whatever looks like one and has no effect.

_PREFIX = re.compile(r"\s*+manager\.", re.IGNORECASE)
_WITHOUT_SIGN = re.compile(r"(\w++-[\w-]++(?:\[.{0,60}?\])?)[\s:]++(\S.*)")
_NAME = r"([a-z][\w-]{0,40}+)(?:\[.{0,60}?\])?"
_ANYWHERE = re.compile(rf"(?<![a-z0-9_.-])manager\.{_NAME}[`*\s]{{0,9}}=", re.IGNORECASE)
# With no prefix, another prefix or a colon. Only the table of settings can tell if it is ours.
_LOOKALIKE = re.compile(
    rf"(?:(?<![\w.-])|EDDA_MANAGER_|(?<=\.)){_NAME} ?=|manager\.{_NAME}[: ]+\S", re.IGNORECASE
)
_WHY_NOT: dict[Standing, str] = {
    "doubtful": "is between marks that may withdraw it; mend or remove them",
    "indented": "is in a code block that has no fence; unindent it to set it, or fence it",
}


def _read_spans(row: Row, found: Findings) -> None:
    for piece, standing in row.parts:
        if piece.kind == "code" and standing != "withdrawn":
            _read_span(narrow(piece.text), standing, row, found)
    if "manager." in narrow(row.raw).lower():
        _name_the_rest(row, found)


def _read_span(span: str, standing: Standing, row: Row, found: Findings) -> None:
    prefix = _PREFIX.match(span)
    proper = prefix and split_setting(span[prefix.end() :])
    unsigned = prefix and _WITHOUT_SIGN.match(span, prefix.end())
    if proper:
        name, value = proper
    elif unsigned:
        name, value = unsigned[1], unsigned[2].strip()
    else:
        if row.section and standing == "shown" and (like := _LOOKALIKE.search(span)):
            name = (like[1] or like[2]).lower().replace("_", "-").removeprefix("edda-manager-")
            found.lookalikes.append(Assignment(name, span, row.section, row.place(found.path)))
        return
    if standing == "loosely struck":
        found.warn(row, f"{one_line(name, 60)} is taken as struck through, so it is ignored")
    elif standing == "shown" and row.section and proper:
        found.assignments.append(Assignment(name, value, row.section, row.place(found.path)))
    else:
        fault = f"has no effect; write it as manager.{one_line(f'{name} = {value}', 120)}"
        _report(row, name, _WHY_NOT.get(standing, fault), found)


def _name_the_rest(row: Row, found: Findings) -> None:
    """Outside a code span, in a code block, or in a part of the line that GitHub drops."""
    shown = "".join(
        _unless_read(piece) for piece, standing in row.parts if standing in ("shown", "doubtful")
    )
    every = " ".join(piece.text for piece, _ in row.parts)
    kept = {name.lower() for name in _ANYWHERE.findall(narrow(every))}
    dropped = [name for name in _ANYWHERE.findall(narrow(row.raw)) if name.lower() not in kept]
    for names, fault in (
        (_ANYWHERE.findall(narrow(shown)), "has no effect; put name and value in one code span"),
        (_ANYWHERE.findall(row.text("indented")), _WHY_NOT["indented"]),
        (
            dropped if not _continues_a_span(row) else [],
            "does not show on GitHub, so it has no effect",
        ),
    ):
        if names:
            _report(row, names[0], fault, found)
            return


def _unless_read(piece: Piece) -> str:
    """A span with a sign has been read; one without may be half of a setting."""
    if piece.kind != "code":
        return piece.text
    return "`" if "=" in narrow(piece.text) else f"`{piece.text}`"


def _continues_a_span(row: Row) -> bool:
    return row.number != row.block_start and row.raw.count("`") % 2 == 1


def _report(row: Row, name: str, fault: str, found: Findings) -> None:
    name = one_line(name, 60)
    if row.cut_off:
        found.refuse(row, f"{name} is below an underlined heading that ends the operator's section")
    elif row.section is None:
        found.warn(row, f"{name} is outside both sections, so it is ignored")
    else:
        (found.refuse if row.section == "operator" else found.warn)(row, f"{name} {fault}")


# Reads `rules.md` as GitHub renders it: its two sections, and the settings that they make.

MAX_CHARACTERS = 1_000_000
# The parser's time goes by these, not by length. A file of 30 long rules has about a thousand.
_MARKS = "\n\r!#$%&*+-:<=>@[\\]^_`{|}~｀＃"
_MAX_MARKS = 100_000


@dataclass(frozen=True)
class RulesFile:
    """`manager_end` is the number of lines before the place for a new rule, if there is one.

    `lookalikes` are code spans that set nothing, but would if their name were written as ours are.
    """

    assignments: tuple[Assignment, ...]
    unknowns: tuple[Unknown, ...]
    warnings: tuple[Unknown, ...]
    manager_lines: tuple[str, ...]
    manager_end: int | None
    lookalikes: tuple[Assignment, ...] = ()


@lru_cache(maxsize=8)  # a wake plans several times, and a backtest thousands of times
def parse_rules(text: str, path: str) -> Result[RulesFile, Unknown]:
    if len(text) > MAX_CHARACTERS:
        return Failure(Unknown(path, f"longer than the limit of {MAX_CHARACTERS:,} characters"))
    if sum(map(text.count, _MARKS)) > _MAX_MARKS:
        return Failure(Unknown(path, f"over the limit of {_MAX_MARKS:,} lines and marks of markup"))
    if "\x00" in text:
        line = text.count("\n", 0, text.index("\x00")) + 1
        return Failure(Unknown(f"{path}:{line}", "holds NUL bytes: torn, or UTF-16 without a BOM"))
    try:
        rows = read_rows(text)
    except UnreadableError as error:
        return Failure(Unknown(f"{path}:{error.line}", error.reason))
    if conflict := next(filter(_is_conflict, rows), None):
        return Failure(Unknown(f"{path}:{conflict.number}", "holds a merge conflict"))
    if not any(row.section == "operator" for row in rows):
        wanted = " or ".join(f"'## {title}'" for title in HEADINGS["operator"])
        return Failure(Unknown(path, f"has no operator section ({wanted})"))

    found = Findings(path)
    for row in rows:
        _read_spans(row, found)
    _read_daily_budget(rows, found)
    own = [row for row in rows if row.section == "manager"]
    return Success(
        RulesFile(
            tuple(found.assignments),
            tuple(found.unknowns),
            tuple(found.warnings),
            manager_lines=tuple(row.raw.strip() for row in own),
            manager_end=own[-1].number if own else None,
            lookalikes=tuple(found.lookalikes),
        )
    )


def _is_conflict(row: Row) -> bool:
    return row.raw.startswith(("<<<<<<< ", ">>>>>>> ")) and bool(row.prose)
