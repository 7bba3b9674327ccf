"""Reads `rules.md` as GitHub renders it: its two sections, and the settings that they make."""

from dataclasses import dataclass
from functools import lru_cache

from returns.result import Failure, Result, Success

from fleetrules.formats import r14, setting_spans
from fleetrules.formats.findings import Findings
from fleetrules.formats.rule_rows import HEADINGS, Row, read_rows
from fleetrules.formats.withdrawn import UnreadableError
from fleetrules.model.rules import Assignment
from fleetrules.model.trouble import Unknown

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
        setting_spans.read(row, found)
    r14.read(rows, found)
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
