"""Layers that treat each item by itself."""

from __future__ import annotations

import math
from functools import reduce

from caffe_lite.runtime.caffe.draft import ANY, Layer, need, translates

_PLAIN = {"AbsVal": "Abs", "BNLL": "Softplus", "Sigmoid": "Sigmoid", "TanH": "Tanh"}


@translates(*_PLAIN)
def plain(layer: Layer) -> str:
    return layer.add(_PLAIN[layer.definition.type], [layer.x])


@translates("ReLU")
def relu(layer: Layer) -> str:
    slope = layer.definition.relu_param.negative_slope
    return layer.LeakyRelu(layer.x, alpha=slope) if slope else layer.Relu(layer.x)


@translates("ReLU6")
def relu6(layer: Layer) -> str:
    need(not layer.definition.relu_param.negative_slope, "a negative_slope is not supported")
    return layer.Clip(layer.x, min=0.0, max=6.0)


@translates("Clip")
def clip(layer: Layer) -> str:
    p = layer.definition.clip_param
    need(p.HasField("min") and p.HasField("max"), "it needs min and max")
    return layer.Clip(layer.x, min=p.min, max=p.max)


@translates("ELU")
def elu(layer: Layer) -> str:
    return layer.Elu(layer.x, alpha=layer.definition.elu_param.alpha)


@translates("Swish")
def swish(layer: Layer) -> str:
    return layer.Mul(layer.x, layer.Sigmoid(layer.affine(layer.x, layer.definition.swish_param.beta, 0)))


@translates("Threshold")
def threshold(layer: Layer) -> str:
    return layer.cast(layer.GT(layer.x, layer.constant(layer.definition.threshold_param.threshold)), "float")


@translates("Power")
def power(layer: Layer) -> str:
    p = layer.definition.power_param
    inner = layer.affine(layer.x, p.scale, p.shift)
    return inner if p.power == 1 else layer.Pow(inner, exponent=p.power)


def _log_of(base: float) -> float:
    need(base == -1 or (base > 0 and base != 1), f"its base cannot be {base:g}")
    return 1 if base == -1 else math.log(base)


@translates("Exp")
def exponential(layer: Layer) -> str:
    p = layer.definition.exp_param
    return layer.Exp(layer.affine(layer.x, p.scale * _log_of(p.base), p.shift * _log_of(p.base)))


@translates("Log")
def logarithm(layer: Layer) -> str:
    p = layer.definition.log_param
    return layer.affine(layer.Log(layer.affine(layer.x, p.scale, p.shift)), 1 / _log_of(p.base), 0)


@translates("Dropout")
def dropout(layer: Layer) -> str:
    p, is_test = layer.definition.dropout_param, layer.draft.is_test
    outputs = [layer.temporary("kept"), *([] if is_test else [layer.temporary("mask")])]
    kept = layer.add("Dropout", [layer.x], outputs, ratio=p.dropout_ratio, is_test=is_test)
    return layer.affine(kept, 1 if p.scale_train else 1 - p.dropout_ratio, 0)


@translates("Eltwise", bottoms=ANY[1:])
def combine(layer: Layer) -> str:
    p = layer.definition.eltwise_param
    if p.operation == p.PROD:
        return reduce(layer.Mul, layer.bottoms)
    if p.operation == p.MAX:
        return layer.Max(*layer.bottoms)
    need(len(p.coeff) in (0, len(layer.bottoms)), "it needs a coeff for each bottom, or none")
    factors = p.coeff or [1.0] * len(layer.bottoms)
    return layer.Sum(*(layer.affine(x, factor, 0) for x, factor in zip(layer.bottoms, factors)))


@translates("Axpy", bottoms=3)
def scale_and_add(layer: Layer) -> str:
    """SENet's: a factor for each channel of each image, times the second bottom, plus the third."""
    factors, x, y = layer.bottoms
    layer.top_rank = layer.draft.ranks[x]
    return layer.Sum(layer.Mul(x, factors, broadcast=True, axis=0), y)
