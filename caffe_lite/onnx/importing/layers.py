"""Import rules for activations, Gemm, normalisations and regions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing.builder import FLOAT, NetDraft, as_is, imports, table
from caffe_lite.onnx.importing.math import apply, magnitude
from caffe_lite.onnx.importing.products import multiply
from caffe_lite.ops.schema.dtypes import FLOAT32, NUMBERS, REALS

table(FLOAT, **{kind: as_is(kind) for kind in ("Softsign", "Mish", "HardSwish")})
table(
    FLOAT,
    LeakyRelu=lambda b, x, alpha=0.01: b.LeakyRelu(x, alpha=alpha),
    Elu=lambda b, x, alpha=1.0: b.Elu(x, alpha=alpha),
    Selu=lambda b, x, alpha=None, gamma=None: b.Selu(x, alpha=alpha, scale=gamma),
    ThresholdedRelu=lambda b, x, alpha=1.0: b.ThresholdedRelu(x, alpha=alpha),
    HardSigmoid=lambda b, x, alpha=0.2, beta=0.5: b.HardSigmoid(x, alpha=alpha, beta=beta),
    Swish=lambda b, x, alpha=1.0: b.Swish(x) if alpha == 1 else x * b.Sigmoid(x * alpha),
    InstanceNormalization=lambda b, x, scale, bias, epsilon=1e-5: b.InstanceNorm(x, scale, bias, epsilon=epsilon),
)
table(NUMBERS, Relu=lambda b, x: b.Relu(x) if x.dtype == FLOAT32 else b.Max(*b.broadcast(x, 0)))


@imports("Sigmoid", REALS)
def sigmoid(b: NetDraft, x: Term) -> Term:
    return b.Sigmoid(x) if x.dtype == FLOAT32 else 1 / (apply("Exp", b, b.Negative(x)) + 1)


@imports("Softplus", REALS)
def softplus(b: NetDraft, x: Term) -> Term:
    if x.dtype == FLOAT32:
        return b.Softplus(x)
    return b.Max(*b.broadcast(x, 0)) + apply("Log1p", b, apply("Exp", b, b.Negative(magnitude(b, x))))


@imports("Gelu")
def gelu(b: NetDraft, x: Term, *, approximate: str = "none") -> Term:
    need(approximate in ("none", "tanh"), f"unsupported approximate {approximate!r}")
    return b.Gelu(x, fast_gelu=approximate == "tanh")


@imports("PRelu", NUMBERS)
def sloped(b: NetDraft, x: Term, slope: Term) -> Term:
    sizes = (1,) * (x.rank - slope.rank) + slope.dims
    if x.dtype == FLOAT32 and all(size == 1 for axis, size in enumerate(sizes) if axis != 1):
        return b.PRelu(x, slope)
    return b.where(b.LT(x, 0), x * slope, x)


@imports("Gemm", NUMBERS)
def linear(
    b: NetDraft,
    x: Term,
    w: Term,
    c: Term | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Term:
    """A product with constant weights and a constant row to add is an FC; the Predictor fuses the rest if it can."""
    need(x.dtype in REALS or alpha % 1 == beta % 1 == 0, "on integers, alpha and beta must be whole")
    if w.transposed:
        w, transB = w.transposed, 1 - bool(transB)
    if c and beta != 1:
        c = c * beta if beta else None
    rank = 2 if b.version < 29 else x.rank
    x = b.swap(x, -1, -2, rank) if transA and rank > 1 else x
    if (w.array is not None or w.is_deferred) and x.dtype == FLOAT32 and alpha == 1 and rank > 1:
        columns = w.fixed(1 - bool(transB))
        row = np.zeros(columns, FLOAT32) if c is None else c.array
        if row is not None and row.size in (1, columns) and row.shape[-1:] in ((), (row.size,)):
            bias = c if c and row.shape == (columns,) else np.resize(row, columns)
            return (b.FC if transB else b.FCTransposed)(x, w, bias, axis=rank - 1)
    y = multiply(b, x, w, trans_b=transB)
    y = y if alpha == 1 else y * alpha
    return y + c if c else y


@imports("BatchNormalization")
def batch_norm(
    b: NetDraft,
    x: Term,
    *vectors: Term,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> list[Term]:
    need(spatial, "attribute 'spatial' must be 1")
    need(training_mode or not any(b.expected[1:]), "its training mode before opset 14 is unsupported")
    scale, bias, mean, variance = (b.cast(vector, FLOAT32) for vector in vectors)
    if is_vector := x.shape is not None and x.rank == 1:  # it has one channel
        x = b.reshape(x, [b.size(x, 0), 1])
    running = []
    if training_mode:
        batch = b.node("Moments", [x], 2, axes=[0, *range(2, x.rank)], keepdims=0)
        running = [old * momentum + new * (1 - momentum) for old, new in zip((mean, variance), batch)]
        mean, variance = batch
    y = b.SpatialBN(x, scale, bias, mean, variance, epsilon=epsilon, is_test=1)
    return [b.FlattenToVec(y) if is_vector else y, *running]


@imports("GroupNormalization")
def group_norm(
    b: NetDraft, x: Term, *vectors: Term, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Term:
    if b.version < 21:  # there was one scale for each group
        each = b.vector([num_groups, b.size(x, 1) // num_groups])
        vectors = tuple(b.Expand(b.unsqueeze(vector, [1]), each) for vector in vectors)
    return b.GroupNorm(x, *vectors, group=num_groups, epsilon=epsilon)


@imports("LayerNormalization", REALS)
def layer_norm(
    b: NetDraft,
    x: Term,
    scale: Term,
    bias: Term | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Term]:
    axis, bias = x.axis(axis), bias or b.Expand(b.constant(0, x.dtype), b.Shape(scale))
    whole = scale.is_fixed and scale.shape == bias.shape and x.dims[axis:] == scale.shape
    inputs = [x, scale, bias] if whole else [x]
    y, mean, deviation = b.node("LayerNorm", inputs, 3, axis=axis, epsilon=epsilon, elementwise_affine=whole)
    ones = range(axis + 1, x.rank)
    return [y if whole else y * scale + bias, b.unsqueeze(mean, ones), b.unsqueeze(1 / deviation, ones)]


@imports("LpNormalization")
def unit_norm(b: NetDraft, x: Term, *, axis: int = -1, p: int = 2) -> Term:
    need(p in (1, 2), f"p must be 1 or 2, not {p}")
    norm = (b.ReduceL1 if p == 1 else b.ReduceL2)(x, axes=[axis])
    return x / b.where(b.EQ(norm, 0), 1, norm)


@imports("LRN")
def local_norm(b: NetDraft, x: Term, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Term:
    if size % 2:
        return b.LRN(x, size=size, alpha=alpha, beta=beta, bias=bias)
    batch, channels, *image = b.sizes(x)
    squares, pads = b.reshape(x * x, [batch, 1, channels, b.product(image)]), [size // 2 - 1, 0, size // 2, 0]
    means = b.ResizeLike(b.AveragePool(squares, kernels=[size, 1], pads=pads, count_include_pad=1), x)
    return x * b.Pow(means * alpha + bias, exponent=-beta)


def _softmax_axes(b: NetDraft, x: Term, axis: int | None) -> Sequence[int]:
    """Before opset 13 the axes from `axis` on count as one."""
    if b.version < 13:
        return range(x.axis(1 if axis is None else axis), x.rank)
    return [x.axis(-1 if axis is None else axis)]


def _along_rows(operator: Callable[..., Term], b: NetDraft, x: Term, axes: Sequence[int]) -> Term:
    if all(size == 1 for size in x.dims[axes[-1] + 1 :]):
        return operator(x, axis=axes[0])
    order = [*(axis for axis in range(x.rank) if axis != axes[0]), axes[0]]  # an image's channels may lie so already
    return b.transpose(operator(b.transpose(x, order), axis=-1), [order.index(axis) for axis in range(x.rank)])


@imports("Softmax", REALS)
def softmax(b: NetDraft, x: Term, *, axis: int | None = None) -> Term:
    axes = _softmax_axes(b, x, axis)
    if x.dtype == FLOAT32:
        return _along_rows(b.Softmax, b, x, axes)
    powers = apply("Exp", b, x - b.ReduceMax(x, axes=axes))
    return powers / b.ReduceSum(powers, axes=axes)


@imports("LogSoftmax", REALS)
def log_softmax(b: NetDraft, x: Term, *, axis: int | None = None) -> Term:
    """The largest item's 1 stays out of the sum, so that a result near zero keeps its digits."""
    axes = _softmax_axes(b, x, axis)
    if x.dtype == FLOAT32:
        return _along_rows(b.LogSoftmax, b, x, axes)
    shifted = x - b.ReduceMax(x, axes=axes)
    ones = b.cast(b.EQ(shifted, 0), x.dtype)
    rest = b.ReduceSum(apply("Exp", b, shifted) - ones, axes=axes) + (b.ReduceSum(ones, axes=axes) - 1)
    return shifted - apply("Log1p", b, rest)


