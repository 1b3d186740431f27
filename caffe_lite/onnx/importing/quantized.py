"""The import rules for 8-bit models. Their usual forms become operators that the compiler makes integer layers of."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing.builder import NetDraft, imports
from caffe_lite.onnx.importing.math import round_to_even, saturated
from caffe_lite.onnx.importing.products import product
from caffe_lite.onnx.importing.windows import WINDOW, conv, conv_arguments
from caffe_lite.ops.engines.layers.integer import BYTE_TYPES, DEEPEST
from caffe_lite.ops.schema.dtypes import FLOAT32, INT8, INT16, INT32, UINT8, UINT16, DType


def is_single(values: Term | None) -> bool:
    return values is None or (values.shape is not None and all(size == 1 for size in values.dims))


def _is_constant(*terms: Term | None) -> bool:
    return all(term is None or term.array is not None for term in terms)


def scalar_of(b: NetDraft, value: Term | None, dtype: DType) -> Term:
    """One that is left out is 0."""
    if value is None:
        return b.constant(np.zeros((), dtype))
    return b.reshape(b.cast(value, dtype), []) if value.rank else b.cast(value, dtype)


def _spread(b: NetDraft, values: Term, x: Term, axis: int, block_size: int) -> Term:
    """A scale or a zero point, shaped to broadcast against X."""
    if block_size:
        return b.Gather(values, b.count_along(b.size(x, axis)) / block_size, axis=axis)
    if is_single(values):
        return b.reshape(values, [])
    return b.unsqueeze(values, range(1, x.rank - x.axis(axis)))


@imports("DequantizeLinear", (*BYTE_TYPES, INT32))
def dequantize(
    b: NetDraft,
    x: Term,
    scale: Term,
    zero: Term | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Term:
    scale = b.cast(scale, FLOAT32)
    if x.dtype in BYTE_TYPES and is_single(scale) and is_single(zero):
        return b.DequantizeLinear(x, scalar_of(b, scale, FLOAT32), scalar_of(b, zero, x.dtype))
    if x.dtype in BYTE_TYPES and _is_constant(x, scale, zero) and (zero is None or zero.shape == scale.shape):
        zero = zero or b.constant(np.zeros([scale.fixed(at) for at in range(scale.rank)], x.dtype))
        return b.DequantizeLinear(x, scale, zero, axis=axis, block_size=block_size)
    steps = b.cast(x, INT32)
    steps = steps - _spread(b, b.cast(zero, INT32), x, axis, block_size) if zero else steps
    return b.cast(steps, FLOAT32) * _spread(b, scale, x, axis, block_size)


def quantized(
    b: NetDraft, x: Term, scale: Term, zero: Term | None, dtype: DType, axis: int = 1, block_size: int = 0
) -> Term:
    need(dtype in (INT8, UINT8, INT16, UINT16), f"dtype {dtype} is unsupported")
    if dtype in BYTE_TYPES and is_single(scale) and is_single(zero) and _is_constant(scale, zero):
        return b.QuantizeLinear(x, scalar_of(b, scale, FLOAT32), scalar_of(b, zero, dtype))
    steps = round_to_even(b, x / _spread(b, b.cast(scale, FLOAT32), x, axis, block_size))
    steps = steps + _spread(b, b.cast(zero, FLOAT32), x, axis, block_size) if zero else steps
    return b.cast(saturated(b, steps, dtype), dtype)


@imports("QuantizeLinear")
def quantize(
    b: NetDraft,
    x: Term,
    scale: Term,
    zero: Term | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
) -> Term:
    dtype = b.expected[0].dtype if b.expected[0] else UINT8
    return quantized(b, x, scale, zero, dtype, axis, block_size)


@imports("DynamicQuantizeLinear")
def quantize_to_range(b: NetDraft, x: Term) -> list[Term]:
    return list(b.node("DynamicQuantizeLinear", [x], 3))


def _by_rows(b: NetDraft, values: Term) -> Term:
    """A left operand's scale or zero point, of which a vector has one item for each row."""
    if values.rank != 1:
        return values
    return b.reshape(values, []) if values.shape == (1,) else b.unsqueeze(values, [1])


def _is_weight_matrix(w: Term, *parameters: Term | None) -> bool:
    is_matrix = _is_constant(w, *parameters) and w.rank == 2 and 0 < w.fixed(0) <= DEEPEST
    return is_matrix and all(x is None or x.rank <= 1 for x in parameters)


@imports("MatMulInteger", BYTE_TYPES)
def integer_product(
    b: NetDraft, left: Term, right: Term, left_zero: Term | None = None, right_zero: Term | None = None
) -> Term:
    if _is_weight_matrix(right, right_zero) and is_single(left_zero):
        zeros = scalar_of(b, right_zero, right.dtype) if is_single(right_zero) else right_zero
        return b.MatMulInteger(left, right, scalar_of(b, left_zero, left.dtype), zeros)
    left, right = b.cast(left, INT32), b.cast(right, INT32)
    left = left - _by_rows(b, b.cast(left_zero, INT32)) if left_zero else left
    return product(b, left, right - b.cast(right_zero, INT32) if right_zero else right)


@imports("QLinearMatMul", BYTE_TYPES)
def quantized_product(b: NetDraft, *inputs: Term) -> Term:
    left, left_scale, left_zero, right, right_scale, right_zero, scale, zero = inputs
    if _is_weight_matrix(right, right_scale, right_zero) and all(map(is_single, (left_scale, left_zero, scale, zero))):
        y = product(b, dequantize(b, *inputs[:3]), dequantize(b, *inputs[3:6]))
        return quantized(b, y, scale, zero, zero.dtype)
    factor = _by_rows(b, b.cast(left_scale, FLOAT32)) * b.cast(right_scale, FLOAT32) / b.cast(scale, FLOAT32)
    if not _is_constant(right) and all(map(is_single, (left_zero, right_zero, zero))):
        # Sums of floats are exact up to 2^24. Beyond that, an integer sum would be rounded to a float too.
        one = b.constant(np.ones((), FLOAT32))
        sums = product(b, dequantize(b, left, one, left_zero), dequantize(b, right, one, right_zero))
        return quantized(b, sums * factor, one, zero, zero.dtype)
    sums = integer_product(b, left, right, left_zero, right_zero)
    return saturated(b, round_to_even(b, b.cast(sums, FLOAT32) * factor) + b.cast(zero, FLOAT32), zero.dtype)


@imports("QLinearConv", BYTE_TYPES, attributes=(*WINDOW, "group", "kernel_shape"))
def quantized_conv(b: NetDraft, *inputs: Term, **settings: Any) -> Term:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *given = inputs
    bias = b.cast(given[0], FLOAT32) * (x_scale * w_scale) if given and given[0] else None
    y = conv(b, dequantize(b, x, x_scale, x_zero), dequantize(b, w, w_scale, w_zero, axis=0), bias, **settings)
    return quantized(b, y, scale, zero, zero.dtype)


@imports("ConvInteger", BYTE_TYPES, attributes=(*WINDOW, "group", "kernel_shape"))
def integer_conv(
    b: NetDraft, x: Term, w: Term, x_zero: Term | None = None, w_zero: Term | None = None, **settings: Any
) -> Term:
    zeros = scalar_of(b, w_zero, w.dtype) if is_single(w_zero) else w_zero
    return b.ConvInteger(x, w, scalar_of(b, x_zero, x.dtype), zeros, **conv_arguments(x, w, **settings))
