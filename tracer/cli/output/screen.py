"""Lines and tables are styled on a terminal, and plain when they are piped."""

import sys
from collections.abc import Iterable, Sequence

from rich import text as rich
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from tracer.model.printable import printable


class Screen:
    """A screen prints every string as plain text, and never reads one as markup."""

    def __init__(self) -> None:
        self._console = Console(width=None if sys.stdout.isatty() else 10_000, highlight=False)
        self.width = self._console.width

    def line(self, *pieces: str | tuple[str, str], indent: int = 0) -> None:
        styled = [(piece, "") if isinstance(piece, str) else piece for piece in pieces]
        text = rich.Text.assemble(*((printable(words), style) for words, style in styled))
        if self._console.is_terminal and not indent:
            self._console.print(text, soft_wrap=True)
        elif self._console.is_terminal:
            self._console.print(Padding(text, (0, 0, 0, indent), expand=False))
        else:
            print(*(f"{' ' * indent}{row}".rstrip() for row in text.plain.split("\n")), sep="\n")

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]], wide: str = "") -> None:
        """Print a table. The columns named in `wide` give way when the terminal is narrow."""
        table = Table(box=None, pad_edge=False, header_style="bold")
        for heading in headings:
            table.add_column(rich.Text(heading), no_wrap=heading not in wide.split())
        for row in rows:
            table.add_row(*(rich.Text(printable(" ".join(cell.split()))) for cell in row))
        if self._console.is_terminal:
            self._console.print(table)
        else:
            for segments in self._console.render_lines(table, pad=False):
                print("".join(segment.text for segment in segments).rstrip())
