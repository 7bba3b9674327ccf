"""Splits `rules.md` into rows as GitHub renders it, each with its section and its rule.

The Markdown is cut into `Piece`s that know their source line. Each piece gets a `Standing`, which
says whether its author withdrew it. The pieces of one line then make a `Row`.
"""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, backtick
from markdown_it.token import Token

from fleetrules.formats.text import split_lines

_Kind = Literal[
    "text",
    "code",  # a code span, without its backticks
    "fenced",
    "indented",  # an indented code block
    "comment",
    "strike",  # `~`, `~~`, `<del>` or the like, which opens a strike
    "unstrike",  # the same, closing it
    "open comment",  # an HTML comment that outlives its block
]
_Block = Literal["paragraph", "heading", "underlined heading", "table row", "html"]
Standing = Literal[
    "shown",
    "withdrawn",  # struck through, commented out or fenced
    "loosely struck",  # with single tildes, or with a pair on one line that GitHub does not take
    "doubtful",  # between marks that may or may not have been meant to withdraw it
    "indented",  # a code block that nobody fenced, so perhaps by accident
]
_Section = Literal["operator", "manager"]
HEADINGS: dict[_Section, tuple[str, str]] = {
    "operator": ("操作者規則", "Operator rules"),
    "manager": ("管理者自訂", "Manager rules"),
}
# A link definition such as `[//]: # (text)` is a common way to write a comment.
_VERBATIM_KINDS: dict[str, _Kind] = {"definition": "comment", "fence": "fenced"}
_MAX_NESTING = 20
_STRIKE_TAG = re.compile(r"<(/?)(?:del|s|strike)[\s>]", re.IGNORECASE)
_EMPHASIS_TAG = re.compile(r"</?(?:b|strong|i|em)>", re.IGNORECASE)
_LITERAL_TAG = re.compile(r"\s*<(?:pre|script|style|textarea)[\s>]", re.IGNORECASE)
_WITHDRAWAL_MARK = re.compile(r"((?<!~)~~(?!~)|<!--|-->)")
_AMOUNT_START = re.compile(r"[$＄\d]")
_SECTION_MARK = re.compile(r" {0,3}#{1,2}\s")
_NESTED = re.compile(r"[>\s]|(?:[-*+]|\d+[.)])\s")
_BULLET = re.compile(r"(?:> ?)*+(?:[-*+]|\d++[.)]|#{3,})\s")
# A rule's number at the start of the line or its bullet, or anywhere in a bold title.
_TITLE = re.compile(r"(?:[-*+#\d.)]++\s++)?(?:\*\*[^*]*?|[*_]*+)(?<![a-z])R(\d+)", re.IGNORECASE)
# Forms like `Rule 14` are titles only where a block begins; further on they refer to another rule.
_OPENING_TITLE = re.compile(
    r"(?:\[x\])?\W*+(?:(?:rule|規則)\W*+R?|R[ -]?)(\d+)(?![\d'’])", re.IGNORECASE
)
_SENTENCE = re.compile(r"[`。\d]|[.:;]$")


class Piece(NamedTuple):
    """A run of text, or a mark, on one source line. `start` is the first line of its block."""

    line: int
    kind: _Kind
    text: str
    start: int
    block: _Block = "paragraph"


class Marked(NamedTuple):
    piece: Piece
    standing: Standing


@dataclass
class Row:
    """A line that is not blank. `prose` is its text in force, with code spans in backticks."""

    number: int
    raw: str
    parts: list[Marked]
    prose: str
    section: _Section | None = None
    rule: str = ""
    opens_section: bool = False
    is_title: bool = False  # the rule's number is on this line
    cut_off: bool = False  # a `---`, perhaps meant as a divider, ended the operator's section

    @property
    def block_start(self) -> int:
        return self.parts[0].piece.start if self.parts else self.number

    @property
    def block(self) -> _Block:
        return self.parts[0].piece.block if self.parts else "paragraph"

    def text(self, *standings: Standing) -> str:
        return _text_of(self.parts, standings)

    def place(self, path: str) -> str:
        return f"{path}:{self.number}" + (f" ({self.rule})" if self.rule else "")


class UnreadableError(Exception):
    """Markup at `line`, such as an unclosed fence, would silently hide the rest of the file."""

    def __init__(self, line: int, reason: str) -> None:
        self.line, self.reason = line, reason


def read_rows(text: str) -> list[Row]:
    """The lines that are not blank, in order. Raises `UnreadableError`."""
    lines = split_lines(text)
    parts: dict[int, list[Marked]] = defaultdict(list)
    # A full-width backtick counts as a backtick. A full-width tilde stays ordinary text.
    for marked in _mark_withdrawn(_cut_into_pieces([line.replace("｀", "`") for line in lines])):
        parts[marked.piece.line].append(marked)
    rows = [
        Row(number, raw, parts[number], _text_of(parts[number], ("shown", "doubtful")))
        for number, raw in enumerate(lines, start=1)
        if raw.strip()
    ]
    _assign_sections(rows)
    _assign_rules(rows)
    return rows


