"""Printing. Names and labels come from users' files, so they are never read as markup or as terminal codes.

rich takes longer to import than a small model takes to run, so it is imported only where it has something to do.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

Span = str | tuple[str, str]  # a text, with or without a style
_FORCING_STYLES = ("FORCE_COLOR", "TTY_COMPATIBLE")


def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: str) -> str:
    """With control characters escaped."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def line_width() -> int:
    if (given := os.environ.get("COLUMNS", "")).isdecimal() and int(given):
        return int(given)
    for descriptor in (1, 0, 2):
        with suppress(OSError):
            return os.get_terminal_size(descriptor).columns or 80
    return 80


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def print_line(*spans: Span, stderr: bool = False) -> None:
    """However wide it is."""
    stream = sys.stderr if stderr else sys.stdout
    if stream and not stream.isatty() and not any(map(os.environ.get, _FORCING_STYLES)):
        with suppress(BrokenPipeError):  # rich meets it again, and ends the program quietly
            print("".join(span if isinstance(span, str) else span[0] for span in spans), file=stream, flush=True)
            return
    from rich.text import Text

    console(stderr=stderr).print(Text.assemble(*spans), soft_wrap=True)


def aligned(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """A line for the headers, and one for each row. A header that starts with `>` aligns its column to the right."""
    cells = [list(map(plain, row)) for row in ([header.lstrip(">") for header in headers], *rows)]
    widths = [max(map(width_of, column)) for column in zip(*cells)]

    def line(row: Sequence[str]) -> str:
        gaps = (" " * (width - width_of(cell)) for cell, width in zip(row, widths))
        return "  ".join(gap + c if h[0] == ">" else c + gap for c, gap, h in zip(row, gaps, headers))

    return list(map(line, cells))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """One line for each row, however wide."""
    heading, *lines = map(str.rstrip, aligned(headers, rows))
    console().print(heading, style="bold", soft_wrap=True)
    console().out("\n".join(lines))
