"""Splits `rules.md` into rows, each with the text that GitHub shows, its section and its rule."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from fleetrules.formats.text import split_lines

Standing = Literal[
    "shown",
    "withdrawn",  # struck through, commented out or fenced
    "doubtful",  # between single tildes, or between marks that GitHub prints as they are
]
Section = Literal["operator", "manager"]
HEADINGS: dict[Section, tuple[str, str]] = {
    "operator": ("操作者規則", "Operator rules"),
    "manager": ("管理者自訂", "Manager rules"),
}

_MAX_NESTING = 20
_PARSER = MarkdownIt(
    "commonmark",
    {"strikethrough_single_tilde": True, "inline_definitions": True, "maxNesting": _MAX_NESTING},
).enable(["table", "strikethrough"])
_STRIKE_TAG = re.compile(r"<(/?)(?:del|s|strike)[\s>]", re.IGNORECASE)
_EMPHASIS_TAG = re.compile(r"</?(?:b|strong|i|em)>", re.IGNORECASE)
_LITERAL_TAG = re.compile(r"\s*<(?:pre|script|style|textarea)[\s>]", re.IGNORECASE)
_MARK = re.compile(r"((?<!~)~~(?!~)|<!--|-->)")
_OPENER_OF = {"~~": "~~", "-->": "<!--"}
_SECTION_MARK = re.compile(r" {0,3}#{1,2}\s")
# A `---` right below a bullet or a sentence makes that a heading too, which nobody intends.
_NO_HEADING = re.compile(r"^(?:[>\s]|[-*+]\s)|[`。\d]|[.:;]$")
_BULLET = re.compile(r"(?:> ?)*+(?:[-*+]|\d++[.)]|#{3,})\s")
# A rule's number at the start of a line, or anywhere in a bold title.
_TITLE = re.compile(r"(?:[-*+#\d.)]++\s++)?(?:\*\*[^*]*?|[*_]*+)(?<![a-z])R(\d+)", re.IGNORECASE)
# Forms like `Rule 14` are titles only where a block begins; further on they refer to another rule.
_OPENING_TITLE = re.compile(
    r"(?:\[x\])?\W*+(?:(?:rule|規則)\W*+R?|R[ -]?)(\d+)(?![\d'’])", re.IGNORECASE
)


class Piece(NamedTuple):
    """A run of text on one line. A code span keeps its backticks, and emphasis its asterisks."""

    line: int
    text: str
    standing: Standing
    is_code: bool = False


@dataclass
class Row:
    """A line of the file. `opens` is the kind of block that begins on it, such as `h2` or `tr`."""

    number: int
    raw: str
    pieces: list[Piece] = field(default_factory=list)
    opens: str = ""
    section: Section | None = None
    rule: str = ""
    cut_off: bool = False  # a `---`, perhaps meant as a divider, ended the operator's section

    @property
    def prose(self) -> str:
        return self.text("shown", "doubtful")

    def text(self, *standings: Standing) -> str:
        return narrow("".join(p.text for p in self.pieces if p.standing in standings)).strip()

    def place(self, path: str) -> str:
        return f"{path}:{self.number}" + (f" ({self.rule})" if self.rule else "")


class UnreadableError(Exception):
    """Markup at `line`, such as an unclosed fence, would silently hide the rest of the file."""

    def __init__(self, line: int, reason: str) -> None:
        self.line, self.reason = line, reason


def narrow(text: str) -> str:
    """Replace full-width characters, such as `＝` and `５`, by their ordinary forms."""
    return unicodedata.normalize("NFKC", text)


def read_rows(text: str) -> list[Row]:
    """The lines that are not blank, in order. Raises `UnreadableError`."""
    rows = [Row(number, raw) for number, raw in enumerate(split_lines(text), start=1)]
    for piece in _with_doubts(list(_pieces(rows))):
        rows[piece.line - 1].pieces.append(piece)
    rows = [row for row in rows if row.raw.strip()]
    _assign_sections(rows)
    _assign_rules(rows)
    return rows


def blocks(rows: list[Row]) -> list[list[Row]]:
    """The rows of each paragraph, heading or table row, with any code or HTML below it."""
    starts = [index for index, row in enumerate(rows) if row.opens or not index]
    return [rows[start:end] for start, end in pairwise([*starts, len(rows)])]


def _pieces(rows: list[Row]) -> Iterator[Piece]:
    """Walk the blocks, and note each one's kind on its first row. An indented one has no pieces."""
    strikes: list[Piece] = []  # the open ones; `<del>` may span blocks
    # A full-width backtick counts as a backtick. A full-width tilde stays ordinary text.
    for block in _PARSER.parse("".join(f"{row.raw}\n" for row in rows).replace("｀", "`")):
        first, end = block.map or (0, 0)
        if block.level >= _MAX_NESTING - 1:  # the parser gives up on the rest of the file
            raise UnreadableError(first + 1, "lists or quotes are nested too deeply")
        match block.type:
            case "paragraph_open" | "heading_open" | "tr_open":
                rows[first].opens = block.tag
            case "fence" if block.content.count("\n") + 2 != end - first:
                raise UnreadableError(first + 1, "a code fence is never closed")
            case "fence" | "definition":  # `[//]: # (text)` is a common way to write a comment
                yield from (Piece(row.number, row.raw, "withdrawn") for row in rows[first:end])
            case "html_block" if block.content.rfind("<!--") > block.content.rfind("-->"):
                raise UnreadableError(
                    first + 1, "a comment is never closed in its list item or file"
                )
            case "html_block" if not _LITERAL_TAG.match(block.content):  # text beside `<details>`
                yield from _inline(_PARSER.parseInline(block.content)[0], first + 1, strikes)
            case "inline":
                yield from _inline(block, first + 1, strikes)
                if rows[first].opens == "tr":
                    yield Piece(first + 1, " | ", "shown")
    if strikes:
        raise UnreadableError(strikes[0].line, "a <del> or <s> is never closed")