def rule_number(row: Row, text: str) -> str | None:
    """The rule's number, if `text` (a part of `row`) is the title of a rule."""
    found = _TITLE.match(text)
    if not found and row.number == row.block_start:
        found = _OPENING_TITLE.match(text)
    if not found and row.block == "heading":
        found = _TITLE.match(f"**{text}")
    return found[1] if found else None


def narrow(text: str) -> str:
    """Replace full-width characters, such as `＝` and `５`, by their ordinary forms."""
    return unicodedata.normalize("NFKC", text)


def _text_of(parts: list[Marked], standings: tuple[Standing, ...]) -> str:
    kept = (piece for piece, standing in parts if standing in standings)
    return narrow("".join(f"`{p.text}`" if p.kind == "code" else p.text for p in kept)).strip()


# Cutting Markdown into pieces


class _Parser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        """Leave the link as it is: none is followed, and the default imports a codec."""
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


def _located_code_span(state: StateInline, silent: bool) -> bool:
    """Parse a code span and record its position, which the parser does not keep."""
    start, count = state.pos, len(state.tokens)
    matched = backtick(state, silent)
    if len(state.tokens) > count:
        state.tokens[-1].meta = {"start": start, "end": state.pos}
    return matched


_PARSER = _Parser(
    "commonmark",
    {"strikethrough_single_tilde": True, "inline_definitions": True, "maxNesting": _MAX_NESTING},
).enable(["table", "strikethrough"])
_PARSER.inline.ruler.at("backticks", _located_code_span)


def _cut_into_pieces(lines: list[str]) -> Iterator[Piece]:
    """Yield the pieces in the order of the source. Emphasis stays in the text, as asterisks."""
    block: _Block = "paragraph"
    for token in _PARSER.parse("\n".join(lines) + "\n"):
        first, end = token.map or (0, 0)
        start = first + 1
        if token.level >= _MAX_NESTING - 1:
            # The parser gives up on the rest of the file.
            raise UnreadableError(start, "lists or quotes are nested too deeply")
        match token.type:
            case "paragraph_open":
                block = "paragraph"
            case "heading_open":
                block = "heading" if token.markup.startswith("#") else "underlined heading"
            case "tr_open":
                block = "table row"
            case "inline":
                yield from _inline_pieces(token, start, block)
                if block == "table row":
                    yield Piece(start, "text", " | ", start, block)
            case "html_block" if not _LITERAL_TAG.match(token.content):
                yield from _html_pieces(token.content, start)
            case "fence" if token.content.count("\n") + 2 != end - first:
                raise UnreadableError(start, "a code fence is never closed")
            case "fence" | "code_block" | "html_block" | "definition":
                kind = _VERBATIM_KINDS.get(token.type, "indented")
                yield from (Piece(n + 1, kind, lines[n], start) for n in range(first, end))


def _html_pieces(source: str, start: int) -> Iterator[Piece]:
    """Read an HTML block as inline Markdown: text next to a tag like `<details>` still shows."""
    [token] = _PARSER.parseInline(source)
    for piece in _inline_pieces(token, start, "html"):
        before, opener, after = piece.text.partition("<!--")
        if piece.kind == "text" and opener:
            yield piece._replace(text=before)
            yield piece._replace(kind="open comment", text=opener)
            yield piece._replace(text=after)
        else:
            yield piece


def _inline_pieces(token: Token, start: int, block: _Block) -> Iterator[Piece]:
    line_ends = [found.start() for found in re.finditer("\n", token.content)]
    line = start
    for child in token.children or ():
        if child.type in ("softbreak", "hardbreak"):
            line += 1
        elif child.type == "code_inline":
            line = start + bisect_left(line_ends, child.meta["start"])
            yield Piece(line, "code", child.content, start, block)
            line = start + bisect_left(line_ends, child.meta["end"])
        elif child.type == "html_inline":
            kind, text = _classify_tag(child.content)
            parts = text.split("\n") if kind in ("text", "comment") else [text]
            yield from (Piece(line + n, kind, part, start, block) for n, part in enumerate(parts))
            line += child.content.count("\n")
        elif child.type in ("s_open", "s_close"):
            kind = "strike" if child.type == "s_open" else "unstrike"
            yield Piece(line, kind, child.markup, start, block)
        elif child.tag in ("strong", "em"):
            yield Piece(line, "text", "*" * len(child.markup), start, block)
        elif child.type == "text" and child.content:
            yield Piece(line, "text", child.content, start, block)


def _classify_tag(html: str) -> tuple[_Kind, str]:
    if html.startswith("<!--"):
        return "comment", html
    if strike := _STRIKE_TAG.match(html):
        return "unstrike" if strike[1] else "strike", html
    if _EMPHASIS_TAG.match(html):
        return "text", "**"
    return "text", html


# Marking the pieces that their author has withdrawn, or seems to have tried to


