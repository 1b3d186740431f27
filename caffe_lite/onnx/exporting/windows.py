"""Export rules for the operators that slide a window over images."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from caffe_lite.onnx.draft import END, Size, Term, need
from caffe_lite.onnx.exporting.builder import Graph, Rule, exports
from caffe_lite.ops.engines.copies import to_channels_first, to_channels_last
from caffe_lite.ops.nn.pooling import Pool
from caffe_lite.ops.nn.window import LegacyPad
from caffe_lite.ops.schema.dtypes import FLOAT32


def channels_first(g: Graph, op: Any, x: Term) -> Term:
    return g.transpose(x, to_channels_first(x.rank)) if op.channels_last else x


def in_either_order(rule: Callable[..., Term | Sequence[Term]]) -> Rule:
    """For a rule that takes its first input, and gives its first output, with the channels first."""

    @functools.wraps(rule)
    def ordered(g: Graph, op: Any, x: Term, *others: Term) -> list[Term]:
        results = rule(g, op, channels_first(g, op, x), *others)
        y, *rest = [results] if isinstance(results, Term) else results
        return [g.transpose(y, to_channels_last(y.rank)) if op.channels_last else y, *rest]

    return ordered


def window_of(g: Graph, op: Any, x: Term, kernels: Sequence[int]) -> tuple[Term, dict[str, Any]]:
    """The node's attributes, and its input: SAME padding with a stride beyond the kernel crops that first."""
    count = x.rank - 2
    strides, dilations = op.setting("stride", count, 1), op.setting("dilation", count, 1)
    need(all((*kernels, *strides, *dilations)), "its kernel, stride and dilation must be positive")
    before, after = op.paddings(count)
    spans = [(kernel - 1) * dilation + 1 for kernel, dilation in zip(kernels, dilations)]
    settings = {"kernel_shape": kernels, "strides": strides, "dilations": dilations if max(dilations) > 1 else None}
    if op.legacy_pad in (LegacyPad.SAME_UPPER, LegacyPad.SAME_LOWER):
        return x, settings | {"auto_pad": LegacyPad(op.legacy_pad).name}
    if op.legacy_pad == LegacyPad.CEIL_MODE and isinstance(op, Pool) and not op.count_include_pad:
        return x, settings | {"pads": before + after, "ceil_mode": 1}
    if op.legacy_pad <= LegacyPad.VALID:
        return x, settings | {"pads": before + after}
    if None in x.dims[2:] and (op.legacy_pad == LegacyPad.CAFFE_POOLING or max(strides) > 1):
        overlaps = all(stride <= span for stride, span in zip(strides, spans))
        if op.legacy_pad == LegacyPad.SAME and overlaps and max(dilations) == 1:
            return x, settings | {"auto_pad": "SAME_UPPER"}
        rounds_up = isinstance(op, Pool) and not op.count_include_pad
        if op.legacy_pad == LegacyPad.CAFFE_POOLING and overlaps and rounds_up:
            return x, settings | {"pads": before * 2, "ceil_mode": 1}
    any_size = op.legacy_pad == LegacyPad.SAME and max(strides) == 1
    axes = op.axes(tuple(1 if any_size else x.fixed(2 + at) for at in range(count)), tuple(kernels))
    for at, axis in enumerate(axes):
        x = g.cut(x, 2 + at, -axis.before) if axis.before < 0 else x
    pads = [axis.before for axis in axes] + [axis.reach - axis.before - axis.size for axis in axes]
    return x, settings | {"pads": [max(pad, 0) for pad in pads]}


@exports("Conv", "Conv1D", "Conv2D", "Conv3D", "ConvRelu")
@in_either_order
def conv(g: Graph, op: Any, x: Term, w: Term, bias: Term | None = None) -> Term:
    w = channels_first(g, op, w)
    x, settings = window_of(g, op, x, [w.fixed(axis) for axis in range(2, w.rank)])
    y = g.Conv(x, w, bias, group=op.group, **settings)
    return g.Relu(y) if op.activation else y


@exports("ConvTranspose")
@in_either_order
def conv_transpose(g: Graph, op: Any, x: Term, w: Term, bias: Term | None = None) -> Term:
    count, w = x.rank - 2, channels_first(g, op, w)
    settings = {"strides": op.setting("stride", count, 1), "dilations": op.setting("dilation", count, 1)}
    (before, after), extra = op.paddings(count), op.setting("adj", count, 0)
    if all(more < stride for more, stride in zip(extra, settings["strides"])):
        return g.ConvTranspose(x, w, bias, group=op.group, pads=before + after, output_padding=extra, **settings)
    pads = [0, 0, *(-pad for pad in before), 0, 0, *(more - pad for more, pad in zip(extra, after))]
    y = g.Pad(g.ConvTranspose(x, w, group=op.group, **settings), pads)
    return y + g.along(bias, 1, x.rank) if bias else y


