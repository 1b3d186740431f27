"""Import rules for the operators that choose items by their order."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffe_lite.onnx.draft import Term
from caffe_lite.onnx.importing.builder import NetDraft, imports
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT32, INT32, INT64, NUMBERS


@imports("TopK", NUMBERS)
def top(b: NetDraft, x: Term, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Term]:
    k = k if isinstance(k, Term) else b.constant([k])
    if x.dtype == FLOAT32:
        values, indices = b.node("TopK", [x if largest else b.Negative(x), k], 2, axis=axis, exact=1)
        return [values if largest else b.Negative(values), indices]
    rank, rows = x.rank, b.swap(x, x.axis(axis), -1, x.rank)
    indices = b.ArgTopK(rows, k, largest=largest)
    values = b.Gather(rows, indices, axis=rank - 1, match_outer=1)
    return [b.swap(y, axis, -1, rank) for y in (values, indices)]


@imports("Unique", (*NUMBERS, BOOL))
def unique(b: NetDraft, x: Term, *, axis: int | None = None, sorted: int = 1) -> list[Term]:
    x, axis = (b.reshape(x, [-1]), 0) if axis is None else (x, x.axis(axis))
    rows = b.transpose(x, [axis, *(other for other in range(x.rank) if other != axis)])
    firsts, groups, counts = b.node("UniqueRows", [b.cast(rows, INT32) if x.dtype == BOOL else rows], 3, sorted=sorted)
    return [b.Gather(x, firsts, axis=axis), firsts, groups, counts]


@imports("NonMaxSuppression")
def suppress(
    b: NetDraft,
    boxes: Term,
    scores: Term,
    most: Term | None = None,
    overlap: Term | None = None,
    least_score: Term | None = None,
    *,
    center_point_box: int = 0,
) -> Term:
    limits = most or np.zeros(1, INT64), overlap or np.zeros(1, FLOAT32), least_score
    return b.NonMaxSuppression(boxes, scores, *limits, center_point_box=center_point_box)