def _mark_withdrawn(pieces: Iterable[Piece]) -> list[Marked]:
    """Give each piece of text or code its standing, and drop the marks that decide it."""
    marked = list(_mark_strikes(list(_extend_open_comments(_cut_at_marks(pieces)))))
    _mark_between_literal(marked, "<!--", "-->")
    _mark_between_literal(marked, "~~", "~~")
    return marked


def _cut_at_marks(pieces: Iterable[Piece]) -> Iterator[Piece]:
    for piece in pieces:
        if piece.kind == "text" and len(parts := _WITHDRAWAL_MARK.split(piece.text)) > 1:
            yield from (piece._replace(text=part) for part in parts if part)
        else:
            yield piece


def _extend_open_comments(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Mark all up to `-->` as a comment, even past the end of the list item that opened it."""
    opened = 0
    for piece in pieces:
        if piece.kind == "open comment":
            opened = opened or piece.line
        yield piece._replace(kind="comment") if opened else piece
        if "-->" in piece.text:
            opened = 0
    if opened:
        raise UnreadableError(opened, "a comment is never closed")


def _mark_strikes(pieces: list[Piece]) -> Iterator[Marked]:
    inside: list[tuple[Piece, Standing]] = []  # each open strike, and its content's standing
    numeric = _range_tildes(pieces)
    for index, piece in enumerate(pieces):
        standing = inside[-1][1] if inside else "shown"
        if piece.kind == "strike":
            if standing in ("shown", "doubtful"):
                single: Standing = "doubtful" if index in numeric else "loosely struck"
                standing = single if piece.text == "~" else "withdrawn"
            inside.append((piece, standing))
        elif piece.kind == "unstrike":
            del inside[-1:]
        if standing == "doubtful" and piece.kind not in ("code", "comment"):
            yield Marked(piece._replace(kind="text"), "shown")
        elif piece.kind in ("fenced", "comment"):
            yield Marked(piece, "withdrawn")
        elif piece.kind in ("text", "code", "indented"):
            yield Marked(piece, "indented" if piece.kind == "indented" and not inside else standing)
    if inside:
        raise UnreadableError(inside[0][0].line, "a <del> or <s> is never closed")


def _range_tildes(pieces: list[Piece]) -> set[int]:
    """The indexes of opening tildes that are part of a range of numbers.

    GitHub strikes the middle out of `5~10 USD, 1~2 lanes`, which must not be read as 52.
    """
    openers, found = [], set()
    for index, piece in enumerate(pieces):
        if (piece.kind, piece.text) == ("strike", "~"):
            openers.append(index)
        elif (piece.kind, piece.text) == ("unstrike", "~") and openers:
            opener = openers.pop()
            if any(_AMOUNT_START.match(after.text) for after in pieces[index + 1 : index + 2]):
                found.add(opener)
    return found


def _mark_between_literal(marked: list[Marked], opener: str, closer: str) -> None:
    """Mark the text between two marks that GitHub prints literally.

    GitHub does so when the marks span paragraphs, or touch the wrong character.
    """
    opened = None
    for index, (piece, standing) in enumerate(marked):
        if piece.kind != "text" or standing != "shown":
            continue
        if opened is None:
            opened = index if piece.text == opener else None
        elif piece.text == closer:
            on_one_line = marked[opened].piece.line == piece.line
            between: Standing = "loosely struck" if on_one_line else "doubtful"
            marked[opened : index + 1] = [
                Marked(inner, between if was == "shown" else was)
                for inner, was in marked[opened : index + 1]
            ]
            opened = None


# Giving each row its section and its rule


def _assign_sections(rows: list[Row]) -> None:
    section: _Section | None = None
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


def _opens_section(row: Row, is_wrapped: bool) -> bool:
    if _SECTION_MARK.match(narrow(row.raw)):
        # Also where GitHub misses it, as right below `</details>`: else the manager's own rules
        # would pass for the operator's.
        is_struck = row.block == "heading" and row.parts[0].piece.kind != "comment"
        return bool(row.prose) or is_struck
    if row.block == "underlined heading":
        # A `---` right below a sentence makes the sentence a heading too, which nobody intends.
        is_plain = not is_wrapped and not _NESTED.match(row.raw)
        return is_plain and bool(_section_named(row.prose) or not _SENTENCE.search(row.prose))
    return False


def _section_named(title: str) -> _Section | None:
    title = " ".join(title.lstrip("#*").lower().split())
    for section, names in HEADINGS.items():
        if title.startswith(tuple(name.lower() for name in names)):
            return section
    return None


def _assign_rules(rows: list[Row]) -> None:
    """Set each row's rule. A rule lasts until the next rule, section or unindented bullet."""
    rule, in_table = "", False
    for row in rows:
        if number := rule_number(row, row.prose):
            rule, in_table, row.is_title = f"R{number}", row.block == "table row", True
        elif in_table or row.opens_section or (row.prose and _BULLET.match(narrow(row.raw))):
            rule, in_table = "", False
        row.rule = rule
