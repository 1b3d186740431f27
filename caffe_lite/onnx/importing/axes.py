"""Axes that are inputs of the model, so that only a run tells which they are."""

from __future__ import annotations

from typing import Any

from caffe_lite.onnx.draft import Term
from caffe_lite.onnx.importing.builder import NetDraft
from caffe_lite.onnx.inference import check_rank


def varies(axes: Any) -> bool:
    return isinstance(axes, Term) and axes.array is None and axes.shape != (0,)


def count_of(axes: Term) -> int | None:
    return 1 if axes.shape == () else axes.dims[0]


def marks(b: NetDraft, axes: Term, rank: int) -> Term:
    """For each of `rank` axes, 1 if it is among these and else 0. One that is out of range is an error."""
    axes = b.reshape(axes, [-1])
    return b.ScatterElements(b.constant([0] * check_rank(rank)), axes, b.Expand(b.constant([1]), b.Shape(axes)))


def without(b: NetDraft, x: Term, marked: Term, count: int | None) -> Term:
    """Drops the `count` marked axes, which have size 1."""
    kept = b.BooleanMask(b.Shape(x), b.EQ(marked, 0))
    if count is None:
        return b.Reshape(x, kept, zeros="zero")
    rank = x.rank - count
    return b.shaped(b.Reshape(x, b.reshape(kept, [rank]), zeros="zero"), [-1] * rank)


def around(b: NetDraft, x: Term, axis: Term) -> tuple[Term, Term]:
    """X as [before, the axis, after], and the axis counted from the front."""
    sizes, axis = b.Shape(x), b.Gather(b.constant(range(x.rank)), b.reshape(axis, [1]))
    before, after = (b.reshape(b.ReduceProd(b.cut(sizes, 0, *ends)), [1]) for ends in ((0, axis), (axis + 1,)))
    return b.reshape(x, [before, b.Gather(sizes, axis), after]), axis
