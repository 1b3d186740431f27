"""Export rules for the nn family, except its sliding windows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from caffe_lite._ext.ops.nn import Padded
from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.exporting.builder import RULES, Graph, as_is, exports
from caffe_lite.onnx.exporting.windows import channels_first, in_either_order
from caffe_lite.ops.engines.copies import to_channels_first, to_channels_last
from caffe_lite.ops.nn.resizing import scaled
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT32, INT64

RULES.update({kind: as_is(kind) for kind in ("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "Mish", "HardSwish")})
RULES.update({kind: as_is(kind, alpha="alpha") for kind in ("LeakyRelu", "Elu", "ThresholdedRelu")})
RULES.update(
    HardSigmoid=as_is("HardSigmoid", alpha="alpha", beta="beta"),
    Selu=as_is("Selu", alpha="alpha", gamma="scale"),
    ReluN=lambda g, op, x: g.Clip(x, 0, op.n),
    Swish=lambda g, op, x: x * g.Sigmoid(x),
    NCHW2NHWC=lambda g, op, x: g.transpose(x, to_channels_last(x.rank)),
    NHWC2NCHW=lambda g, op, x: g.transpose(x, to_channels_first(x.rank)),
)


@exports("Gelu")
def gelu(g: Graph, op: Any, x: Term) -> Term:
    if op.fast_gelu:
        return x * g.Sigmoid((x + x * x * x * 0.044715) * math.sqrt(8 / math.pi))
    return x * (g.Erf(x / math.sqrt(2)) + 1) * 0.5


@exports("Glu")
def gated(g: Graph, op: Any, x: Term) -> Term:
    first, second = g.node("Split", [x], 2, axis=op.dim, num_outputs=2)
    return first * g.Sigmoid(second)


@exports("Dropout")
def dropout(g: Graph, op: Any, x: Term) -> list[Term]:
    if op.is_test:
        return [x, g.filled(g.sizes(x), True, BOOL)]
    return g.node("Dropout", [x, op.ratio, np.array(True)], 2)


def _per_channel(g: Graph, op: Any, vector: Term, x: Term) -> Term:
    return g.along(vector, x.rank - 1 if op.channels_last else 1, x.rank)


@exports("AffineChannel")
def affine_channel(g: Graph, op: Any, x: Term, scale: Term, bias: Term) -> Term:
    return x * _per_channel(g, op, scale, x) + _per_channel(g, op, bias, x)


@exports("PRelu")
def sloped(g: Graph, op: Any, x: Term, slope: Term) -> Term:
    return g.PRelu(x, _per_channel(g, op, slope, x) if x.rank else g.reshape(slope, []))


@exports("ElementwiseLinear")
def elementwise_linear(g: Graph, op: Any, x: Term, w: Term, b: Term) -> Term:
    row = g.sizes(x)[x.axis(op.axis) :]
    return x * g.reshape(w, row) + g.reshape(b, row)


@exports("FC", "FCTransposed")
def linear(g: Graph, op: Any, x: Term, w: Term, b: Term) -> Term:
    y = g.Gemm(g.matrix(x, op.axis), g.matrix(w, op.axis_w), g.reshape(b, [-1]), transB=not op.transposed)
    return y if x.axis(op.axis) == 1 else g.reshape(y, [*g.sizes(x)[: op.axis], g.size(y, 1)])


def _flipped(g: Graph, x: Term, flip: bool) -> Term:
    return g.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2]) if flip and x.rank > 1 else x


@exports("MatMul")
def product(g: Graph, op: Any, a: Term, b: Term, like: Term | None = None) -> Term:
    y = g.MatMul(_flipped(g, g.matrix(a, op.axis_a), op.trans_a), _flipped(g, g.matrix(b, op.axis_b), op.trans_b))
    return g.reshape_like(y, like) if like else y


@exports("BatchMatMul")
def products(g: Graph, op: Any, a: Term, b: Term) -> Term:
    y = g.MatMul(_flipped(g, a, op.trans_a), _flipped(g, b, op.trans_b))
    return y if y.rank else g.Unsqueeze(y, [0])


@exports("SpatialBN")
@in_either_order
def batch_norm(g: Graph, op: Any, x: Term, *vectors: Term) -> Term:
    need(op.is_test, "only its test mode has an ONNX form")
    return g.BatchNormalization(x, *(g.reshape(vector, [-1]) for vector in vectors[:4]), epsilon=op.epsilon)


def moments(g: Graph, x: Term, axes: Any, *, keepdims: bool) -> list[Term]:
    deviation = x - g.reduce("Mean", x, axes, keepdims=True)
    return [g.reduce("Mean", term, axes, keepdims=keepdims) for term in (x, deviation * deviation)]


@exports("InstanceNorm", "GroupNorm")
@in_either_order
def group_norm(g: Graph, op: Any, x: Term, scale: Term, bias: Term) -> list[Term]:
    scale, bias = g.reshape(scale, [-1]), g.reshape(bias, [-1])
    groups, (batch, *image) = op.groups(scale.fixed(0)), g.sizes(x)
    grouped = g.reshape(x, [batch, groups, g.product(image) // groups])
    mean, variance = moments(g, grouped, [2], keepdims=False)
    if op.type == "InstanceNorm" and x.rank > 2:
        y = g.InstanceNormalization(x, scale, bias, epsilon=op.epsilon)
    else:
        plain = g.InstanceNormalization(
            grouped, np.ones(groups, FLOAT32), np.zeros(groups, FLOAT32), epsilon=op.epsilon
        )
        y = g.reshape_like(plain, x) * g.along(scale, 1, x.rank) + g.along(bias, 1, x.rank)
    return [y, mean, 1 / g.Sqrt(variance + op.epsilon)]


@exports("LRN")
@in_either_order
def local_norm(g: Graph, op: Any, x: Term) -> list[Term]:
    """ONNX Runtime's LRN takes only four dimensions and positive settings."""
    batch, channels, *image = g.sizes(x)
    squares, half = g.reshape(x * x, [batch, 1, channels, g.product(image)]), op.size // 2
    means = g.AveragePool(squares, kernel_shape=[op.size, 1], pads=[half, 0, half, 0], count_include_pad=1)
    scale = g.reshape_like(means, x) * op.alpha + op.bias
    plain = x.rank == 4 and op.alpha > 0 and op.beta > 0
    y = g.LRN(x, size=op.size, alpha=op.alpha, beta=op.beta, bias=op.bias) if plain else x * g.Pow(scale, -op.beta)
    return [y, g.transpose(scale, to_channels_last(x.rank)) if op.channels_last else scale]


