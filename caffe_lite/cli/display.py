"""What the commands print alike."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from caffe_lite.ops import Spec
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.runtime.terminal import console, plain, print_line


def complain(message: str) -> None:
    print_line(("error:", "bold red"), " ", plain(message), stderr=True)


def warn(message: str) -> None:
    print_line(("warning:", "bold yellow"), " ", plain(message), stderr=True)


def print_saved(path: Path) -> None:
    print_line(("saved ", "dim"), " ", plain(str(path)))


def described(array: Array) -> str:
    return str(Spec(array.shape, array.dtype))


def print_facts(facts: Iterable[tuple[str, str]]) -> None:
    """Names and values, in two columns."""
    from rich.table import Table

    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in facts:
        table.add_row(plain(name), plain(value))
    console().print(table)