@exports(*(f"{kind}Pool{sides}" for kind in ("Max", "Average") for sides in ("", "1D", "2D", "3D")))
@in_either_order
def pool(g: Graph, op: Any, x: Term) -> Term:
    kind = "AveragePool" if op.average else "MaxPool"
    if op.global_pooling:
        return g.node(f"Global{kind}", [x], 1)[0]
    x, settings = window_of(g, op, x, op.setting("kernel", x.rank - 2, 0))
    need(not settings["dilations"], "pooling takes no dilation")
    return g.node(kind, [x], 1, count_include_pad=op.count_include_pad or None, **settings)[0]


@exports("DilatedMaxPool", "DilatedAveragePool")
def dilated_pool(g: Graph, op: Any, x: Term) -> list[Term]:
    count, is_mean = x.rank - 2, op.type == "DilatedAveragePool"
    kernels, strides, dilations = (op.setting(name, count, 1) for name in ("kernel", "stride", "dilation"))
    before, after = op.paddings(count)
    need(not is_mean or max(dilations) == 1, "opset 18 has no dilated average")
    need(op.legacy_pad not in (LegacyPad.SAME, LegacyPad.CAFFE_POOLING), f"legacy_pad {op.legacy_pad} is unsupported")
    settings = {"count_include_pad": op.count_include_pad} if is_mean else {"dilations": dilations}
    if op.legacy_pad in (LegacyPad.SAME_UPPER, LegacyPad.SAME_LOWER):
        settings["auto_pad"] = LegacyPad(op.legacy_pad).name
    else:
        settings |= {"pads": before + after, "ceil_mode": int(op.legacy_pad == LegacyPad.CEIL_MODE)}
    kind = op.type.removeprefix("Dilated")
    return g.node(kind, [x], op.output_count, kernel_shape=kernels, strides=strides, **settings)


@exports("LpPool")
@in_either_order
def power_pool(g: Graph, op: Any, x: Term) -> Term:
    powers = g.Pow(g.Abs(x), op.p)
    if op.global_pooling:
        return g.Pow(g.reduce("Sum", powers, range(2, x.rank), keepdims=True), 1 / op.p)
    powers, settings = window_of(g, op, powers, op.setting("kernel", x.rank - 2, 0))
    ones = g.filled([channels := x.fixed(1), 1, *settings["kernel_shape"]], 1, FLOAT32)
    return g.Pow(g.Conv(powers, ones, group=channels, **settings), 1 / op.p)


def _patches(g: Graph, op: Any, image: Term) -> tuple[Term, dict[str, Any], int]:
    kernels = op.setting("kernel", 2, 0)
    need(op.legacy_pad <= LegacyPad.CAFFE_POOLING, f"legacy_pad {op.legacy_pad} is unsupported here")
    need(op.legacy_pad != LegacyPad.SAME or None not in image.dims[2:], "SAME padding needs a fixed size here")
    return *window_of(g, op, image, kernels), math.prod(kernels)


@exports("Im2Col")
@in_either_order
def image_to_columns(g: Graph, op: Any, x: Term) -> Term:
    x, settings, taps = _patches(g, op, x)
    (top, left, bottom, right), dilations = settings["pads"], settings["dilations"] or (1, 1)
    padded, (down, across) = g.Pad(x, [0, 0, top, left, 0, 0, bottom, right]), settings["kernel_shape"]
    parts, tap_axis = [], 1 if op.channels_last else 2
    for row, column in (divmod(tap, across) for tap in range(taps)):
        starts = [row * dilations[0], column * dilations[1]]
        ends = [(at + 1 - size) * step or END for at, size, step in zip((row, column), (down, across), dilations)]
        parts.append(g.Unsqueeze(g.Slice(padded, starts, ends, [2, 3], settings["strides"]), [tap_axis]))
    stack = g.Concat(*parts, axis=tap_axis)
    batch, one, other, *steps = g.sizes(stack)
    return g.reshape(stack, [batch, one * other, *steps])


@exports("Col2Im")
def columns_to_image(g: Graph, op: Any, x: Term, like: Term) -> Term:
    like = channels_first(g, op, like)
    image, settings, taps = _patches(g, op, like)
    need(image is like, "SAME padding with a stride beyond the kernel has no ONNX form")
    batch, channels, *sizes = g.sizes(like)
    shape: list[Size] = [batch, channels * taps, -1]
    if op.channels_last:
        x = g.transpose(g.reshape(x, [batch, -1, taps, channels]), [0, 3, 2, 1])
    y = g.Col2Im(g.reshape(x, shape), g.vector(sizes), settings.pop("kernel_shape"), **settings)
    return g.transpose(g.shaped(y, [batch, channels, *sizes]), to_channels_last(4) if op.channels_last else range(4))