@exports("Softmax", "LogSoftmax")
def softmax(g: Graph, op: Any, x: Term) -> Term:
    node = g.Softmax if op.type == "Softmax" else g.LogSoftmax
    if x.axis(op.axis) == x.rank - 1:
        return node(x, axis=-1)
    return g.reshape_like(node(g.matrix(x, op.axis), axis=-1), x)


@exports("LayerNorm")
def layer_norm(g: Graph, op: Any, x: Term, *affine: Term) -> list[Term]:
    axis, sizes = x.axis(op.axis), g.sizes(x)
    weights = [g.reshape(term, sizes[axis:]) for term in affine if op.elementwise_affine]
    y = g.LayerNormalization(x, *weights or [g.filled(sizes[axis:], 1, x.dtype)], axis=axis, epsilon=op.epsilon)
    mean, variance = (g.Unsqueeze(term, [axis]) for term in moments(g, x, range(axis, x.rank), keepdims=False))
    return [y, mean, g.Sqrt(variance + op.epsilon)]


@exports("RMSNorm")
def rms_norm(g: Graph, op: Any, x: Term, gamma: Term, beta: Term) -> list[Term]:
    axes, row = range(x.axis(op.axis), x.rank), g.sizes(x)[op.axis :]
    factor = 1 / g.Sqrt(g.reduce("Mean", x * x, axes) + op.eps)
    return [x * g.unsqueeze(factor, axes) * g.reshape(gamma, row) + g.reshape(beta, row), factor]


@exports("Normalize", "NormalizeL1")
def unit_norm(g: Graph, op: Any, x: Term) -> Term:
    norm = g.reduce(f"L{op.p}", x, [op.axis], keepdims=True)
    return x / (g.Max(norm, op.least_norm) if op.least_norm else g.Where(g.Equal(norm, 0), 1, norm))


@exports("ChannelStats", "BatchMoments")
def channel_sums(g: Graph, op: Any, x: Term) -> list[Term]:
    x = channels_first(g, op, x)
    return [g.reduce("Mean" if op.mean else "Sum", term, [0, *range(2, x.rank)]) for term in (x, x * x)]


@exports("LpNorm")
def power_sum(g: Graph, op: Any, x: Term) -> Term:
    terms = g.reshape(g.Abs(x) if op.p == 1 else x * x, [-1])
    return g.reduce("Mean" if op.average else "Sum", terms, [0], keepdims=True)


