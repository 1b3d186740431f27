"""Matrix products of any numbers."""

from __future__ import annotations

from caffe_lite.onnx.draft import Term
from caffe_lite.onnx.importing.builder import NetDraft, as_is, imports, table
from caffe_lite.ops.schema.dtypes import NUMBERS, REALS

table(REALS, Det=as_is("Det"))


def multiply(b: NetDraft, left: Term, right: Term, *, trans_b: int | None = None) -> Term:
    """As NumPy's `matmul`, except that two vectors give one item."""
    if left.dtype in REALS:
        return b.BatchMatMul(left, right, trans_b=trans_b, broadcast=1)
    if right.rank == 1:
        y = multiply(b, left, b.unsqueeze(right, [1]))
        return b.reshape(y, b.sizes(y)[:-1] or [1])
    if left.rank == 1:
        y = multiply(b, b.unsqueeze(left, [0]), right, trans_b=trans_b)
        return b.Squeeze(y, dims=[y.rank - 2])
    right = b.swap(right, -1, -2, right.rank) if trans_b else right
    if right.rank > 2:
        left, right = (b.Expand(x, b.vector([*b.sizes(y)[:-2], 1, 1])) for x, y in ((left, right), (right, left)))
    return b.IntegerMatMul(left, right)


@imports("MatMul", NUMBERS)
def product(b: NetDraft, left: Term, right: Term) -> Term:
    if right.transposed:
        return b.BatchMatMul(left, right.transposed, trans_b=1, broadcast=1)
    y = multiply(b, left, right)
    return b.reshape(y, []) if right.rank == 1 and left.rank == 1 else y
