"""Finds the settings that `rules.md` makes, and reports text that only looks like a setting."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache

from returns.result import Failure, Result, Success

from fleetrules.formats.text import one_line, parse_money
from fleetrules.model.rules import MAX_RULES_LENGTH, Assignment, split_setting
from fleetrules.model.trouble import Unknown
from fleetrules.rules import markdown
from fleetrules.rules.markdown import Row, Standing, narrow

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
_IN_DOUBT = "is between marks that may withdraw it; mend or remove them"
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

Amounts = list[Decimal | None]  # None stands for a figure that is unreadable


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
    for block in markdown.blocks(rows):
        _read_settings(block, found)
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


def daily_amounts(text: str) -> Amounts:
    """The distinct candidates for the daily amount.

    Of several amounts, only those in a clause that speaks of a day are candidates.
    """
    clauses = _CLAUSE_END.split(text)
    everywhere = _amounts(clauses)
    if len(everywhere) < 2:
        return everywhere
    # A title such as "Daily budget:" speaks for its first clause only if no other clause does.
    untitled = [part for clause in clauses for part in clause.split(":")]
    return _amounts_per_day(untitled) or _amounts_per_day(clauses) or everywhere


def _amounts_per_day(clauses: list[str]) -> Amounts:
    return _amounts([clause for clause in clauses if _PER_DAY.search(clause)])


def _amounts(clauses: list[str]) -> Amounts:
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


def _read_daily_budget(rows: list[Row], found: _Findings) -> None:
    """Read R14's amount. Runs after `_read_settings`, as `manager.daily-budget` outranks R14."""
    spans = [a for a in found.assignments if (a.name, a.tier) == ("daily-budget", "operator")]
    own = [row for row in rows if (row.section, row.rule) == ("operator", "R14")]
    amounts = _amounts_in(row.prose for row in own)
    if spans:
        if len(amounts) == 1 and amounts[0] not in (None, parse_money(spans[0].value.lstrip("$"))):
            found.warn(own[0], f"R14's amount is ignored: daily-budget is set at {spans[0].place}")
    elif _amounts_in(row.text("shown") for row in own) != amounts:
        found.refuse(own[0], f"R14 {_IN_DOUBT}")
    elif len(amounts) == 1 and amounts[0] is not None:
        place = own[0].place(found.path)
        found.assignments.append(Assignment("daily-budget", f"{amounts[0]:f}", "operator", place))
    elif own:
        problem = "several amounts" if len(amounts) > 1 else "no readable amount"
        reason = f"R14 has {problem} for daily-budget; write one, as in '5 USD' or '5 美元'"
        found.refuse(own[0], reason)
    for block in markdown.blocks(rows):
        _name_stray_r14s(block, found, amounts if spans or own else None)


def _name_stray_r14s(block: list[Row], found: _Findings, in_force: Amounts | None) -> None:
    """Name each R14 that is not the rule. While none is in force, it may be meant to count."""
    first, reason = block[0], f"R14 sets no daily-budget here; {_R14_ADVICE}"
    # Below another rule's title, or indented under it, R14 is only referred to.
    is_a_reference = first.rule not in ("", "R14") and (
        first.raw[0] == " " or re.search(rf"{first.rule}\b", first.raw)
    )
    for index, row in enumerate(block):
        if not _R14.search(narrow(row.raw)) or (row.section, row.rule) == ("operator", "R14"):
            continue
        is_meant = not (is_a_reference or _R14.search(row.text("withdrawn")))
        amounts = _amounts_in(narrow(each.raw) for each in (block[index:] if is_meant else [row]))
        if in_force is not None:
            if is_meant and amounts not in ([], in_force):
                found.warn(row, reason)
        elif is_meant and row.section != "manager" and (amounts or row.rule == "R14"):
            found.refuse(row, reason)
        elif amounts or (is_meant and row.section):
            found.warn(row, reason)


def _amounts_in(lines: Iterable[str]) -> Amounts:
    """The daily amounts outside code spans; if there are none, those inside."""
    text = "\n".join(lines)
    return daily_amounts(_CODE_SPAN.sub(" ", text)) or daily_amounts(text)


# Settings in code spans, such as `manager.max-lanes = 2`


def _read_settings(block: list[Row], found: _Findings) -> None:
    """Read the code spans. A setting that is neither in one nor withdrawn is named."""
    accounted = []
    for row in block:
        accounted.append(row.text("withdrawn"))
        for _, text, standing, is_code in row.pieces:
            if is_code and standing != "withdrawn":
                accounted.append(span := narrow(text[1:-1]))
                _read_span(span, standing, row, found)
    left = Counter(_SETTING_IN_TEXT.findall(";".join(accounted)))
    for row in block:
        for name in _SETTING_IN_TEXT.findall(narrow(row.raw)):
            left[name] -= 1
            if left[name] < 0:
                fault = "has no effect; put name and value in one code span, in a list or paragraph"
                _report_no_effect(row, name, fault, found)


def _read_span(span: str, standing: Standing, row: Row, found: _Findings) -> None:
    prefix = _PREFIX.match(span)
    if prefix and (setting := split_setting(span[prefix.end() :])):
        if standing == "shown" and row.section:
            found.assignments.append(Assignment(*setting, row.section, row.place(found.path)))
        else:
            _report_no_effect(row, setting[0], _IN_DOUBT, found)
    elif prefix and (loose := _WITHOUT_EQUALS.match(span, prefix.end())):
        mended = one_line(f"{loose[1]} = {loose[2].strip()}", 120)
        _report_no_effect(row, loose[1], f"has no effect; write it as manager.{mended}", found)
    elif row.section and standing == "shown" and (like := _LOOKALIKE.search(span)):
        name = (like[1] or like[2]).lower().replace("_", "-").removeprefix("edda-manager-")
        found.lookalikes.append(Assignment(name, span, row.section, row.place(found.path)))


def _report_no_effect(row: Row, name: str, fault: str, found: _Findings) -> None:
    name = one_line(name, 60)
    if row.cut_off:
        found.refuse(row, f"{name} is below an underlined heading that ends the operator's section")
    elif row.section is None:
        found.warn(row, f"{name} is outside both sections, so it is ignored")
    else:
        (found.refuse if row.section == "operator" else found.warn)(row, f"{name} {fault}")
