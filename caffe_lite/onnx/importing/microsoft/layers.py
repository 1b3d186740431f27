"""Import rules for ONNX Runtime's fused activations, products and norms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing import layers, math, products, windows  # noqa: F401
from caffe_lite.onnx.importing.attention import rows_of
from caffe_lite.onnx.importing.builder import NetDraft
from caffe_lite.onnx.importing.catalogue import all_rules
from caffe_lite.onnx.importing.microsoft.table import extension
from caffe_lite.ops.schema.dtypes import FLOAT32, INT32

# With the names of their parameters, in the order of FusedConv's list.
_ACTIVATIONS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu", "ThresholdedRelu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
    "Clip": ("min", "max"),
}


@extension("Gelu")
def gelu(b: NetDraft, x: Term) -> Term:
    return b.Gelu(x)


@extension("BiasGelu")
def bias_gelu(b: NetDraft, x: Term, bias: Term) -> Term:
    return b.Gelu(x + bias)


@extension("FastGelu")
def fast_gelu(b: NetDraft, x: Term, bias: Term | None = None) -> Term:
    return b.Gelu(x + bias if bias else x, fast_gelu=True)


@extension("QuickGelu")
def quick_gelu(b: NetDraft, x: Term, *, alpha: float = 1.702) -> Any:
    return all_rules()["Swish"].function(b, x, alpha=alpha)


def _operand(b: NetDraft, x: Term, rows_first: int, transposed: int) -> Term:
    if rows_first:
        x = b.transpose(x, [*range(1, x.rank - 1), 0, x.rank - 1])
    return b.swap(x, -1, -2, x.rank) if transposed and x.rank > 1 else x


@extension("FusedMatMul")
def product(
    b: NetDraft,
    left: Term,
    right: Term,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Term:
    y = products.product(b, _operand(b, left, transBatchA, transA), _operand(b, right, transBatchB, transB))
    return y if alpha == 1 else y * alpha


def _activated(b: NetDraft, x: Term, kind: str, parameters: dict[str, float]) -> Any:
    need(kind in _ACTIVATIONS, f"unsupported activation {kind!r}")
    for name in parameters:
        need(name in _ACTIVATIONS[kind], f"its activation {kind} has no parameter {name!r}")
    return all_rules()[kind].function(b, x, **parameters)


_GEMM_PARAMETERS = {f"activation_{name}": name for name in ("alpha", "beta", "gamma")}


@extension("FusedGemm", attributes=("alpha", "beta", "transA", "transB", *_GEMM_PARAMETERS))
def linear(b: NetDraft, x: Term, w: Term, c: Term | None = None, *, activation: str, **settings: Any) -> Any:
    parameters = {name: settings.pop(key) for key, name in _GEMM_PARAMETERS.items() if key in settings}
    return _activated(b, layers.linear(b, x, w, c, **settings), activation, parameters)


@extension("FusedConv", attributes=("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"))
def conv(
    b: NetDraft,
    x: Term,
    w: Term,
    bias: Term | None = None,
    residual: Term | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **settings: Any,
) -> Any:
    y = windows.conv(b, x, w, bias, **settings)
    y = y + residual if residual else y
    names = _ACTIVATIONS.get(activation, ())
    need(len(activation_params) >= len(names), f"its activation {activation} needs {len(names)} parameters")
    return _activated(b, y, activation, dict(zip(names, activation_params))) if activation else y


def _rms_norm(b: NetDraft, x: Term, scale: Term, axis: int, epsilon: float) -> list[Term]:
    """The result, and the inverse of the root mean square."""
    axis = x.axis(axis)
    row = b.vector(b.sizes(x)[axis:])
    is_whole = scale.is_fixed and scale.shape == x.dims[axis:]
    ones, zeros = (b.Expand(b.constant(value, FLOAT32), row) for value in (1, 0))
    y, inverse = b.node("RMSNorm", [x, scale if is_whole else ones, zeros], 2, axis=axis, eps=epsilon)
    return [y if is_whole else y * scale, b.unsqueeze(inverse, range(axis, x.rank))]


@extension("SimplifiedLayerNormalization", like=1, statistics=[1])
@extension("SimplifiedLayerNormalization", domain="", like=1, statistics=[1])
def rms_norm(
    b: NetDraft, x: Term, scale: Term, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Term]:
    return _rms_norm(b, x, scale, axis, epsilon)


def _sum(x: Term, skip: Term, bias: Term | None) -> Term:
    """The bias comes first, so that it joins the product that gave X."""
    return (x + bias if bias else x) + skip


@extension("SkipLayerNormalization", statistics=[1, 2])
def skip_layer_norm(
    b: NetDraft,
    x: Term,
    skip: Term,
    scale: Term,
    shift: Term | None = None,
    bias: Term | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Term]:
    total = _sum(x, skip, bias)
    return [*layers.layer_norm(b, total, scale, shift, epsilon=epsilon), total]


@extension("SkipSimplifiedLayerNormalization", statistics=[1, 2])
def skip_rms_norm(
    b: NetDraft, x: Term, skip: Term, scale: Term, bias: Term | None = None, *, epsilon: float = 1e-12
) -> list[Term]:
    total = _sum(x, skip, bias)
    y, inverse = _rms_norm(b, total, scale, -1, epsilon)
    return [y, b.Expand(b.constant(0, FLOAT32), b.Shape(inverse)), inverse, total]


@extension("EmbedLayerNormalization", like=2)
def embed(
    b: NetDraft,
    ids: Term,
    segment_ids: Term | None,
    words: Term,
    positions: Term,
    segments: Term | None,
    scale: Term,
    shift: Term,
    mask: Term | None = None,
    position_ids: Term | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Term]:
    need(bool(segment_ids) == bool(segments), "it needs both segment_ids and segment_embedding, or neither")
    total = rows_of(b, words, ids) + rows_of(b, positions, position_ids or b.count_along(b.size(ids, 1)))
    if segments and segment_ids:
        total = total + rows_of(b, segments, segment_ids)
    if mask:
        lengths = b.ReduceSum(b.cast(b.EQ(mask, 1), INT32), axes=[1], keepdims=0)
    else:
        lengths = b.Expand(b.constant(0, INT32), b.vector([b.size(ids, 0)]))
    return [layers.layer_norm(b, total, scale, shift, epsilon=epsilon)[0], lengths, total]