@exports("ChannelShuffle")
@in_either_order
def shuffle(g: Graph, op: Any, x: Term) -> Term:
    batch, channels, *image = g.sizes(x)
    split = g.reshape(x, [batch, op.group, channels // op.group, *image])
    return g.reshape_like(g.transpose(split, [0, 2, 1, *range(3, x.rank + 1)]), x)


def _padded(g: Graph, x: Term, sides: Any, mode: str = "constant", value: float = 0) -> Term:
    top, left, bottom, right = sides
    if not any(sides):
        return x
    if mode == "constant" or min(sides) >= 0:
        return g.Pad(x, [0, 0, top, left, 0, 0, bottom, right], value or None, mode=mode)
    return _padded(g, _padded(g, x, [max(side, 0) for side in sides], mode), [min(side, 0) for side in sides])


@exports("PadImage")
@in_either_order
def pad_image(g: Graph, op: Any, x: Term) -> Term:
    """ONNX Runtime reflects only once, so a wider border is gathered."""
    sides = op.sides()
    if op.mode != "reflect" or all(size is None or side < size for side, size in zip(sides, x.dims[2:] * 2)):
        return _padded(g, x, sides, op.mode, op.value)
    for axis in (2, 3):
        padded = Padded(x.fixed(axis), sides[axis - 2], sides[axis], op.mode)
        x = g.Gather(x, np.array(padded.indices(), INT64), axis=axis)
    return x


@exports("SpaceToBatch")
def space_to_batch(g: Graph, op: Any, x: Term) -> Term:
    x, block = _padded(g, x, op.sides()), op.block_size
    batch, channels, height, width = g.sizes(x)
    blocks = g.reshape(x, [batch, channels, height // block, block, width // block, block])
    return g.reshape(
        g.transpose(blocks, [3, 5, 0, 1, 2, 4]), [batch * block**2, channels, height // block, width // block]
    )


@exports("BatchToSpace")
def batch_to_space(g: Graph, op: Any, x: Term) -> Term:
    (stacked, channels, height, width), block = g.sizes(x), op.block_size
    blocks = g.transpose(g.reshape(x, [block, block, stacked // block**2, channels, height, width]), [2, 3, 4, 0, 5, 1])
    return _padded(g, g.reshape(blocks, [stacked // block**2, channels, height * block, width * block]), op.crops())


_NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


@exports("ResizeNearest", "UpsampleBilinear")
@in_either_order
def resize(g: Graph, op: Any, x: Term, scales: Term | None = None) -> Term:
    """Corners align by the output's whole size, so bilinear resizing gives ONNX that size, not the factor."""
    scales = scales or g.constant([op.height_scale, op.width_scale], FLOAT32)
    if op.type == "ResizeNearest":
        ones = np.ones(2, FLOAT32)
        factors = g.Concat(ones, scales, axis=0) if scales.array is None else np.concatenate([ones, scales.array])
        return g.Resize(x, None, factors, **_NEAREST)
    sizes = g.sizes(x)
    if scales.array is not None and None not in x.dims[2:]:
        sizes[2:] = map(scaled, map(x.fixed, (2, 3)), scales.array.tolist())
    else:
        sizes[2:] = g.node("Split", [g.cast(g.cast(g.vector(sizes[2:]), FLOAT32) * scales, INT64)], 2, num_outputs=2)
    y = g.Resize(x, None, None, g.vector(sizes), mode="linear", coordinate_transformation_mode="align_corners")
    return g.shaped(y, sizes)


@exports("UpsampleNearest")
def upsample(g: Graph, op: Any, x: Term) -> Term:
    return g.Resize(x, None, np.array([1] * (x.rank - 2) + [op.scale] * 2, FLOAT32), **_NEAREST)


@exports("Interpolate")
@in_either_order
def interpolate(g: Graph, op: Any, x: Term, target: Term, roi: Term | None = None) -> Term:
    kind = op.coordinate_transformation_mode
    need(kind not in ("half_pixel_symmetric", "tf_half_pixel_for_nn"), f"opset 18 lacks {kind}")
    target.fixed(0)  # refuses a free length
    settings = {name: getattr(op, name) for name in op.arguments() if name not in ("order", "axes")}
    targets = [target] if target.dtype == FLOAT32 else [None, target]
    return g.Resize(x, roi, *targets, axes=[x.axis(axis) for axis in op.axes] or None, **settings)
