"""Which pieces of a Markdown text their author has withdrawn, or seems to have tried to."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from fleetrules.formats.pieces import Piece

Standing = Literal[
    "shown",
    "withdrawn",  # struck through, commented out or fenced
    "loosely struck",  # with single tildes, or with a pair on one line that GitHub does not take
    "doubtful",  # between marks that may or may not have been meant to withdraw it
    "indented",  # a code block that nobody fenced, so perhaps by accident
]

_MARK = re.compile(r"((?<!~)~~(?!~)|<!--|-->)")
_FIGURE = re.compile(r"[$＄\d]")


class Marked(NamedTuple):
    piece: Piece
    standing: Standing


class UnreadableError(Exception):
    """Everything from this line on would silently count for nothing."""

    def __init__(self, line: int, reason: str) -> None:
        self.line, self.reason = line, reason


def mark(pieces: Iterable[Piece]) -> list[Marked]:
    """Text and code only: the marks themselves are used up."""
    marked = list(_strikes(list(_comments(_cut_at_marks(pieces)))))
    _pair_leftovers(marked, "<!--", "-->")
    _pair_leftovers(marked, "~~", "~~")
    return marked


def _cut_at_marks(pieces: Iterable[Piece]) -> Iterator[Piece]:
    for piece in pieces:
        if piece.kind == "open fence":
            raise UnreadableError(piece.line, "a code fence is never closed")
        if piece.kind == "too deep":
            raise UnreadableError(piece.line, "lists or quotes are nested too deeply")
        if piece.kind == "text" and len(parts := _MARK.split(piece.text)) > 1:
            yield from (piece._replace(text=part) for part in parts if part)
        else:
            yield piece


def _comments(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """A comment that opens in a list item runs on past the item's end."""
    opened = 0
    for piece in pieces:
        if piece.kind == "open comment":
            opened = opened or piece.line
        yield piece._replace(kind="comment") if opened else piece
        if "-->" in piece.text:
            opened = 0
    if opened:
        raise UnreadableError(opened, "a comment is never closed")


def _strikes(pieces: list[Piece]) -> Iterator[Marked]:
    inside: list[tuple[Piece, Standing]] = []  # each open strike, and what it makes of its content
    numeric = _numeric_tildes(pieces)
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


def _numeric_tildes(pieces: list[Piece]) -> set[int]:
    """GitHub strikes the middle out of `5~10 USD, 1~2 lanes`, which must not be read as 52."""
    openers, found = [], set()
    for index, piece in enumerate(pieces):
        if (piece.kind, piece.text) == ("strike", "~"):
            openers.append(index)
        elif (piece.kind, piece.text) == ("unstrike", "~") and openers:
            opener = openers.pop()
            if any(_FIGURE.match(after.text) for after in pieces[index + 1 : index + 2]):
                found.add(opener)
    return found


def _pair_leftovers(marked: list[Marked], opener: str, closer: str) -> None:
    """Marks that GitHub prints as they are: they span paragraphs, or touch the wrong character."""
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
