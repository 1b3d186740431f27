"""Layers with trained blobs, which get the names that Caffe2's translator gives them."""

from __future__ import annotations

import numpy as np

from caffe_lite.ops.schema.dtypes import FLOAT32, Array
from caffe_lite.runtime.caffe.draft import Layer, need, translates
from caffe_lite.runtime.caffe.rules.windows import setting

_OLD_RANK = 4  # of every blob in an older file


def _vector(array: Array, size: int) -> Array:
    need(array.size == size, f"the caffemodel has {array.size} values for its {size} outputs")
    return array.reshape(-1)


def _last_axes(array: Array, count: int) -> Array:
    shape = array.shape[array.ndim - count :] if array.ndim == _OLD_RANK > count else array.shape
    need(len(shape) == count and np.prod(shape) == array.size, f"its weights have the shape {list(array.shape)}")
    return array.reshape(shape)


@translates("Convolution", "ConvolutionDepthwise", "DepthwiseConvolution", "Deconvolution")
def convolution(layer: Layer) -> str:
    p, is_transposed = layer.definition.convolution_param, layer.definition.type == "Deconvolution"
    filters, *bias = layer.blobs(1 + p.bias_term)
    need(layer.axis(p.axis) == 1, "its channels must be axis 1")
    need(filters.ndim > 2, f"its weights have the shape {list(filters.shape)}")
    count, layer.top_rank = filters.ndim - 2, filters.ndim
    group = p.num_output if layer.definition.type == "ConvolutionDepthwise" else p.group
    outputs, kernels = filters.shape[1] * group if is_transposed else len(filters), setting(p, "kernel", count, 0)
    need(
        (outputs, *filters.shape[2:]) == (p.num_output, *kernels),
        f"weights of shape {list(filters.shape)} don't suit {p.num_output} outputs and a kernel of {kernels}",
    )
    inputs = [layer.x, layer.weight("_w", filters, 0), *(layer.weight("_b", _vector(b, outputs), 1) for b in bias)]
    window = {"strides": setting(p, "stride", count, 1), "dilations": setting(p, "dilation", count, 1)}
    kind = "ConvTranspose" if is_transposed else "Conv"
    return layer.add(kind, inputs, kernels=kernels, pads=setting(p, "pad", count, 0) * 2, group=group, **window)


@translates("InnerProduct")
def inner_product(layer: Layer) -> str:
    p = layer.definition.inner_product_param
    stored, *bias = layer.blobs(1 + p.bias_term)
    matrix, axis = _last_axes(stored, 2).T if p.transpose else _last_axes(stored, 2), layer.axis(p.axis)
    need(len(matrix) == p.num_output, f"weights of shape {list(stored.shape)} don't suit {p.num_output} outputs")
    weight, layer.top_rank = layer.weight("_w", matrix, 0), axis + 1
    if bias:
        return layer.FC(layer.x, weight, layer.weight("_b", _vector(bias[0], len(matrix)), 1), axis=axis)
    return layer.FC(layer.x, weight, layer.ConstantFill(shape=[len(matrix)]), axis=axis)


@translates("Embed")
def embed(layer: Layer) -> str:
    p = layer.definition.embed_param
    stored, *bias = layer.blobs(1 + p.bias_term)
    table = _last_axes(stored, 2)
    need(table.shape == (p.input_dim, p.num_output), f"its weights have the shape {list(stored.shape)}")
    layer.top_rank = None if layer.top_rank is None else layer.top_rank + 1
    rows = layer.Gather(layer.weight("_w", table, 0), layer.cast(layer.x, "int32"), wrap_indices=False)
    return layer.Add(rows, layer.weight("_b", _vector(bias[0], p.num_output), 1)) if bias else rows


@translates("BatchNorm")
def batch_norm(layer: Layer) -> str:
    """Caffe stores sums, and the weight of what went into them."""
    p = layer.definition.batch_norm_param
    means, variances, total = layer.blobs(3)
    factor = 1 / weight if (weight := _vector(total, 1).item()) else 0
    with np.errstate(all="ignore"):
        values = [np.ones(means.size), np.zeros(means.size), means * factor, _vector(variances, means.size) * factor]
    suffixes = ("_scale", "_bias", "_mean", "_var")
    inputs = [layer.weight(suffix, each.astype(FLOAT32).reshape(-1)) for suffix, each in zip(suffixes, values)]
    if p.use_global_stats if p.HasField("use_global_stats") else layer.draft.is_test:
        return layer.SpatialBN(layer.x, *inputs, is_test=True, epsilon=p.eps)
    running = [layer.temporary("mean"), layer.temporary("var")] if layer.draft.is_test else inputs[2:]
    outputs = [layer.temporary("normalized"), *running, layer.temporary("saved_mean"), layer.temporary("saved_var")]
    momentum = p.moving_average_fraction
    return layer.add("SpatialBN", [layer.x, *inputs], outputs, is_test=False, epsilon=p.eps, momentum=momentum)


@translates("InstanceNorm")
def instance_norm(layer: Layer) -> str:
    scale, bias = layer.blobs(2)
    return layer.InstanceNorm(layer.x, layer.weight("_w", scale.ravel(), 0), layer.weight("_b", bias.ravel(), 1))


def _along(layer: Layer, kind: str, x: str, operand: str, axis: int) -> str:
    is_scalar = operand in layer.draft.weights and layer.draft.weights[operand].ndim == 0
    return layer.add(kind, [x, operand], broadcast=True, axis=None if is_scalar else layer.axis(axis))


def _operand(layer: Layer, suffix: str, array: Array, index: int, axis: int, num_axes: int) -> str:
    count = layer.rank - layer.axis(axis) if num_axes < 0 else num_axes
    return layer.weight(suffix, array if len(layer.bottoms) > 1 else _last_axes(array, count), index)


@translates("Scale", bottoms=range(1, 3))
def scale(layer: Layer) -> str:
    p, is_learnt = layer.definition.scale_param, len(layer.bottoms) == 1
    blobs = layer.blobs(is_learnt + p.bias_term)
    factor = _operand(layer, "scale_w", blobs[0], 0, p.axis, p.num_axes) if is_learnt else layer.bottoms[1]
    scaled = _along(layer, "Mul", layer.x, factor, p.axis)
    if not p.bias_term:
        return scaled
    return _along(layer, "Add", scaled, _operand(layer, "scale_b", blobs[-1], is_learnt, p.axis, p.num_axes), p.axis)


@translates("Bias", bottoms=range(1, 3))
def bias(layer: Layer) -> str:
    p = layer.definition.bias_param
    learnt = [_operand(layer, "_b", blob, 0, p.axis, p.num_axes) for blob in layer.blobs(2 - len(layer.bottoms))]
    return _along(layer, "Add", layer.x, [*layer.bottoms, *learnt][1], p.axis)


@translates("PReLU")
def prelu(layer: Layer) -> str:
    (slope,) = layer.blobs(1)
    return layer.PRelu(layer.x, layer.weight("_Slope", slope.ravel(), 0))


@translates("Normalize")
def normalize(layer: Layer) -> str:
    """SSD's: to a length of 1, and then by a trained factor."""
    p, (factors,) = layer.definition.norm_param, layer.blobs(1)
    squares = layer.ReduceSum(layer.Sqr(layer.x), axes=range(1, layer.rank) if p.across_spatial else [1])
    unit = layer.Div(layer.x, layer.Sqrt(layer.affine(squares, 1, p.eps)))
    shape = () if factors.size == 1 else -1
    return _along(layer, "Mul", unit, layer.weight("_scale", factors.reshape(shape), 0), 1)
