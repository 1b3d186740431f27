"""Printing. Names and labels come from users' files, so they are never read as markup or as terminal codes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: str, style: str = "") -> Text:
    """With control characters escaped."""
    return Text("".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text), style)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """One line for each row, however wide. A header that starts with `>` has its column aligned to the right."""
    cells = [[plain(cell).plain for cell in row] for row in ([header.lstrip(">") for header in headers], *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells)]

    def line(row: Sequence[str]) -> str:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths))
        return "  ".join(gap + c if h[0] == ">" else c + gap for c, gap, h in zip(row, gaps, headers)).rstrip()

    console().print(Text(line(cells[0]), "bold"), soft_wrap=True)
    console().out("\n".join(map(line, cells[1:])))
