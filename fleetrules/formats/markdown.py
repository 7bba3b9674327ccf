"""Markdown as GitHub renders it, cut into pieces that remember their line in the source."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, backtick
from markdown_it.token import Token

from fleetrules.formats.pieces import Block, Kind, Piece

_MAX_NESTING = 20
_STRIKE_TAG = re.compile(r"<(/?)(?:del|s|strike)[\s>]", re.IGNORECASE)
_EMPHASIS_TAG = re.compile(r"</?(?:b|strong|i|em)>", re.IGNORECASE)
_LITERAL_TAG = re.compile(r"\s*<(?:pre|script|style|textarea)[\s>]", re.IGNORECASE)


class _Parser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        """We follow no link, and the usual treatment imports a codec in the middle of a plan."""
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


def _located_code_span(state: StateInline, silent: bool) -> bool:
    """The parser keeps no position within a block, and drops the line ends in a code span."""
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


def pieces(lines: list[str]) -> Iterator[Piece]:
    """In the order of the source. Emphasis stays in the text, as asterisks."""
    block: Block = "paragraph"
    for token in _PARSER.parse("\n".join(lines) + "\n"):
        first, end = token.map or (0, 0)
        start = first + 1
        if token.level >= _MAX_NESTING - 1:
            yield Piece(start, "too deep", "", start)
            return
        match token.type:
            case "paragraph_open":
                block = "paragraph"
            case "heading_open":
                block = "heading" if token.markup.startswith("#") else "underlined heading"
            case "tr_open":
                block = "table row"
            case "inline":
                yield from _inline(token, start, block)
                if block == "table row":
                    yield Piece(start, "text", " | ", start, block)
            case "html_block" if not _LITERAL_TAG.match(token.content):
                yield from _html(token.content, start)
            case "fence" if token.content.count("\n") + 2 != end - first:
                yield Piece(start, "open fence", "", start)
            case "fence" | "code_block" | "html_block" | "definition":
                yield from (Piece(n + 1, _kind(token), lines[n], start) for n in range(first, end))


def _kind(token: Token) -> Kind:
    if token.type == "definition":  # `[//]: # (text)` is a common way to write a comment
        return "comment"
    return "fenced" if token.type == "fence" else "indented"


def _html(source: str, start: int) -> Iterator[Piece]:
    """Markdown that touches a tag such as `<details>` still shows, so it still counts."""
    [token] = _PARSER.parseInline(source)
    for piece in _inline(token, start, "html"):
        before, opener, after = piece.text.partition("<!--")
        if piece.kind == "text" and opener:
            yield piece._replace(text=before)
            yield piece._replace(kind="open comment", text=opener)
            yield piece._replace(text=after)
        else:
            yield piece


def _inline(token: Token, start: int, block: Block) -> Iterator[Piece]:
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
            kind, text = _tag(child.content)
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


def _tag(html: str) -> tuple[Kind, str]:
    if html.startswith("<!--"):
        return "comment", html
    if strike := _STRIKE_TAG.match(html):
        return "unstrike" if strike[1] else "strike", html
    if _EMPHASIS_TAG.match(html):
        return "text", "**"
    return "text", html
