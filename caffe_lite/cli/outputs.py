"""Prints an output of a model: as its top classes if it holds scores, and else by its first and last values."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.runtime.terminal import aligned, line_width, plain, print_line

_ITEMS_SHOWN = 8  # of a batch
_BAR_WIDTH = 20
_LEAST_LABEL_WIDTH = 12


def as_scores(array: Array) -> Array | None:
    """The array as [items, classes], if it holds floats in such a shape; further axes of size 1 are dropped."""
    rows = np.atleast_2d(array)
    items, classes = rows.shape[:2]
    if array.dtype.kind != "f" or items == 0 or classes < 2 or rows.size != items * classes:
        return None
    return rows.reshape(items, classes)


def _are_probabilities(scores: Array) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all() and np.allclose(scores.sum(1, np.float64), 1, atol=1e-2))


class _Line(NamedTuple):
    item: str = ""
    number: str = ""
    label: str = ""
    score: str = ""
    bar: str = ""
    style: str = ""


def _class_lines(scores: Array, labels: Sequence[str], top: int) -> Iterator[_Line]:
    probabilities = _are_probabilities(scores)
    mark = "■" if (getattr(sys.stdout, "encoding", None) or "utf").lower().startswith("utf") else "#"
    for item, row in enumerate(scores[:_ITEMS_SHOWN]):
        for rank, index in enumerate(np.argsort(-row, kind="stable")[:top]):
            score, label = float(row[index]), plain(labels[index]) if labels else ""
            shown = (f"{score:.2%}", mark * round(score * _BAR_WIDTH)) if probabilities else (f"{score:.5g}", "")
            yield _Line("" if rank else str(item), str(index), label, *shown, style="" if rank else "bold")


def _wrapped(line: _Line, room: int) -> list[_Line]:
    """A label that is longer than the room goes on in further lines."""
    first, *rest = textwrap.wrap(line.label, room) or [""]
    return [line._replace(label=first), *(_Line(label=part, style=line.style) for part in rest)]


def _print_table(scores: Array, labels: Sequence[str], top: int) -> None:
    """`labels` is empty, or has one for each class."""
    headers = {"item": ">item"} if len(scores) > 1 else {}
    headers |= {"number": ">class", **({"label": "label"} if labels else {}), "score": ">score"}
    lines = list(_class_lines(scores, labels, top))

    def texts() -> list[str]:
        return aligned(list(headers.values()), ([getattr(line, field) for field in headers] for line in lines))

    if (excess := len(texts()[0]) + 4 + max(len(line.bar) for line in lines) - line_width()) > 0:
        room = max(max(len(line.label) for line in lines) - excess, _LEAST_LABEL_WIDTH)
        lines = [part for line in lines for part in _wrapped(line, room)]
    heading, *rows = texts()
    print_line((f"  {heading}", "dim"))
    for line, text in zip(lines, rows):
        print_line((f"  {text}".rstrip(), line.style), (line.bar and f"  {line.bar}", f"{line.style} green"))


def _print_classes(scores: Array, labels: Sequence[str], top: int) -> None:
    items, classes = scores.shape
    _print_table(scores, labels if len(labels) == classes else (), top)
    if labels and len(labels) != classes:
        print_line((f"  the {len(labels)} labels don't fit these {classes} classes", "dim"))
    if items > _ITEMS_SHOWN:
        print_line((f"  and {items - _ITEMS_SHOWN} more items; --output saves them all", "dim"))


def print_output(array: Array, labels: Sequence[str], top: int, *, alone: bool) -> None:
    """`alone` says that the model has no other output, which makes a matrix of floats likely to be scores."""
    scores = as_scores(array)
    if scores is not None and (
        scores.shape[1] == len(labels) or _are_probabilities(scores) or (alone and array.ndim > 1)
    ):
        _print_classes(scores, labels, top)
    elif array.size:
        values = np.array2string(array.ravel(), line_width() - 2, precision=5, threshold=24, edgeitems=4)
        print_line(textwrap.indent(values, "  "))
    if array.dtype.kind == "f" and (bad := np.count_nonzero(~np.isfinite(array))):
        print_line((f"  {bad} of its values are NaN or infinite", "yellow"))
