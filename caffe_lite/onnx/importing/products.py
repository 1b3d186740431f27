"""Matrix products of any numbers, and the import rules for those of 8-bit integers."""

from __future__ import annotations

from caffe_lite.onnx.draft import Term
from caffe_lite.onnx.importing.builder import NetDraft, as_is, imports, table
from caffe_lite.onnx.importing.math import round_to_even, saturated
from caffe_lite.ops.schema.dtypes import FLOAT32, INT8, INT32, NUMBERS, REALS, UINT8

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


def _by_rows(b: NetDraft, values: Term) -> Term:
    """A left operand's scale or zero point, of which a vector has one item for each row."""
    if values.rank != 1:
        return values
    return b.reshape(values, []) if values.shape == (1,) else b.unsqueeze(values, [1])


@imports("MatMulInteger", (INT8, UINT8))
def integer_product(
    b: NetDraft, left: Term, right: Term, left_zero: Term | None = None, right_zero: Term | None = None
) -> Term:
    left, right = b.cast(left, INT32), b.cast(right, INT32)
    left = left - _by_rows(b, b.cast(left_zero, INT32)) if left_zero else left
    return product(b, left, right - b.cast(right_zero, INT32) if right_zero else right)


@imports("QLinearMatMul", (INT8, UINT8))
def quantized_product(b: NetDraft, *inputs: Term) -> Term:
    left, left_scale, left_zero, right, right_scale, right_zero, scale, zero = inputs
    sums = integer_product(b, left, right, left_zero, right_zero)
    factor = _by_rows(b, b.cast(left_scale, FLOAT32)) * b.cast(right_scale, FLOAT32) / b.cast(scale, FLOAT32)
    return saturated(b, round_to_even(b, b.cast(sums, FLOAT32) * factor) + b.cast(zero, FLOAT32), zero.dtype)
