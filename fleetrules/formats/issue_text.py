"""An issue's title and body as its approver saw them, fenced so that they stay text in a brief."""

import re
import unicodedata
from collections import Counter

from fleetrules.formats.text import mark_fenced, split_lines

# Also in what looks like code: inside other HTML, GitHub shows no fence and hides the comment.
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_DEFINITION = re.compile(r"[\s>*+-]*+\[([^\[\]]++)\]:")
_IN_BRACKETS = re.compile(r"\[([^\[\]]++)\]")
# The words for an image, and the attributes that only a tooltip shows.
_DESCRIPTION = re.compile(
    r"""(?<=!\[)[^\[\]]++(?=\][(\[])|\s(?:alt|title)=(?:"[^"]*+"|'[^']*+')(?=[^<>]{0,999}>)"""
)
_VARIATION_SELECTORS = range(0xE0100, 0xE01F0)
_JOINERS = "\u200c\u200d"  # some scripts and emoji need them


def fenced(title: str, body: str) -> str:
    text = f"{_COMMENT.sub('', _visible(title))}\n\n{_as_shown(body)}".strip()
    fence = "`" * (1 + max(map(len, re.findall("`{3,}", text)), default=2))
    return f"{fence}text\n{text}\n{fence}"


def _as_shown(body: str) -> str:
    """The Markdown without the parts that GitHub does not show."""
    text = _COMMENT.sub("", _visible("\n".join(split_lines(body))))
    text = text.replace("<!--", "")  # two halves that a comment stood between
    uses = Counter(_IN_BRACKETS.findall(text.lower()))
    shown = []
    for line, is_code in mark_fenced(text.split("\n")):
        defined = _DEFINITION.match(line.lower())
        if is_code:
            shown.append(line)
        elif not (defined and uses[defined[1]] == 1):  # as in `[//]: # (a note)`
            shown.append(_DESCRIPTION.sub("", line))
    return "\n".join(shown)


def _visible(text: str) -> str:
    def shows(character: str) -> bool:
        is_blank = unicodedata.category(character) in ("Cc", "Cf", "Cs")
        return not is_blank and ord(character) not in _VARIATION_SELECTORS

    return "".join(each for each in text if each in f"\n\t{_JOINERS}" or shows(each))
