"""What Markdown is cut into."""

from typing import Literal, NamedTuple

Kind = Literal[
    "text",
    "code",  # a code span, without its backticks
    "fenced",
    "indented",  # an indented code block
    "comment",
    "strike",  # `~`, `~~`, `<del>` or the like, which opens a strike
    "unstrike",  # the same, closing it
    "open comment",  # an HTML comment that outlives its block
    "open fence",
    "too deep",  # nested so deeply that the parser gives up on the rest
]
Block = Literal["paragraph", "heading", "underlined heading", "table row", "html"]


class Piece(NamedTuple):
    """`start` is the first line of the piece's block."""

    line: int
    kind: Kind
    text: str
    start: int
    block: Block = "paragraph"
