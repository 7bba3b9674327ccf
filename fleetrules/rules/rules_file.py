"""Finds the settings that `rules.md` makes, and reports text that only looks like a setting."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from returns.result import Failure, Result, Success

from fleetrules.formats.text import one_line, parse_money
from fleetrules.model.rules import MAX_RULES_LENGTH, Assignment, split_setting
from fleetrules.model.trouble import Unknown
from fleetrules.rules import markdown
from fleetrules.rules.markdown import Piece, Row, Standing, narrow

# Parsing time grows with the number of these characters. 30 long rules have about a thousand.
_MARKUP_CHARACTERS = "\n\r!#$%&*+-:<=>@[\\]^_`{|}~｀＃"
_MAX_MARKS = 100_000
_PREFIX = re.compile(r"\s*+manager\.", re.IGNORECASE)
_WITHOUT_EQUALS = re.compile(r"(\w++-[\w-]++(?:\[.{0,60}?\])?)[\s:]++(\S.*)")
_NAME = r"([a-z][\w-]{0,40}+)(?:\[.{0,60}?\])?"
_SETTING_IN_TEXT = re.compile(rf"(?<![a-z0-9_.-])manager\.{_NAME}[`*\s]{{0,9}}=", re.IGNORECASE)
# A setting with no prefix, a wrong prefix or a colon. `precedence` checks if the name is ours.
_LOOKALIKE = re.compile(
    rf"(?:(?<![\w.-])|EDDA_MANAGER_|(?<=\.)){_NAME} ?=|manager\.{_NAME}[: ]+\S", re.IGNORECASE
)
_FAULT_BY_STANDING: dict[Standing, str] = {
    "doubtful": "is between marks that may withdraw it; mend or remove them",
    "indented": "is in a code block that has no fence; unindent it to set it, or fence it",
}
_CODE_SPAN = re.compile(r"`[^`]*`")
_R14 = re.compile(r"(?<![a-z0-9])R14(?!\d)", re.IGNORECASE)
_R14_ADVICE = "begin an operator rule with it, as in '- **R14**: 5 USD a day'"
# Matches whatever touches the digits, so that `5,50`, `5-10` or `5k` is refused, not cut short.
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


@dataclass(frozen=True)
class RulesFile:
    """What `rules.md` says.

    `manager_end` is the last line of the manager's section, if there is one: a new rule goes below.
    `lookalikes` are code spans that would set something if written as `manager.name = value`.
    """

    assignments: tuple[Assignment, ...]
    unknowns: tuple[Unknown, ...]
    warnings: tuple[Unknown, ...]
    manager_lines: tuple[str, ...]
    manager_end: int | None
    lookalikes: tuple[Assignment, ...]


@lru_cache(maxsize=8)  # a wake plans several times, and a backtest thousands of times
def parse_rules(text: str, path: str) -> Result[RulesFile, Unknown]:
    if len(text) > MAX_RULES_LENGTH:
        return Failure(Unknown(path, f"longer than the limit of {MAX_RULES_LENGTH:,} characters"))
    if sum(map(text.count, _MARKUP_CHARACTERS)) > _MAX_MARKS:
        return Failure(Unknown(path, f"over the limit of {_MAX_MARKS:,} lines and marks of markup"))
    if "\x00" in text:
        line = text.count("\n", 0, text.index("\x00")) + 1
        return Failure(Unknown(f"{path}:{line}", "holds NUL bytes: torn, or UTF-16 without a BOM"))
    try:
        rows = markdown.read_rows(text)
    except markdown.UnreadableError as error:
        return Failure(Unknown(f"{path}:{error.line}", error.reason))
    for row in rows:
        if row.raw.startswith(("<<<<<<< ", ">>>>>>> ")) and row.prose:
            return Failure(Unknown(f"{path}:{row.number}", "holds a merge conflict"))
    if not any(row.section == "operator" for row in rows):
        wanted = " or ".join(f"'## {title}'" for title in markdown.HEADINGS["operator"])
        return Failure(Unknown(path, f"has no operator section ({wanted})"))

    found = _Findings(path)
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


@dataclass
class _Findings:
    path: str
    assignments: list[Assignment] = field(default_factory=list)
    lookalikes: list[Assignment] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    warnings: list[Unknown] = field(default_factory=list)

    def refuse(self, row: Row, reason: str) -> None:
        """Record an error that withholds dispatch, since going on might overspend."""
        self.unknowns.append(Unknown(row.place(self.path), reason))

    def warn(self, row: Row, reason: str) -> None:
        self.warnings.append(Unknown(row.place(self.path), reason))


# Finding a daily amount of US dollars in a sentence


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
    return _amounts_per_day(untitled) or _amounts_per_day(clauses) or everywhere


def _amounts_per_day(clauses: list[str]) -> list[Decimal | None]:
    return _amounts([clause for clause in clauses if _PER_DAY.search(clause)])


def _amounts(clauses: list[str]) -> list[Decimal | None]:
    found = []
    for clause in clauses:
        untitled = clause.rpartition(":")[2]
        not_daily = _OTHER_PERIOD.search(untitled) and not _PER_DAY.search(untitled)
        found += [None if not_daily else _parse_amount(m) for m in _AMOUNT.finditer(clause)]
    return list(dict.fromkeys(found))


def _parse_amount(match: re.Match[str]) -> Decimal | None:
    figure = match["after"] or match["before"]
    if not figure or match["sign"]:
        return None
    return parse_money(figure.replace(",", "") if _THOUSANDS.fullmatch(figure) else figure)


# Rule R14, whose amount is the daily budget


class _IgnoredR14(NamedTuple):
    """Text that looks like R14 and has no effect. `is_intended` if its author expects one."""

    row: Row
    text: str
    why: str
    is_intended: bool


def _read_daily_budget(rows: list[Row], found: _Findings) -> None:
    """Read R14's amount. Runs after `_read_spans`, as `manager.daily-budget` outranks R14."""
    spans = [a for a in found.assignments if (a.name, a.tier) == ("daily-budget", "operator")]
    own = [row for row in rows if (row.section, row.rule) == ("operator", "R14")]
    amounts = _amounts_in_prose("\n".join(row.prose for row in own))
    if spans:
        budget = parse_money(spans[0].value.removeprefix("$"))
        if len(amounts) == 1 and amounts[0] not in (None, budget):
            found.warn(own[0], f"R14's amount is ignored: daily-budget is set at {spans[0].place}")
        amounts = [budget]
    elif own:
        _set_budget_from_r14(own, amounts, found)
    is_set = bool(spans or own)
    for ignored in _ignored_r14s(rows, is_set):
        theirs = _amounts_in_prose(ignored.text)
        if not is_set or (theirs and theirs != amounts):
            say = found.refuse if ignored.is_intended and not is_set else found.warn
            reason = f"R14 sets no daily-budget here, as it is {ignored.why}; {_R14_ADVICE}"
            say(ignored.row, reason)


