"""The terminal. Everything reaches it as plain text with a style, never as markup."""

import os
import sys
from collections.abc import Iterable
from typing import TextIO

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fleetrules.formats.quoting import one_line
from fleetrules_shim.adapters.system.secrets import scrubber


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


def text(content: object, style: str = "", limit: int = 1000) -> Text:
    return Text(one_line(scrubber(os.environ)(str(content)), limit), style)


class Screen:
    def __init__(self) -> None:
        self._console = console()

    def line(self, *parts: Text, indent: int = 0) -> None:
        """Wrapped at words, under its own indent."""
        room = max(20, self._console.width - indent)
        for row in Text(" ").join(parts).wrap(self._console, room):
            row.rstrip()
            self._console.print(Text(" " * indent) + row if row else row, soft_wrap=True)

    def command(self, label: str, command: str, indent: int = 0) -> None:
        """Never wrapped, so that it can be pasted."""
        self._console.print(
            Text(f"{' ' * indent}{label} ", "dim") + text(command, "cyan"), soft_wrap=True
        )

    def heading(self, title: str) -> None:
        self.line(text(title, "bold"))

    def table(
        self, headers: Iterable[str], rows: Iterable[Iterable[Text]], indent: int = 0
    ) -> None:
        """Headers that start with `>` are aligned right. Empty ones give no header row."""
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
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            self._console.print(line, soft_wrap=True)
