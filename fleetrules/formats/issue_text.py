"""An issue's title and body as its approver saw them, fenced so that they stay text in a brief."""

import re
import unicodedata
from itertools import groupby
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference

from fleetrules.formats.text import fence_for, split_lines

_UNSHOWN = re.compile(
    r"<\?[^<>]*+>|<![A-Za-z\[][^<>]*+>"
    r"|(?<=!\[)[^\[\]]++(?=\][(\[])"  # the words for an image
    r"""|\s(?:alt|title)=(?:"[^"]*+"|'[^']*+')(?=[^<>]{0,999}>)""",
)
_VARIATION_SELECTORS = range(0xE0100, 0xE01F0)
_JOINERS = "\u200c\u200d"  # some scripts and emoji need them


def fenced(title: str, body: str) -> str:
    text = f"{_without_comments(_visible(title))}\n\n{_visible(_as_shown(body)).strip()}".strip()
    return f"{fence_for(text)}text\n{text}\n{fence_for(text)}"


def _as_shown(body: str) -> str:
    """The Markdown without the parts that GitHub does not show. In code, it shows everything."""
    lines, found = split_lines(body), dict[str, Any]()
    code: set[int] = set()
    for token in MarkdownIt().enable("table").parse("\n".join(lines), found):
        span, kinds = range(*token.map or (0,)), {child.type for child in token.children or ()}
        if token.type in ("fence", "code_block") or (
            "code_inline" in kinds and not kinds & {"html_inline", "image"}
        ):
            code.update(span)
        elif token.type == "html_block" and "<!--" in (html := _without_comments(token.content)):
            lines[span[0] :] = [html.partition("<!--")[0]]  # one that never ends hides the rest
            break
    addresses = _take_out_definitions(lines, found)
    runs = groupby(range(len(lines)), key=code.__contains__)
    texts = ((is_code, "\n".join(lines[number] for number in run)) for is_code, run in runs)
    shown = "\n".join(
        text if is_code else _UNSHOWN.sub("", _without_comments(text)) for is_code, text in texts
    )
    used = dict.fromkeys(re.findall(r"\[([^\[\]]++)\]", shown))
    links = (
        f"[{u}]: {addresses[name]}" for u in used if (name := normalizeReference(u)) in addresses
    )
    return "\n".join([shown.rstrip(), "", *links])


def _without_comments(text: str) -> str:
    *parts, rest = text.split("-->")
    closed = (part.partition("<!--") for part in parts)
    kept = (before if opens else f"{before}-->" for before, opens, _ in closed)
    return "".join([*kept, rest])


def _take_out_definitions(lines: list[str], found: dict[str, Any]) -> dict[str, str]:
    """Empty the lines such as `[//]: # (a note)`, and return the address that each label has."""
    first = found.get("references", {})
    for definition in (*first.values(), *found.get("duplicate_refs", ())):
        start, end = definition["map"]
        lines[start:end] = [""] * len(lines[start:end])
    return {label: definition["href"] for label, definition in first.items()}


def _visible(text: str) -> str:
    def shows(character: str) -> bool:
        is_blank = unicodedata.category(character) in ("Cc", "Cf", "Cs")
        return not is_blank and ord(character) not in _VARIATION_SELECTORS

    return "".join(each for each in text if each in f"\n\t{_JOINERS}" or shows(each))
