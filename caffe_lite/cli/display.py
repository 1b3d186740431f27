"""What the commands print alike."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from rich.table import Table
from rich.text import Text

from caffe_lite.ops import Spec
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.runtime.terminal import console, plain


def complain(message: str) -> None:
    console(stderr=True).print(Text("error:", "bold red"), plain(message), soft_wrap=True)


def warn(message: str) -> None:
    console(stderr=True).print(Text("warning:", "bold yellow"), plain(message), soft_wrap=True)


def print_saved(path: Path) -> None:
    console().print(Text("saved ", "dim"), plain(str(path)), soft_wrap=True)


def described(array: Array) -> str:
    return str(Spec(array.shape, array.dtype))


def print_facts(facts: Iterable[tuple[str, str]]) -> None:
    """Names and values, in two columns."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in facts:
        table.add_row(plain(name), plain(value))
    console().print(table)
