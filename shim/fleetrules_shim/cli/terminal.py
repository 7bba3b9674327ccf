"""The terminal. Everything reaches it as plain text with a style, never as markup."""

import os
import re
import sys
from collections.abc import Iterable, Sequence, Sized
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TextIO, TypeVar

from rich.console import Console
from rich.progress import track
from rich.text import Text

from fleetrules import Unknown
from fleetrules.formats.text import one_line, scrubber

Item = TypeVar("Item")
PAUSED = "The fleet is paused: no wake runs while FLEET_PAUSE is there."
_AMOUNT = re.compile(r"\$\d[\d,.]*")
# A folder in a path may have up to six words in its name.
_PATH = r"[^ /\\]*[/\\][^ ]*(?:(?<![,:;])(?: [^ /\\]+){1,5}[/\\][^ ]*)*"
_WORD = re.compile(rf"(?<![^ ])(?:(?P<path>{_PATH})|[^ ]*)")
_COMMAND = re.compile(r"(?:^|(?<=: ))(?:fleetrules|gh|git|kubectl|chmod) ")


def console(stream: TextIO | None = None) -> Console:
    stream = stream or sys.stdout
    coloured = stream.isatty() and not os.environ.get("NO_COLOR")
    return Console(
        file=stream,
        force_terminal=stream.isatty(),
        color_system="auto" if coloured else None,
        markup=False,
        highlight=False,
        emoji=False,
    )


def joined(separator: str, parts: Iterable[Text]) -> Text:
    return Text(separator).join(parts)


def text(content: object, style: str = "", limit: int = 1000, *, width: int = 0) -> Text:
    """`content` as one safe line: secrets hidden, cut at `limit`, and padded to `width`."""
    line = Text(one_line(scrubber(os.environ)(str(content)), limit), style)
    line.pad_right(max(0, width - line.cell_len))
    return line


def cited(setting: str) -> Text:
    """A setting with the place that sets it. Paths below the current folder are made relative."""
    return text(setting.replace(f"({Path.cwd()}{os.sep}", "("), "dim")


def aligned(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> list[Text]:
    """A table as a list of lines, header first, so that details can be printed between rows.

    A column whose header starts with `>` is aligned right.
    """
    table = [[text(header.lstrip(">"), "bold") for header in headers]]
    table += [list(map(text, row)) for row in rows]
    for header, column in zip(headers, zip(*table, strict=True), strict=True):
        width = max(cell.cell_len for cell in column)
        for cell in column:
            cell.align("right" if header.startswith(">") else "left", width)
    lines = [joined("  ", row) for row in table]
    for line in lines:
        line.rstrip()
    return lines


class Screen:
    """Standard output, fitted to the terminal's width."""

    def __init__(self) -> None:
        self._console = console()

    def line(self, *parts: Text, indent: int = 0) -> None:
        """Print a line, wrapped at words and indented. With no parts, print an empty line."""
        self._wrapped(Text(" " * indent), joined(" ", parts))

    def labelled(self, label: str | Text, *parts: Text, indent: int = 0) -> None:
        """Print a label, and beside it text that wraps without running under the label."""
        shown = Text(label, "dim") if isinstance(label, str) else label
        self._wrapped(joined("", [Text(" " * indent), shown, Text(" ")]), joined(" ", parts))

    def _wrapped(self, margin: Text, content: Text) -> None:
        """Never break a path or an address, which must stay fit to be copied or clicked."""
        room, words = max(20, self._console.width - margin.cell_len), list[Text]()
        for found in _WORD.finditer(content.plain):
            word = content[found.start() : found.end()]
            stays_whole = word.cell_len <= room or found["path"]
            words += [word] if stays_whole else word.wrap(self._console, room)
        row, *rest = words
        for word in rest:
            if row.cell_len + word.cell_len < room:
                row = joined(" ", (row, word))
            else:
                self._print(margin + row)
                margin, row = Text(" " * margin.cell_len), word
        self._print(margin + row)

    def clipped(self, *parts: Text, indent: int = 0) -> None:
        """Print a line, cut off at the terminal's width. It wraps if an amount would be cut."""
        line = Text(" " * indent) + joined(" ", parts)
        line.rstrip()
        amounts = _AMOUNT.findall(line.plain)
        line.truncate(self._console.width, overflow="ellipsis")
        if _AMOUNT.findall(line.plain) == amounts:
            self._print(line)
        else:
            self.line(*parts, indent=indent)

    def problems(
        self, problems: Iterable[Unknown], word: str = "error:", style: str = "red"
    ) -> None:
        for problem in problems:
            self.line()
            self.command(word, problem.place)
            self.line(text(problem.reason, style), indent=4)

    def command(self, label: str, command: str, indent: int = 0) -> None:
        """Print a label and a command or path, unwrapped so that it can be pasted."""
        margin = Text(f"{' ' * indent}{label} ", "dim")
        self._console.print(margin + text(command, "cyan"), soft_wrap=True)

    def remedy(self, label: str, remedy: str, indent: int = 0) -> None:
        """Print a remedy. Its words wrap, and a command at its end has a line to itself."""
        start = found.start() if (found := _COMMAND.search(remedy)) else len(remedy)
        if start:
            self.labelled(label, text(remedy[:start], "cyan"), indent=indent)
        if found:
            self.command(" " * len(label) if start else label, remedy[start:], indent)

    def heading(self, title: str) -> None:
        self.line(text(title, "bold"))

    def section(self, title: str) -> None:
        self.line()
        self.heading(title)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        for line in aligned(headers, rows):
            self.line(line, indent=2)

    def left_out(self, items: Sized, most: int) -> None:
        if len(items) > most:
            self.line(text(f"{len(items) - most:,} more are in --json", "dim"), indent=2)

    def _print(self, line: Text) -> None:
        line.rstrip()
        self._console.print(line, soft_wrap=True)


def with_progress_bar(wakes: Iterable[Item]) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return wakes
    return track(wakes, "Planning each wake again", console=console(sys.stderr), transient=True)


def spinner(message: str = "Reading the board…") -> AbstractContextManager[object]:
    """Show a spinner on stderr while the block runs, if stderr is a terminal."""
    return console(sys.stderr).status(message) if sys.stderr.isatty() else nullcontext()
