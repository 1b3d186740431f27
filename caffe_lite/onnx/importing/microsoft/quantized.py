"""Import rules for ONNX Runtime's 8-bit operators, as float ones between DequantizeLinear and QuantizeLinear."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing import layers, recurrent, tensor, windows  # noqa: F401
from caffe_lite.onnx.importing.builder import NetDraft
from caffe_lite.onnx.importing.catalogue import all_rules
from caffe_lite.onnx.importing.microsoft.attention import ATTENTION_SETTINGS, attend_to_projection
from caffe_lite.onnx.importing.microsoft.layers import embed
from caffe_lite.onnx.importing.microsoft.table import extension
from caffe_lite.onnx.importing.quantized import dequantize, integer_product, is_single, quantized, scalar_of
from caffe_lite.ops.engines.copies import to_channels_first, to_channels_last
from caffe_lite.ops.engines.layers.integer import BYTE_TYPES
from caffe_lite.ops.schema.dtypes import FLOAT32, INT16, INT32, UINT8, name_of


def _standard(b: NetDraft, kind: str, *inputs: Term, **settings: Any) -> Term:
    results = all_rules()[kind].function(b, *inputs, **settings)
    return results if isinstance(results, Term) else results[0]


def _check_bytes(*operands: Term) -> None:
    for x in operands:
        need(x.dtype in BYTE_TYPES, f"dtype {name_of(x.dtype)} is unsupported")


def _floats(b: NetDraft, x: Term, scale: Term, zero: Term | None) -> Term:
    _check_bytes(x)
    need(is_single(scale) and is_single(zero), "an input must have one scale and one zero point")
    return dequantize(b, x, scale, zero)


def _bytes(b: NetDraft, y: Term, scale: Term, zero: Term | None, like: Term) -> Term:
    need(is_single(scale) and is_single(zero), "its output must have one scale and one zero point")
    return quantized(b, y, scale, zero, (zero or like).dtype)


@extension("QuantizeLinear")
def quantize(b: NetDraft, x: Term, scale: Term, zero: Term | None, *, axis: int = 1) -> Term:
    return quantized(b, x, scale, zero, zero.dtype if zero else UINT8, axis)


@extension("DequantizeLinear", like=1)
def to_floats(b: NetDraft, x: Term, scale: Term, zero: Term | None, *, axis: int = 1) -> Term:
    need(all_rules()["DequantizeLinear"].takes(x.dtype), f"dtype {name_of(x.dtype)} is unsupported")
    return dequantize(b, x, scale, zero, axis=axis)


def _of_one_input(kind: str, function: Callable[..., Term], *attributes: str) -> None:
    @extension(kind, like=1, attributes=attributes)
    def rule(
        b: NetDraft, x: Term, x_scale: Term, x_zero: Term | None, scale: Term, zero: Term | None, **settings: Any
    ) -> Term:
        return _bytes(b, function(b, _floats(b, x, x_scale, x_zero), **settings), scale, zero, x)


def _of_two_inputs(kind: str, function: Callable[[Term, Term], Term]) -> None:
    @extension(kind, like=1)
    def rule(
        b: NetDraft,
        x: Term,
        x_scale: Term,
        x_zero: Term | None,
        y: Term,
        y_scale: Term,
        y_zero: Term | None,
        scale: Term,
        zero: Term | None,
    ) -> Term:
        return _bytes(b, function(_floats(b, x, x_scale, x_zero), _floats(b, y, y_scale, y_zero)), scale, zero, x)


def _softmax(b: NetDraft, x: Term, *, opset: int = 0, axis: int = -1) -> Term:
    need(opset, "it lacks the attribute 'opset'")
    b.version = opset
    return layers.softmax(b, x, axis=axis)


def _pool(kind: str) -> Callable[..., Term]:
    def pool(b: NetDraft, x: Term, *, channels_last: int = 0, **settings: Any) -> Term:
        need(kind != "AveragePool" or "kernel_shape" in settings, "it lacks the attribute 'kernel_shape'")
        y = _standard(b, kind, b.transpose(x, to_channels_first(x.rank)) if channels_last else x, **settings)
        return b.transpose(y, to_channels_last(x.rank)) if channels_last else y

    return pool


_POOLING = ("kernel_shape", "strides", "pads", "auto_pad", "ceil_mode", "count_include_pad", "channels_last")
_of_one_input("QLinearSigmoid", lambda b, x: b.Sigmoid(x))
_of_one_input("QLinearLeakyRelu", lambda b, x, alpha=0.01: b.LeakyRelu(x, alpha=alpha), "alpha")
_of_one_input("QLinearSoftmax", _softmax, "axis", "opset")
_of_one_input("QLinearAveragePool", _pool("AveragePool"), *_POOLING)
_of_one_input("QLinearGlobalAveragePool", _pool("GlobalAveragePool"), "channels_last")
_of_two_inputs("QLinearAdd", lambda x, y: x + y)
_of_two_inputs("QLinearMul", lambda x, y: x * y)


def _triples(b: NetDraft, inputs: tuple[Term, ...]) -> list[Term]:
    need(inputs and len(inputs) % 3 == 0, "each of its operands needs a scale and a zero point")
    return [_floats(b, *inputs[at : at + 3]) for at in range(0, len(inputs), 3)]


@extension("QLinearConcat")
def concat(b: NetDraft, scale: Term, zero: Term, *inputs: Term, axis: int) -> Term:
    return _bytes(b, _standard(b, "Concat", *_triples(b, inputs), axis=axis), scale, zero, zero)


@extension("QLinearWhere", like=2)
def where(b: NetDraft, condition: Term, *inputs: Term) -> Term:
    need(len(inputs) == 8, "it needs 9 inputs")
    return _bytes(b, _standard(b, "Where", condition, *_triples(b, inputs[:6])), inputs[6], inputs[7], inputs[0])


@extension("QGemm", like=1)
def linear(
    b: NetDraft,
    x: Term,
    x_scale: Term,
    x_zero: Term,
    w: Term,
    w_scale: Term,
    w_zero: Term,
    bias: Term | None,
    scale: Term | None,
    zero: Term | None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Term:
    """The bias is in steps of the sums, so `alpha` scales it too. Without an output scale the result is float."""
    _check_bytes(w)
    w_scale = w_scale if alpha == 1 else w_scale * alpha
    x, w = _floats(b, x, x_scale, x_zero), dequantize(b, w, w_scale, w_zero, axis=0 if transB else 1)
    y = layers.linear(b, x, w, bias and b.cast(bias, FLOAT32) * (x_scale * w_scale), transA=transA, transB=transB)
    return _bytes(b, y, scale, zero, x_zero) if scale else y


@extension("MatMulIntegerToFloat", like=2)
def scaled_product(
    b: NetDraft,
    x: Term,
    w: Term,
    x_scale: Term,
    w_scale: Term,
    x_zero: Term | None,
    w_zero: Term | None,
    bias: Term | None,
) -> Term:
    _check_bytes(x, w)
    need(is_single(x_zero), "its input must have one zero point")
    factor = (scalar_of(b, x_scale, FLOAT32) if is_single(x_scale) else x_scale) * w_scale
    y = b.cast(integer_product(b, x, w, x_zero, w_zero), FLOAT32) * factor
    return y + bias if bias else y


@extension("DynamicQuantizeMatMul")
def dynamic_product(b: NetDraft, x: Term, w: Term, w_scale: Term, w_zero: Term | None, bias: Term | None) -> Term:
    integers, scale, zero = b.node("DynamicQuantizeLinear", [x], 3)
    return scaled_product(b, integers, w, scale, w_scale, zero, w_zero, bias)


@extension("QAttention", like=2, attributes=ATTENTION_SETTINGS)
def attention(
    b: NetDraft,
    x: Term,
    w: Term,
    shift: Term,
    x_scale: Term,
    w_scale: Term,
    mask: Term | None,
    x_zero: Term | None,
    w_zero: Term | None,
    past: Term | None,
    *,
    num_heads: int,
    **settings: Any,
) -> list[Term]:
    projected = scaled_product(b, x, w, x_scale, w_scale, x_zero, w_zero, shift)
    return attend_to_projection(b, projected, [b.size(w, 1) // 3] * 3, num_heads, mask, past, None, **settings)


@extension("DynamicQuantizeLSTM", attributes=(*recurrent.SETTINGS, "input_forget"))
def dynamic_lstm(
    b: NetDraft,
    x: Term,
    w: Term,
    r: Term,
    bias: Term | None,
    lengths: Term | None,
    hidden: Term | None,
    cell: Term | None,
    peepholes: Term | None,
    w_scale: Term,
    w_zero: Term,
    r_scale: Term,
    r_zero: Term,
    **settings: Any,
) -> list[Term]:
    """W and R are transposed."""
    _check_bytes(w, r)
    need(w.rank == r.rank == 3, "X, W and R must have 3 dimensions")
    directions, columns = w.fixed(0), w.fixed(2)

    def by_column(values: Term) -> Term:
        return b.Expand(b.reshape(values, [directions, 1, -1]), [directions, 1, columns])

    def multiply(biases: Term) -> Term:
        matrix = b.reshape(b.transpose(w, [1, 0, 2]), [w.fixed(1), directions * columns])
        scale, zero = (b.reshape(by_column(each), [-1]) for each in (w_scale, w_zero))
        return dynamic_product(b, x, matrix, scale, zero, biases)

    levels = b.cast(b.cast(r, INT32) - b.cast(by_column(r_zero), INT32), INT16)
    inputs = [x, b.swap(w, 1, 2, 3), b.swap(levels, 1, 2, 3), bias, lengths, hidden, cell, peepholes]
    scales = b.reshape(by_column(r_scale), [directions, columns])
    return recurrent.layer(b, "LSTM", inputs, recurrent.Quantized(multiply, scales), **settings)


@extension("QEmbedLayerNormalization", like=8)
def quantized_embed(
    b: NetDraft,
    ids: Term,
    segment_ids: Term | None,
    words: Term,
    positions: Term,
    segments: Term | None,
    scale: Term,
    shift: Term,
    mask: Term | None,
    words_scale: Term,
    positions_scale: Term,
    segments_scale: Term | None,
    scale_scale: Term,
    shift_scale: Term,
    words_zero: Term,
    positions_zero: Term,
    segments_zero: Term | None,
    scale_zero: Term,
    shift_zero: Term,
    *,
    epsilon: float = 1e-12,
) -> list[Term]:
    need(bool(segments) == bool(segments_scale), "it needs both segment_embedding and its scale, or neither")
    words, positions = (
        _floats(b, words, words_scale, words_zero),
        _floats(b, positions, positions_scale, positions_zero),
    )
    segments = segments and segments_scale and _floats(b, segments, segments_scale, segments_zero)
    scale, shift = _floats(b, scale, scale_scale, scale_zero), _floats(b, shift, shift_scale, shift_zero)
    return embed(b, ids, segment_ids, words, positions, segments, scale, shift, mask, epsilon=epsilon)[:2]
