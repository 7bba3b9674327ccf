"""The lines of `rules.md`, each with the section and the rule that it belongs to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from fleetrules.formats import withdrawn
from fleetrules.formats.pieces import Block
from fleetrules.formats.text import split_lines
from fleetrules.formats.withdrawn import Marked, Standing

Section = Literal["operator", "manager"]

HEADINGS: dict[Section, tuple[str, str]] = {
    "operator": ("操作者規則", "Operator rules"),
    "manager": ("管理者自訂", "Manager rules"),
}
_SECTION_MARK = re.compile(r" {0,3}#{1,2}\s")
_NESTED = re.compile(r"[>\s]|(?:[-*+]|\d+[.)])\s")
_BULLET = re.compile(r"(?:> ?)*+(?:[-*+]|\d++[.)]|#{3,})\s")
# At the start of the line or its bullet, or anywhere in a bold title.
_NUMBER = re.compile(r"(?:[-*+#\d.)]++\s++)?(?:\*\*[^*]*?|[*_]*+)(?<![a-z])R(\d+)", re.IGNORECASE)
# These are titles only where a block begins; further on they refer to another rule.
_OPENING_NUMBER = re.compile(
    r"(?:\[x\])?\W*+(?:(?:rule|規則)\W*+R?|R[ -]?)(\d+)(?![\d'’])", re.IGNORECASE
)
_SENTENCE = re.compile(r"[`。\d]|[.:;]$")


@dataclass
class Row:
    """A line that is not blank. `prose` is what counts of it, with code spans in backticks."""

    number: int
    raw: str
    parts: list[Marked]
    prose: str
    section: Section | None = None
    rule: str = ""
    opens_section: bool = False
    is_title: bool = False  # the rule's number is on this line
    cut_off: bool = False  # from the operator's section, by what may be meant as a ruled line

    @property
    def block_start(self) -> int:
        return self.parts[0].piece.start if self.parts else self.number

    @property
    def block(self) -> Block:
        return self.parts[0].piece.block if self.parts else "paragraph"

    def text(self, *standings: Standing) -> str:
        return _joined(self.parts, standings)

    def place(self, path: str) -> str:
        return f"{path}:{self.number}" + (f" ({self.rule})" if self.rule else "")


def narrow(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def read_rows(text: str) -> list[Row]:
    """Raises `withdrawn.UnreadableError`."""
    from fleetrules.formats import markdown  # slow to import, and not needed before the rules are

    lines = split_lines(text)
    parts: dict[int, list[Marked]] = defaultdict(list)
    # A Chinese keyboard's backtick is one too. Its tilde is not: that is ordinary text.
    for marked in withdrawn.mark(markdown.pieces([line.replace("｀", "`") for line in lines])):
        parts[marked.piece.line].append(marked)
    rows = [
        Row(number, raw, parts[number], _joined(parts[number], ("shown", "doubtful")))
        for number, raw in enumerate(lines, start=1)
        if raw.strip()
    ]
    return list(_in_rules(_in_sections(rows)))


def _joined(parts: list[Marked], standings: tuple[Standing, ...]) -> str:
    kept = (piece for piece, standing in parts if standing in standings)
    return narrow("".join(f"`{p.text}`" if p.kind == "code" else p.text for p in kept)).strip()


def _in_sections(rows: list[Row]) -> Iterator[Row]:
    section: Section | None = None
    cut_off = False
    wrapped = {row.block_start for row in rows if row.number != row.block_start}
    for row in rows:
        if _opens_section(row, row.block_start in wrapped):
            row.opens_section = True
            was_operators, section = section == "operator", _section_named(row.prose)
            cut_off = (
                row.block == "underlined heading" and not section and (was_operators or cut_off)
            )
        row.section, row.cut_off = section, cut_off
        yield row


def _opens_section(row: Row, is_wrapped: bool) -> bool:
    if _SECTION_MARK.match(narrow(row.raw)):
        # Also where GitHub misses it, as right below `</details>`: else the manager's own rules
        # would pass for the operator's.
        is_struck = row.block == "heading" and row.parts[0].piece.kind != "comment"
        return bool(row.prose) or is_struck
    if row.block == "underlined heading":
        # A ruled line right below a sentence makes it a heading too, which nobody means.
        is_plain = not is_wrapped and not _NESTED.match(row.raw)
        return is_plain and bool(_section_named(row.prose) or not _SENTENCE.search(row.prose))
    return False


def _section_named(title: str) -> Section | None:
    title = " ".join(title.lstrip("#*").lower().split())
    for section, names in HEADINGS.items():
        if title.startswith(tuple(name.lower() for name in names)):
            return section
    return None


def _in_rules(rows: Iterator[Row]) -> Iterator[Row]:
    """A rule lasts until the next one, or the next bullet that is not indented below it."""
    rule, in_table = "", False
    for row in rows:
        if number := rule_number(row, row.prose):
            rule, in_table, row.is_title = f"R{number}", row.block == "table row", True
        elif in_table or row.opens_section or (row.prose and _BULLET.match(narrow(row.raw))):
            rule, in_table = "", False
        row.rule = rule
        yield row


def rule_number(row: Row, text: str) -> str | None:
    """The number of the rule that this text of the row is the title of."""
    found = _NUMBER.match(text)
    if not found and row.number == row.block_start:
        found = _OPENING_NUMBER.match(text)
    if not found and row.block == "heading":
        found = _NUMBER.match(f"**{text}")
    return found[1] if found else None
