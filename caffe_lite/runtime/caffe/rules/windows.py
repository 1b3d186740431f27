"""Pooling, local norms and resizing."""

from __future__ import annotations

from typing import Any

from caffe_lite.ops.nn.window import LegacyPad
from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.runtime.caffe.draft import Layer, need, translates


def setting(p: Any, name: str, count: int, default: int) -> list[int]:
    """A window's size, stride, padding or dilation along each of `count` axes."""
    sides = [f"{name}_{side}" for side in "hw" if name != "dilation"]
    given = getattr(p, "kernel_size" if name == "kernel" else name)
    values = [given] if isinstance(given, int) else list(given) or [default]
    if any(map(p.HasField, sides)):
        need(count == 2, f"{sides[0]} needs two spatial axes")
        return [getattr(p, side) for side in sides]
    need(len(values) in (1, count), f"it has {len(values)} values of {name} for {count} spatial axes")
    return values * (count // len(values))


@translates("Pooling")
def pooling(layer: Layer) -> str:
    """Caffe rounds the size up. A mean counts the padding, but not what the last window covers beyond that."""
    p = layer.definition.pooling_param
    need(p.pool != p.STOCHASTIC, "stochastic pooling is not supported")
    kind = "MaxPool" if p.pool == p.MAX else "AveragePool"
    if p.global_pooling:
        return layer.add(kind, [layer.x], global_pooling=True)
    kernels, strides, pads = (setting(p, name, 2, 0) for name in ("kernel", "stride", "pad"))
    counts_padding, rounding = p.pool == p.AVE and any(pads), None
    if p.round_mode == p.CEIL and p.ceil_mode and strides != [1, 1]:
        # With any padding, Caffe drops a last window that starts past the image on both axes, as ONNX always does.
        rounding = LegacyPad.CEIL_MODE if counts_padding or any(pads) != all(pads) else LegacyPad.CAFFE_POOLING
        kind = "DilatedAveragePool" if counts_padding else kind
    window = {"kernels": kernels, "strides": strides, "pads": pads * 2, "legacy_pad": rounding}
    return layer.add(kind, [layer.x], count_include_pad=counts_padding or None, **window)


@translates("LRN")
def local_norm(layer: Layer) -> str:
    p = layer.definition.lrn_param
    need(p.local_size % 2, f"its local_size must be odd, not {p.local_size}")
    if p.norm_region == p.ACROSS_CHANNELS:
        outputs = [layer.temporary("lrn"), *([] if layer.draft.is_test else [layer.temporary("scale")])]
        return layer.add("LRN", [layer.x], outputs, size=p.local_size, alpha=p.alpha, beta=p.beta, bias=p.k)
    means = layer.AveragePool(layer.Sqr(layer.x), kernel=p.local_size, pad=p.local_size // 2, count_include_pad=True)
    return layer.Mul(layer.x, layer.Pow(layer.affine(means, p.alpha, 1), exponent=-p.beta))


@translates("MVN")
def mean_variance_norm(layer: Layer) -> str:
    p = layer.definition.mvn_param
    axes = range(layer.axis(1 if p.across_channels else 2), layer.rank)
    centred = layer.Sub(layer.x, layer.ReduceMean(layer.x, axes=axes))
    if not p.normalize_variance:
        return centred
    return layer.Div(centred, layer.affine(layer.Sqrt(layer.ReduceMean(layer.Sqr(centred), axes=axes)), 1, p.eps))


@translates("Interp", bottoms=range(1, 3))
def interpolate(layer: Layer) -> str:
    """DeepLab's: bilinear, with the corners aligned. The factors apply to the steps between pixels."""
    p = layer.definition.interp_param
    need(not p.pad_beg and not p.pad_end, "pad_beg and pad_end are not supported")
    need(min(p.shrink_factor, p.zoom_factor) > 0, "its factors must be positive")
    if len(layer.bottoms) == 2:
        sizes = layer.Shape(layer.bottoms[1], axes=[2, 3])
    elif p.HasField("shrink_factor") or p.HasField("zoom_factor"):
        need(not p.height and not p.width, "it has both a size and a factor")
        one, shrink, zoom = (layer.constant([value], INT64) for value in (1, p.shrink_factor, p.zoom_factor))
        steps = layer.Div(layer.Sub(layer.Shape(layer.x, axes=[2, 3]), one), shrink)
        sizes = layer.Add(layer.Mul(steps, zoom), one)
    else:
        need(min(p.height, p.width) > 0, "it needs a height and a width, or a factor")
        sizes = layer.constant([p.height, p.width], INT64)
    return layer.Interpolate(layer.x, sizes, axes=[2, 3], mode="linear", coordinate_transformation_mode="align_corners")
