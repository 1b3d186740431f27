"""ONNX Runtime's products and lookups with weights of 2, 4 or 8 bits in blocks."""

from __future__ import annotations

import math

import numpy as np

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.files import unpacked
from caffe_lite.onnx.importing.builder import NetDraft
from caffe_lite.onnx.importing.microsoft.table import extension
from caffe_lite.onnx.importing.quantized import dequantize
from caffe_lite.onnx.importing.tensor import gather
from caffe_lite.ops.schema.dtypes import FLOAT32, UINT8, Array


def _codes(term: Term, what: str, rows: int, count: int, bits: int) -> Array:
    """The first `count` of each row, a byte each."""
    need(term.array is not None and term.dtype == UINT8, f"its {what} must be constant and of uint8")
    assert term.array is not None
    size = term.array.size
    need(size % rows == 0 and size * 8 >= rows * count * bits, f"its {what} are too few for {rows} x {count} items")
    return unpacked(term.array.reshape(rows, -1), bits)[:, :count]


@extension("MatMulNBits")
def product(
    b: NetDraft,
    x: Term,
    w: Term,
    scales: Term,
    zeros: Term | None,
    groups: Term | None,
    bias: Term | None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Term:
    """`accuracy_level` permits a narrower type than float32 for X. The only one in use is int8, at level 4."""
    need(
        bits in (2, 4, 8) and min(K, N, block_size) > 0, f"it cannot have {bits} bits, or sizes {K}, {N}, {block_size}"
    )
    need(not groups, "its input g_idx is unsupported")
    blocks = math.ceil(K / block_size)
    codes = _codes(w, "weights", N, K, bits)
    points = _codes(zeros, "zero points", N, blocks, bits) if zeros else np.full((N, blocks), 1 << bits - 1, UINT8)
    steps = b.reshape(b.cast(scales, FLOAT32), [N, blocks])
    settings = {"axis": 1, "block_size": block_size, "may_round_rows": accuracy_level == 4 or None}
    matrix = b.DequantizeLinear(b.constant(codes), steps, b.constant(points), **settings)
    y = b.BatchMatMul(x, matrix, trans_b=1, broadcast=1)
    return y + bias if bias else y


def _unpacked(term: Term, what: str, bits: int) -> Array:
    need(term.array is not None and term.dtype == UINT8, f"its {what} must be constant, and of uint8, uint4 or int4")
    assert term.array is not None
    return unpacked(term.array, bits)


@extension("GatherBlockQuantized", like=2)
def lookup(
    b: NetDraft,
    table: Term,
    indices: Term,
    scales: Term,
    zeros: Term | None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Term:
    """Only the rows that it takes are widened."""
    along, blocked = table.axis(gather_axis), table.axis(quantize_axis)
    need(bits in (2, 4, 8) and block_size > 0, f"it cannot have {bits} bits, or blocks of {block_size}")
    need(along != blocked, "its blocks cannot lie along the axis that it indexes")
    if table not in b.nibbles:
        table, shape = b.constant(_unpacked(table, "data", bits)), [scales.fixed(at) for at in range(scales.rank)]
        middle = np.full(shape, 1 << bits - 1, UINT8)
        zeros = b.constant(_unpacked(zeros, "zero points", bits)[..., : shape[-1]] if zeros else middle)
    blocks = tuple(math.ceil(table.fixed(at) / (block_size if at == blocked else 1)) for at in range(table.rank))
    need(all(each.shape == blocks for each in (scales, zeros) if each), f"its blocks need scales of {list(blocks)}")
    table, scales = gather(b, table, indices, axis=along), gather(b, scales, indices, axis=along)
    axis = blocked + (indices.rank - 1) * (blocked > along)
    return dequantize(
        b, table, scales, zeros and gather(b, zeros, indices, axis=along), axis=axis, block_size=block_size
    )
