"""Import rules for convolution and pooling."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing.builder import FLOAT, NetDraft, as_is, imports, table
from caffe_lite.ops.engines.layers.base import Axis
from caffe_lite.ops.nn.window import LegacyPad
from caffe_lite.ops.schema.dtypes import FLOAT32, INT8, UINT8

Ints = Sequence[int]
MOST_TAPS = 1024
_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
_WINDOW = ("auto_pad", "pads", "strides", "dilations", "ceil_mode")  # the attributes that rules hand to Window


@dataclass
class Window:
    """The attributes that convolution and pooling share, with their defaults filled in."""

    x: Term
    kernels: Ints
    auto_pad: str = "NOTSET"
    pads: Ints = ()
    strides: Ints = ()
    dilations: Ints = ()
    ceil_mode: int = 0

    def __post_init__(self) -> None:
        count = self.count = len(self.kernels)
        need(self.auto_pad in _AUTO_PADS, f"unsupported auto_pad {self.auto_pad!r}")
        self.same = self.auto_pad.startswith("SAME")
        self.pads = self.pads if self.pads and self.auto_pad == "NOTSET" else [0] * 2 * count
        self.strides, self.dilations = self.strides or [1] * count, self.dilations or [1] * count
        lengths = (len(self.pads), len(self.strides), len(self.dilations))
        need(lengths == (2 * count, count, count), "its attributes differ in length")
        least = min(*self.kernels, *self.strides, *self.dilations, 1)
        need(least > 0, "its kernel, strides and dilations must be positive")
        self.spans = [(kernel - 1) * dilation + 1 for kernel, dilation in zip(self.kernels, self.dilations)]

    def halves(self, total: int) -> tuple[int, int]:
        """Before and after; only SAME_UPPER puts the odd one after."""
        small = max(total, 0) // 2
        return (small, total - small) if self.auto_pad == "SAME_UPPER" or total < 0 else (total - small, small)

    def axis(self, at: int, size: int) -> tuple[Axis, int]:
        """The window's path, and the padding that the node declares after it."""
        stride, span, before, after = self.strides[at], self.spans[at], self.pads[at], self.pads[self.count + at]
        if self.same:
            before, after = self.halves(max((-(-size // stride) - 1) * stride + span - size, 0))
        room = size + before + after - span
        steps = room // stride + 1
        if self.ceil_mode and self.auto_pad == "NOTSET":
            steps += room % stride > 0
            steps -= (steps - 1) * stride >= size + before
        need(steps > 0, f"a window that spans {span} doesn't fit in a size of {size}")
        return Axis(size, steps, self.kernels[at], stride, self.dilations[at], before), after

    def axes(self) -> list[tuple[Axis, int]]:
        return [self.axis(at, self.x.fixed(2 + at)) for at in range(self.count)]

    def arguments(self) -> dict[str, object]:
        """For an operator here. Plain padding, which Caffe2 knows, stands in where the image's size allows."""
        found: dict[str, object] = {"kernels": self.kernels, "strides": self.strides, "dilations": self.dilations}
        if self.same and max(self.strides) == 1:
            halves = [self.halves(span - 1) for span in self.spans]
            return found | {"pads": [before for before, _ in halves] + [after for _, after in halves]}
        if not self.same and not (self.ceil_mode and self.auto_pad == "NOTSET"):
            return found | {"pads": self.pads}
        if None not in self.x.dims[2:]:
            return found | {"pads": self.reaching_pads()}
        if self.same:
            return found | {"legacy_pad": LegacyPad[self.auto_pad]}
        return found | {"legacy_pad": LegacyPad.CEIL_MODE, "pads": self.pads}

    def reaching_pads(self) -> list[int]:
        axes = [axis for axis, _ in self.axes()]
        return [axis.before for axis in axes] + [max(axis.reach - axis.before - axis.size, 0) for axis in axes]

    def sized(self, y: Term) -> Term:
        """Gives a pool's result its shape, since older opsets' inference counts a window too many in `ceil_mode`."""
        if self.x.shape is not None and y.element is not None:
            steps = [size and self.axis(at, size)[0].steps for at, size in enumerate(self.x.shape[2:])]
            y.shape = (*self.x.shape[:2], *steps)
        return y

    def taps(self, b: NetDraft, x: Term, outside: float) -> list[Term]:
        """For each place in the window, what it meets at every step."""
        need(math.prod(self.kernels) <= MOST_TAPS, f"with these settings a window has at most {MOST_TAPS} places")
        padded = b.PadTensor(x, self.reaching_pads(), b.constant(outside, x.dtype), axes=range(-self.count, 0))
        axes = self.axes()
        found = []
        for starts in itertools.product(*(range(0, axis.span, axis.dilation) for axis, _ in axes)):
            ends = [start + axis.reach - axis.span + 1 for start, (axis, _) in zip(starts, axes)]
            found.append(b.StridedSlice(padded, starts, ends, range(-self.count, 0), self.strides))
        return found

    def pools_natively(self) -> bool:
        return max(self.dilations) == 1 and all(pad < kernel for pad, kernel in zip(self.pads, [*self.kernels] * 2))


def _kernels(w: Term, kernel_shape: Ints) -> Ints:
    return kernel_shape or [w.fixed(axis) for axis in range(2, w.rank)]


@imports("Conv", attributes=_WINDOW)
def conv(
    b: NetDraft, x: Term, w: Term, bias: Term | None = None, *, group: int = 1, kernel_shape: Ints = (), **settings: Any
) -> Term:
    return b.Conv(x, w, bias, group=group, **Window(x, _kernels(w, kernel_shape), **settings).arguments())


@imports("ConvTranspose", attributes=_WINDOW)
def conv_transpose(
    b: NetDraft,
    x: Term,
    w: Term,
    bias: Term | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    **settings: Any,
) -> Term:
    window = Window(x, _kernels(w, kernel_shape), **settings)
    count, sides = window.count, list(window.pads)
    extra = list(output_padding or [0] * count)
    if output_shape or window.same:
        for at, (stride, span) in enumerate(zip(window.strides, window.spans)):
            surplus = x.fixed(2 + at) * stride - output_shape[at - count] if output_shape else 0
            sides[at], after = window.halves(surplus + extra[at] + span - stride)
            sides[count + at], extra[at] = max(after, 0), extra[at] + max(-after, 0)
    arguments = {"kernels": window.kernels, "strides": window.strides, "dilations": window.dilations}
    return b.ConvTranspose(x, w, bias, group=group, pads=sides, adjs=extra, **arguments)


@imports("MaxPool", (FLOAT32, INT8, UINT8), _WINDOW)
def max_pool(b: NetDraft, x: Term, *, kernel_shape: Ints, storage_order: int = 0, **settings: Any) -> list[Term]:
    window, x = Window(x, kernel_shape, **settings), b.cast(x, FLOAT32)
    y = b.MaxPool(x, **window.arguments()) if window.pools_natively() else b.Max(*window.taps(b, x, -math.inf))
    if not any(b.expected[1:]) or None in x.dims[2:]:
        return [window.sized(y)]
    sizes = [x.fixed(axis) for axis in range(2, x.rank)]
    places = b.constant(np.arange(math.prod(sizes)).reshape(sizes, order="F" if storage_order else "C").astype("i8"))
    indices = b.constant(np.int64(0))
    for values, at in list(zip(window.taps(b, x, math.nan), window.taps(b, places, 0)))[::-1]:
        indices = b.where(b.EQ(values, y), at, indices)
    planes = b.count_along(b.size(x, 0), 0, x.rank) * b.size(x, 1) + b.count_along(b.size(x, 1), 1, x.rank)
    return [window.sized(y), window.sized(indices + planes * math.prod(sizes))]


@imports("AveragePool", attributes=_WINDOW)
def average_pool(b: NetDraft, x: Term, *, kernel_shape: Ints, count_include_pad: int = 0, **settings: Any) -> Term:
    """What `ceil_mode` adds beyond the declared padding doesn't count, as in PyTorch and ONNX Runtime.

    In a dilated window, which PyTorch lacks, it does: ONNX's own test says so.
    """
    window = Window(x, kernel_shape, **settings)
    counts_padding = bool(count_include_pad) and (window.same or any(window.pads))
    if window.pools_natively() and not (counts_padding and window.ceil_mode):
        return window.sized(b.AveragePool(x, count_include_pad=counts_padding, **window.arguments()))
    counts = []
    for axis, after in window.axes():
        at = np.arange(axis.steps)[:, None] * axis.stride + np.arange(0, axis.span, axis.dilation) - axis.before
        end = axis.reach if max(window.dilations) > 1 else axis.size + after
        counts.append((at < end if count_include_pad else (at >= 0) & (at < axis.size)).sum(1))
    return window.sized(b.Sum(*window.taps(b, x, 0)) / functools.reduce(np.multiply.outer, counts).astype(FLOAT32))


@imports("LpPool", attributes=_WINDOW)
def power_pool(b: NetDraft, x: Term, *, kernel_shape: Ints, p: int = 2, **settings: Any) -> Term:
    window = Window(x, kernel_shape, **settings)
    return window.sized(b.LpPool(x, p=p, **window.arguments()))


table(
    FLOAT,
    GlobalAveragePool=as_is("AveragePool", global_pooling=1),
    GlobalMaxPool=as_is("MaxPool", global_pooling=1),
    GlobalLpPool=lambda b, x, p=2: b.LpPool(x, p=p, global_pooling=1),
)
