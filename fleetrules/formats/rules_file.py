"""Reads `rules.md`: its two sections, their rules, and the settings that those make."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from returns.result import Failure, Result, Success

from fleetrules.formats import amounts
from fleetrules.formats.text import mark_fenced, split_lines
from fleetrules.model.rules import Assignment
from fleetrules.model.trouble import Unknown

Section = Literal["operator", "manager"]

MAX_CHARACTERS = 1_000_000
HEADINGS: dict[Section, tuple[str, str]] = {
    "operator": ("操作者規則", "Operator rules"),
    "manager": ("管理者自訂", "Manager rules"),
}
_HEADING = re.compile(r" {0,3}(#{1,2})\s+(.*)")
_BULLET = re.compile(r"(?:[-*+]|\d+[.)]|#{3,})\s")
# At the start of the line or its bullet, or anywhere in a bold title.
_RULE_NUMBER = re.compile(r"(?:[-*+#\d.)]+\s+)?(?:\*\*[^*]*?|[*_]*)(?<![a-z])(R\d+)", re.IGNORECASE)
_SPAN = re.compile(r"`+([^`]*)`+")
_SETTING = re.compile(r"\s*manager\.([^=\[]*+(?:\[.*?\]\s*+|\[[^=]*+)?)=(.*)", re.IGNORECASE)
_SETTING_WITHOUT_SIGN = re.compile(r"\s*manager\.(\w+-[\w-]+)[\s:]+(\S.*)", re.IGNORECASE)
_WITHDRAWN = re.compile(r"~~[^~]*~~|<!--(?:(?!<!--|-->).)*-->")


@dataclass(frozen=True)
class RulesFile:
    """`manager_end` is the number of lines before the place for a new rule, if there is one."""

    assignments: tuple[Assignment, ...]
    unknowns: tuple[Unknown, ...]
    warnings: tuple[Unknown, ...]
    manager_lines: tuple[str, ...]
    manager_end: int | None


class _Row(NamedTuple):
    number: int
    section: Section | None
    rule: str
    raw: str
    prose: str  # what counts: nothing that is fenced, commented out or struck through
    hidden: bool


def parse_rules(text: str, path: str) -> Result[RulesFile, Unknown]:
    if len(text) > MAX_CHARACTERS:
        return Failure(Unknown(path, f"longer than the limit of {MAX_CHARACTERS:,} characters"))
    if "\x00" in text:
        line = text.count("\n", 0, text.index("\x00")) + 1
        return Failure(Unknown(f"{path}:{line}", "holds NUL bytes: torn, or UTF-16 without a BOM"))
    *rows, past_the_end = _rows(text + "\n\n")
    if past_the_end.hidden:  # every rule below the opening would silently count for nothing
        line = max((row.number for row in rows if not row.hidden), default=0) + 1
        return Failure(Unknown(f"{path}:{line}", "a code fence or comment is never closed"))
    if not any(row.section == "operator" for row in rows):
        wanted = " or ".join(f"'## {title}'" for title in HEADINGS["operator"])
        return Failure(Unknown(path, f"has no operator section ({wanted})"))
    conflicts = [row for row in rows if row.prose.startswith(("<<<<<<< ", ">>>>>>> "))]
    if conflicts:
        return Failure(Unknown(f"{path}:{conflicts[0].number}", "holds a merge conflict"))

    assignments, unknowns, warnings = _settings(rows, path)
    if not any((a.name, a.tier) == ("daily-budget", "operator") for a in assignments):
        _read_r14(rows, path, assignments, unknowns)
    own = [row for row in rows if row.section == "manager" and row.raw.strip()]
    return Success(
        RulesFile(
            tuple(assignments),
            tuple(unknowns),
            tuple(warnings),
            manager_lines=tuple(row.raw.strip() for row in own),
            manager_end=own[-1].number if own else None,
        )
    )


def _rows(text: str) -> Iterator[_Row]:
    section: Section | None = None
    rule, commented = "", False
    for number, (raw, fenced) in enumerate(mark_fenced(split_lines(text)), start=1):
        prose = "" if fenced or commented else _WITHDRAWN.sub("", raw)
        prose = unicodedata.normalize("NFKC", prose)
        if prose.lstrip().startswith("<!--"):
            commented, prose = True, ""
        elif "-->" in raw:
            commented = False
        if heading := _HEADING.match(prose):
            section, rule = _section_named(heading[2]), ""
        elif found := _RULE_NUMBER.match(prose.lstrip()):
            rule = found[1].upper()
        elif _BULLET.match(prose):  # an indented one belongs to the rule above it
            rule = ""
        yield _Row(number, section, rule, raw, prose, hidden=fenced or commented)


def _section_named(title: str) -> Section | None:
    title = " ".join(title.lower().split())
    for section, names in HEADINGS.items():
        if title.startswith(tuple(name.lower() for name in names)):
            return section
    return None


def _place(path: str, row: _Row) -> str:
    return f"{path}:{row.number}" + (f" ({row.rule})" if row.rule else "")


def _settings(rows: list[_Row], path: str) -> tuple[list[Assignment], list[Unknown], list[Unknown]]:
    assignments: list[Assignment] = []
    unknowns: list[Unknown] = []
    warnings: list[Unknown] = []
    for row in rows:
        for span in _SPAN.findall(row.prose):
            proper = _SETTING.match(span)
            if not (found := proper or _SETTING_WITHOUT_SIGN.match(span)):
                continue
            name, value, place = found[1].strip(), found[2].strip(), _place(path, row)
            if row.section is None:
                warnings.append(
                    Unknown(place, f"{name} is outside both sections, so it is ignored")
                )
            elif proper:
                assignments.append(Assignment(name, value, row.section, place))
            else:
                problem = Unknown(place, f"write it as manager.{name} = {value}")
                (unknowns if row.section == "operator" else warnings).append(problem)
    return assignments, unknowns, warnings


def _read_r14(
    rows: list[_Row], path: str, assignments: list[Assignment], unknowns: list[Unknown]
) -> None:
    r14 = [row for row in rows if (row.section, row.rule) == ("operator", "R14")]
    if not r14:
        return
    text = "\n".join(row.prose for row in r14)
    found = amounts.daily_amounts(_SPAN.sub(" ", text)) or amounts.daily_amounts(text)
    place = _place(path, r14[0])
    if len(found) == 1 and found[0] is not None:
        assignments.append(Assignment("daily-budget", f"{found[0]:f}", "operator", place))
    else:
        problem = "several amounts" if len(found) > 1 else "no readable amount"
        reason = f"R14 has {problem} for daily-budget; write one, as in '5 USD' or '5 美元'"
        unknowns.append(Unknown(place, reason))