def _amounts_in_prose(text: str) -> list[Decimal | None]:
    """The daily amounts outside code spans; if there are none, those inside."""
    return daily_amounts(_CODE_SPAN.sub(" ", text)) or daily_amounts(text)


def _set_budget_from_r14(own: list[Row], amounts: list[Decimal | None], found: _Findings) -> None:
    if _amounts_in_prose("\n".join(row.text("shown") for row in own)) != amounts:
        found.refuse(own[0], "R14 is between marks that may withdraw it; mend or remove them")
    elif len(amounts) == 1 and amounts[0] is not None:
        place = own[0].place(found.path)
        found.assignments.append(Assignment("daily-budget", f"{amounts[0]:f}", "operator", place))
    else:
        problem = "several amounts" if len(amounts) > 1 else "no readable amount"
        reason = f"R14 has {problem} for daily-budget; write one, as in '5 USD' or '5 美元'"
        found.refuse(own[0], reason)


def _ignored_r14s(rows: list[Row], is_set: bool) -> Iterator[_IgnoredR14]:
    for (section, rule), group in groupby(rows, lambda row: (row.section, row.rule)):
        members = list(group)
        if rule == "R14" and section != "operator":
            text = "\n".join(row.prose for row in members)
            is_intended = section is None and bool(_amounts_in_prose(text))
            yield _IgnoredR14(members[0], text, "outside the operator's section", is_intended)
        elif rule != "R14" and section == "operator" and not (rule and is_set):
            yield from _r14_mentions(members)
    for _, group in groupby(rows, lambda row: row.block_start):
        block = list(group)
        if block[0].section == "operator" and any(_R14.search(row.raw) for row in block):
            yield from _hidden_r14(block, is_set)


