"""The terminal. Everything reaches it as plain text with a style, never as markup.

rich is imported only when something is drawn, so that `--json` does not wait for it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, TypeVar

from fleetrules import Unknown
from fleetrules.formats.text import one_line, scrubber

if TYPE_CHECKING:
    from rich.console import Console
    from rich.style import Style
    from rich.text import Text

Item = TypeVar("Item")


def console(stream: TextIO | None = None) -> Console:
    from rich.console import Console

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


def _raw(content: str, style: str | Style = "") -> Text:
    from rich.text import Text

    return Text(content, style)


def joined(separator: str, parts: Iterable[Text]) -> Text:
    return _raw(separator).join(parts)


def text(content: object, style: str = "", limit: int = 1000) -> Text:
    return _raw(one_line(scrubber(os.environ)(str(content)), limit), style)


def cited(setting: str) -> Text:
    """A setting and its place. A file below the current folder is named from there."""
    return text(setting.replace(f"({Path.cwd()}{os.sep}", "("), "dim")


def aligned(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> list[Text]:
    """A table as one line for each row, so that details can stand between them."""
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
    def __init__(self) -> None:
        self._console = console()

    def line(self, *parts: Text, indent: int = 0) -> None:
        """Wrapped at words, under its own indent."""
        self._wrapped(_raw(" " * indent), joined(" ", parts))

    def labelled(self, label: str | Text, *parts: Text, indent: int = 0) -> None:
        """Wrapped beside its label."""
        shown = _raw(label, "dim") if isinstance(label, str) else label
        self._wrapped(joined("", [_raw(" " * indent), shown, _raw(" ")]), joined(" ", parts))

    def _wrapped(self, margin: Text, content: Text) -> None:
        for row in content.wrap(self._console, max(20, self._console.width - margin.cell_len)):
            line = margin + row
            line.rstrip()
            self._console.print(line, soft_wrap=True)
            margin = _raw(" " * margin.cell_len)

    def clipped(self, *parts: Text, indent: int = 0) -> None:
        """One line, however long a title is."""
        line = _raw(" " * indent) + joined(" ", parts)
        line.rstrip()
        line.truncate(self._console.width, overflow="ellipsis")
        self._console.print(line, soft_wrap=True)

    def problems(
        self, problems: Iterable[Unknown], word: str = "error:", style: str = "red"
    ) -> None:
        for problem in problems:
            self.line()
            self.command(word, problem.place)
            self.line(text(problem.reason, style), indent=4)

    def command(self, label: str, command: str, indent: int = 0) -> None:
        """Never wrapped, so that it can be pasted."""
        self._console.print(
            _raw(f"{' ' * indent}{label} ", "dim") + text(command, "cyan"), soft_wrap=True
        )

    def heading(self, title: str) -> None:
        self.line(text(title, "bold"))

    def table(
        self, headers: Iterable[str], rows: Iterable[Iterable[Text]], indent: int = 0
    ) -> None:
        """Headers that start with `>` are aligned right. Empty ones give no header row."""
        from rich.padding import Padding
        from rich.table import Table

        headers = list(headers)
        table = Table(box=None, pad_edge=False, show_header=any(headers), header_style="bold")
        for header in headers:
            table.add_column(
                header.lstrip(">"),
                justify="right" if header.startswith(">") else "left",
                overflow="fold",
            )
        for row in rows:
            table.add_row(*row)
        for segments in self._console.render_lines(
            Padding(table, (0, 0, 0, indent), expand=False), pad=False
        ):
            line = joined("", (_raw(part.text, part.style or "") for part in segments))
            line.rstrip()
            self._console.print(line, soft_wrap=True)


def with_progress_bar(wakes: Iterable[Item]) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return wakes
    from rich.progress import track

    return track(wakes, "Planning each wake again", console=console(sys.stderr), transient=True)


@contextmanager
def progress() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    with console(sys.stderr).status("Reading the board…"):
        yield