@imports("Hardmax", REALS)
def hardmax(b: NetDraft, x: Term, *, axis: int | None = None) -> Term:
    axes, sizes = _softmax_axes(b, x, axis), b.sizes(x)
    parts = [b.product(part) for part in (sizes[: axes[0]], sizes[axes[0] : axes[-1] + 1], sizes[axes[-1] + 1 :])]
    return b.ResizeLike(b.EQ(b.ArgMax(b.reshape(x, parts), axis=1), b.count_along(parts[1], 1, 3)), x)


@imports("RoiAlign")
def align(
    b: NetDraft,
    x: Term,
    rois: Term,
    images: Term,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
) -> Term:
    need(mode == "avg", f"unsupported mode {mode!r}")
    kind = coordinate_transformation_mode if b.version >= 16 else "output_half_pixel"
    need(kind in ("half_pixel", "output_half_pixel"), f"unsupported coordinate_transformation_mode {kind!r}")
    return b.RoIAlign(
        x,
        b.Concat(b.unsqueeze(b.cast(images, FLOAT32), [1]), rois, axis=1),
        pooled_h=output_height,
        pooled_w=output_width,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
        aligned=kind == "half_pixel",
        allow_inverted=kind == "half_pixel" or None,
    )


@imports("MaxRoiPool")
def pool_regions(b: NetDraft, x: Term, rois: Term, *, pooled_shape: Sequence[int], spatial_scale: float = 1) -> Term:
    height, width = pooled_shape
    return b.RoIPool(x, rois, pooled_h=height, pooled_w=width, spatial_scale=spatial_scale)