def _r14_mentions(rows: list[Row]) -> Iterator[_IgnoredR14]:
    """Find R14 in the middle of a sentence. Within another rule, that is only a reference."""
    for _, group in groupby(rows, lambda row: row.block_start):
        block = list(group)
        if row := next((row for row in block if _R14.search(row.prose)), None):
            text = "\n".join(row.prose for row in block)
            is_reference = bool(row.rule) and (block[0].is_title or row.raw[0].isspace())
            if not is_reference or _amounts_in_prose(row.prose):
                is_intended = not is_reference and bool(_amounts_in_prose(text))
                yield _IgnoredR14(row, text, "not the rule's title", is_intended)


def _hidden_r14(block: list[Row], is_set: bool) -> Iterator[_IgnoredR14]:
    """Find R14's title in an indented code block, or in withdrawn text."""
    for row in block:
        if markdown.rule_number(row, row.text("indented")) == "14":
            text = "\n".join(row.text("indented") for row in block)
            yield _IgnoredR14(row, text, "indented as a code block", True)
            return
        withdrawn = row.text("withdrawn", "loosely struck").lstrip("<!- ")
        if not is_set and markdown.rule_number(row, withdrawn) == "14":
            yield _IgnoredR14(row, "", "struck through, commented out or fenced", False)
            return


# Settings in code spans, such as `manager.max-lanes = 2`


def _read_spans(row: Row, found: _Findings) -> None:
    for piece, standing in row.parts:
        if piece.kind == "code" and standing != "withdrawn":
            _read_span(narrow(piece.text), standing, row, found)
    if "manager." in narrow(row.raw).lower():
        _report_unread_settings(row, found)


def _read_span(span: str, standing: Standing, row: Row, found: _Findings) -> None:
    prefix = _PREFIX.match(span)
    proper = prefix and split_setting(span[prefix.end() :])
    without_equals = prefix and _WITHOUT_EQUALS.match(span, prefix.end())
    if proper:
        name, value = proper
    elif without_equals:
        name, value = without_equals[1], without_equals[2].strip()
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
        _report_no_effect(row, name, _FAULT_BY_STANDING.get(standing, fault), found)


def _report_unread_settings(row: Row, found: _Findings) -> None:
    """Report a setting that is outside a code span, in a code block, or dropped by GitHub."""
    shown = "".join(
        _unread_text(piece) for piece, standing in row.parts if standing in ("shown", "doubtful")
    )
    every = " ".join(piece.text for piece, _ in row.parts)
    kept = {name.lower() for name in _SETTING_IN_TEXT.findall(narrow(every))}
    dropped = [n for n in _SETTING_IN_TEXT.findall(narrow(row.raw)) if n.lower() not in kept]
    if names := _SETTING_IN_TEXT.findall(narrow(shown)):
        fault = "has no effect; put name and value in one code span"
        _report_no_effect(row, names[0], fault, found)
    elif names := _SETTING_IN_TEXT.findall(row.text("indented")):
        _report_no_effect(row, names[0], _FAULT_BY_STANDING["indented"], found)
    elif dropped and not _continues_a_span(row):
        _report_no_effect(row, dropped[0], "does not show on GitHub, so it has no effect", found)


def _unread_text(piece: Piece) -> str:
    """A piece's text, but for a code span with `=`: `_read_span` has dealt with that."""
    if piece.kind != "code":
        return piece.text
    return "`" if "=" in narrow(piece.text) else f"`{piece.text}`"


def _continues_a_span(row: Row) -> bool:
    return row.number != row.block_start and row.raw.count("`") % 2 == 1


def _report_no_effect(row: Row, name: str, fault: str, found: _Findings) -> None:
    name = one_line(name, 60)
    if row.cut_off:
        found.refuse(row, f"{name} is below an underlined heading that ends the operator's section")
    elif row.section is None:
        found.warn(row, f"{name} is outside both sections, so it is ignored")
    else:
        (found.refuse if row.section == "operator" else found.warn)(row, f"{name} {fault}")