def _inline(block: Token, line: int, strikes: list[Piece]) -> Iterator[Piece]:
    for token in block.children or ():
        standing = strikes[-1].standing if strikes else "shown"
        tag = _STRIKE_TAG.match(token.content) if token.type == "html_inline" else None
        if token.type in ("softbreak", "hardbreak"):
            line += 1
        elif token.type == "s_close" or (tag and tag[1]):
            del strikes[-1:]
        elif token.type == "s_open" or tag:
            is_doubtful = token.markup == "~" and standing != "withdrawn"  # as in `1~2 or 3~4`
            strikes.append(Piece(line, "", "doubtful" if is_doubtful else "withdrawn"))
        elif token.type == "code_inline":
            yield Piece(line, f"`{token.content}`", standing, is_code=True)
            line += token.content not in block.content  # it was wrapped
        elif token.type == "text":
            yield from (Piece(line, part, standing) for part in _MARK.split(token.content))
        elif token.content.startswith("<!--"):
            for index, part in enumerate(token.content.split("\n")):
                yield Piece(line + index, part, "withdrawn")
        elif token.type == "html_inline":  # `$5<br>2 lanes` is not 52
            yield Piece(line, "**" if _EMPHASIS_TAG.match(token.content) else " | ", standing)
        if token.markup == "~" or token.tag in ("strong", "em"):
            yield Piece(line, token.markup.replace("_", "*"), standing)
        if token.type == "html_inline":
            line += token.content.count("\n")


def _with_doubts(pieces: list[Piece]) -> list[Piece]:
    """Doubt the text between `~~` or comment marks that GitHub prints, as across paragraphs."""
    opened: dict[str, int] = {}
    for index, piece in enumerate(pieces):
        if piece.standing != "shown":
            continue
        if (start := opened.pop(_OPENER_OF.get(piece.text, ""), None)) is not None:
            pieces[start:index] = [
                each._replace(standing="doubtful") if each.standing == "shown" else each
                for each in pieces[start:index]
            ]
        elif piece.text in _OPENER_OF.values():
            opened.setdefault(piece.text, index)
    return pieces


def _assign_sections(rows: list[Row]) -> None:
    section: Section | None = None
    cut_off = False
    for row in rows:
        # Also where GitHub misses it, as right below `</details>`: else the manager's own rules
        # would pass for the operator's.
        if _SECTION_MARK.match(narrow(row.raw)) and (row.prose or row.opens):
            section, cut_off, row.opens = _section_named(row.prose), False, "section"
        elif row.opens in ("h1", "h2") and not _NO_HEADING.search(row.raw):
            was_operators, section = section == "operator" or cut_off, _section_named(row.prose)
            cut_off, row.opens = was_operators and not section, "section"
        row.section, row.cut_off = section, cut_off


def _section_named(title: str) -> Section | None:
    title = " ".join(title.lstrip("#*").lower().split())
    for section, names in HEADINGS.items():
        if title.startswith(tuple(name.lower() for name in names)):
            return section
    return None


def _assign_rules(rows: list[Row]) -> None:
    """Set each row's rule. A rule lasts until the next rule, section or unindented bullet."""
    rule, in_table = "", False
    for row in rows:
        title = f"**{row.prose}" if row.raw.startswith("#") else row.prose  # a heading is bold
        if found := _TITLE.match(title) or (row.opens and _OPENING_TITLE.match(row.prose)):
            rule, in_table = f"R{found[1]}", row.opens == "tr"
        elif in_table or row.opens == "section" or (row.prose and _BULLET.match(narrow(row.raw))):
            rule, in_table = "", False
        row.rule = rule
