"""The lines of a transcript: what the model said and did, without JSON or terminal codes."""

import re

from fleetrules.agents.events import Json, parse
from fleetrules.formats.quoting import one_line
from fleetrules.formats.text import BOM, split_lines

_LONGEST_SPEECH = 20_000
_RESULT_LINES = 6
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b]{0,999}(?:\x07|\x1b\\)|\(B)")
_SLICE = 1 << 16
_MAIN_ARGUMENTS = ("command", "file_path", "filePath", "path", "pattern", "query", "url")


def uncoloured(text: str) -> str:
    """Without terminal codes. A slice at a time, since a substitution keeps all its pieces."""
    if "\x1b" not in text:
        return text.removeprefix(BOM)
    pieces, start = [], 0
    while start < len(text):
        end = text.find("\x1b[", start + _SLICE)
        end = len(text) if end < 0 else end
        pieces.append(_ESCAPE.sub("", text[start:end], count=_SLICE))
        start = end
    return "".join(pieces).removeprefix(BOM)


def said(text: str) -> list[str]:
    lines = split_lines(uncoloured(text[:_LONGEST_SPEECH]))
    return [_indented(line, 2000) for line in lines if line.strip()]


def called(tool: str, arguments: Json) -> list[str]:
    return [one_line(f"> {tool[:80]}: {main_argument(arguments)}", 400).rstrip(":")]


def main_argument(arguments: Json) -> str:
    """What a tool's call is about, such as its command or its file."""
    named = (arguments[name] for name in _MAIN_ARGUMENTS)
    candidates = (arguments, *named, *(value for _, value in arguments.items()))
    return next((each.text[:2000] for each in candidates if each.text), "")


def returned(content: Json) -> list[str]:
    """The start of a tool's result, which is a text or a list of blocks of text."""
    text = content.text or next((block["text"].text for block in content if "text" in block), "")
    lines = said(text[:4000])
    shown = [f"  {line[:200]}" for line in lines[:_RESULT_LINES]]
    return [*shown, "  …"] if len(lines) > _RESULT_LINES else shown


def warned(error: str) -> list[str]:
    return [f"! {line}"] if (line := reason(error)) else []


def reason(error: str) -> str:
    """An error as one clean line. Programs wrap a provider's reply, which wraps the message."""
    text = uncoloured(error[:8000])
    for _ in range(3):
        before, brace, rest = text.partition('{"' if '{"' in text else "{\n")
        if not (message := message_of(parse(brace + rest))):
            break
        text = f"{before.strip('[ ')} {uncoloured(message)}"
    return one_line(" ".join(text.split()), 200)


def message_of(error: Json) -> str:
    """The words in an error of any of the usual shapes."""
    inner = error["error"]
    places = (inner["message"], inner["data"]["message"], inner, error["message"], error["detail"])
    return next((place.text for place in (error, *places) if place.text), "")


def _indented(line: str, limit: int) -> str:
    return " " * min(len(line) - len(line.lstrip()), 40) + one_line(line, limit)
