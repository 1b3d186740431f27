"""Prints an output of a model: as its top classes if it holds scores, and else by its first and last values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.runtime.terminal import console, plain

_ITEMS_SHOWN = 8  # of a batch
_BAR_WIDTH = 20


def as_scores(array: Array) -> Array | None:
    """The array as [items, classes], if it holds floats in such a shape; further axes of size 1 are dropped."""
    rows = np.atleast_2d(array)
    items, classes = rows.shape[:2]
    if array.dtype.kind != "f" or items == 0 or classes < 2 or rows.size != items * classes:
        return None
    return rows.reshape(items, classes)


def _are_probabilities(scores: Array) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all() and np.allclose(scores.sum(1, np.float64), 1, atol=1e-2))


def _class_table(scores: Array, labels: Sequence[str], top: int) -> Table:
    probabilities, batched, named = _are_probabilities(scores), len(scores) > 1, len(labels) == scores.shape[1]
    mark = "#" if console().options.ascii_only else "■"
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    if batched:
        table.add_column("item", justify="right", no_wrap=True)
    table.add_column("class", justify="right", no_wrap=True)
    if named:
        table.add_column("label")
    table.add_column("score", justify="right", no_wrap=True)
    if probabilities:
        table.add_column(overflow="crop", no_wrap=True)
    for item, row in enumerate(scores[:_ITEMS_SHOWN]):
        for rank, index in enumerate(np.argsort(-row, kind="stable")[:top]):
            cells = [Text("" if rank else str(item))] if batched else []
            cells.append(Text(str(index)))
            if named:
                cells.append(plain(labels[index]))
            score = float(row[index])
            if probabilities:
                cells += [Text(f"{score:.2%}"), Text(mark * round(score * _BAR_WIDTH), "green")]
            else:
                cells.append(Text(f"{score:.5g}"))
            table.add_row(*cells, style="" if rank else "bold")
    return table


def _print_classes(scores: Array, labels: Sequence[str], top: int) -> None:
    items, classes = scores.shape
    console().print(_class_table(scores, labels, top))
    if labels and len(labels) != classes:
        console().print(f"  the {len(labels)} labels don't fit these {classes} classes", style="dim")
    if items > _ITEMS_SHOWN:
        console().print(f"  and {items - _ITEMS_SHOWN} more items; --output saves them all", style="dim")


def print_output(array: Array, labels: Sequence[str], top: int, *, alone: bool) -> None:
    """`alone` says that the model has no other output, which makes a matrix of floats likely to be scores."""
    scores = as_scores(array)
    if scores is not None and (
        scores.shape[1] == len(labels) or _are_probabilities(scores) or (alone and array.ndim > 1)
    ):
        _print_classes(scores, labels, top)
    elif array.size:
        values = np.array2string(array.ravel(), console().width - 2, precision=5, threshold=24, edgeitems=4)
        console().print(Padding(values, (0, 0, 0, 2), expand=False))
    if array.dtype.kind == "f" and (bad := np.count_nonzero(~np.isfinite(array))):
        console().print(f"  {bad} of its values are NaN or infinite", style="yellow")
