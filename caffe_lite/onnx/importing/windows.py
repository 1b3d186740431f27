"""Import rules for convolution and pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing.builder import FLOAT, NetDraft, as_is, imports, table
from caffe_lite.onnx.inference import check_rank
from caffe_lite.ops.nn.window import LegacyPad
from caffe_lite.ops.schema.dtypes import FLOAT32, INT8, INT64, NUMBERS, REALS, UINT8

Ints = Sequence[int]
_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
WINDOW = ("auto_pad", "pads", "strides", "dilations", "ceil_mode")  # the attributes that rules hand to Window


@dataclass(eq=False)
class Window:
    """The attributes that convolution and pooling share, with their defaults filled in.

    Without `kernels`, filters of a free size tell them when the model runs.
    """

    x: Term
    kernels: Ints
    auto_pad: str = "NOTSET"
    pads: Ints = ()
    strides: Ints = ()
    dilations: Ints = ()
    ceil_mode: int = 0

    def __post_init__(self) -> None:
        count = self.count = len(self.kernels) or self.x.rank - 2
        need(self.auto_pad in _AUTO_PADS, f"unsupported auto_pad {self.auto_pad!r}")
        self.same, self.rounds_up = self.auto_pad.startswith("SAME"), self.ceil_mode and self.auto_pad == "NOTSET"
        self.pads = self.pads if self.pads and self.auto_pad == "NOTSET" else [0] * 2 * count
        self.strides, self.dilations = self.strides or [1] * count, self.dilations or [1] * count
        lengths = (len(self.pads), len(self.strides), len(self.dilations))
        need(lengths == (2 * count, count, count), "its attributes differ in length")
        least = min(*self.kernels, *self.strides, *self.dilations, 1)
        need(least > 0, "its kernel, strides and dilations must be positive")
        self.spans = [(kernel - 1) * dilation + 1 for kernel, dilation in zip(self.kernels, self.dilations)]

    def before(self, total: Any) -> Any:
        """The first part of a padding that isn't negative. Only SAME_UPPER puts the odd one after."""
        return total // 2 if self.auto_pad == "SAME_UPPER" else (total + 1) // 2

    def sides(self, at: int, size: int) -> tuple[int, int]:
        """The padding before and after an axis that gives as many steps without any rule."""
        stride, span, before, after = self.strides[at], self.spans[at], self.pads[at], self.pads[self.count + at]
        if self.same:
            total = max((-(-size // stride) - 1) * stride + span - size, 0)
            return self.before(total), total - self.before(total)
        last = -(-(size + before + after - span) // stride) * stride
        last -= stride * (last >= size + before)
        need(last >= 0, f"a window that spans {span} doesn't fit in a size of {size}")
        return before, max(last + span - before - size, 0)

    def geometry(self) -> dict[str, object]:
        return {"kernels": self.kernels or None, "strides": self.strides, "dilations": self.dilations}

    def arguments(self) -> dict[str, object]:
        """For an operator here."""
        if self.same:
            return self.geometry() | {"legacy_pad": LegacyPad[self.auto_pad]}
        return self.geometry() | {"pads": self.pads, "legacy_pad": LegacyPad.CEIL_MODE if self.rounds_up else None}

    def plain_arguments(self) -> dict[str, object]:
        """The same with plain padding, which Caffe2 knows, where the sizes allow."""
        if not self.kernels or not (self.same or self.rounds_up):
            return self.arguments()
        sizes = [1] * self.count if self.same and max(self.strides) == 1 else self.x.dims[2:]
        sides = [self.sides(at, size) for at, size in enumerate(sizes) if size is not None]
        if len(sides) < self.count:
            return self.arguments()
        return self.geometry() | {"pads": [before for before, _ in sides] + [after for _, after in sides]}

    def is_tuned(self) -> bool:
        """Whether MaxPool and AveragePool take it."""
        return max(self.dilations) == 1 and all(pad < kernel for pad, kernel in zip(self.pads, [*self.kernels] * 2))


def _kernels(w: Term, kernel_shape: Ints) -> Ints:
    if kernel_shape or w.shape is None or None in w.shape[2:]:
        return kernel_shape
    return [size or 0 for size in w.shape[2:]]


def conv_arguments(x: Term, w: Term, *, group: int = 1, kernel_shape: Ints = (), **settings: Any) -> dict[str, Any]:
    return {"group": group, **Window(x, _kernels(w, kernel_shape), **settings).plain_arguments()}


@imports("Conv", attributes=WINDOW)
def conv(
    b: NetDraft, x: Term, w: Term, bias: Term | None = None, *, group: int = 1, kernel_shape: Ints = (), **settings: Any
) -> Term:
    return b.Conv(x, w, bias, **conv_arguments(x, w, group=group, kernel_shape=kernel_shape, **settings))


def _per_channel(b: NetDraft, y: Term, bias: Term | None) -> Term:
    return y + b.reshape(bias, [b.size(y, 1), *[1] * (y.rank - 2)]) if bias else y


@imports("ConvTranspose", attributes=WINDOW)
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
    count, arguments = window.count, {"group": group, **window.geometry()}
    extra = list(output_padding or [0] * count)
    if not output_shape and not window.same:
        return b.ConvTranspose(x, w, bias, pads=window.pads, adjs=extra, **arguments)
    totals: list[Any] = []  # how much longer each axis would be without padding
    for at, (stride, dilation) in enumerate(zip(window.strides, window.dilations)):
        kernel = window.kernels[at] if window.kernels else b.size(w, 2 + at)
        surplus = b.size(x, 2 + at) * stride - output_shape[at - count] if output_shape else 0
        totals.append(surplus + extra[at] + (kernel - 1) * dilation + 1 - stride)
    if all(isinstance(total, int) and more - total <= step for total, more, step in zip(totals, extra, window.strides)):
        before = [window.before(max(total, 0)) for total in totals]
        after = [max(total, 0) - first for total, first in zip(totals, before)]
        extra = [more + max(-total, 0) for more, total in zip(extra, totals)]
        return b.ConvTranspose(x, w, bias, pads=before + after, adjs=extra, **arguments)
    total = b.vector(totals)
    first = window.before(b.Max(total, [0] * count))
    pads = b.Concat(0 - first, first - total, axis=0)
    y = b.PadTensor(b.ConvTranspose(x, w, adjs=extra, **arguments), pads, axes=range(2, 2 + count))
    return _per_channel(b, b.shaped(y, [-1] * (2 + count)), bias)


@imports("DeformConv", attributes=WINDOW)
def deformable_conv(
    b: NetDraft,
    x: Term,
    w: Term,
    offsets: Term,
    bias: Term | None = None,
    mask: Term | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Ints = (),
    **settings: Any,
) -> Term:
    window = Window(x, _kernels(w, kernel_shape), **settings)
    need(window.kernels, "filters of a free size call for the attribute kernel_shape")
    patches = b.DeformedPatches(x, offsets, mask, offset_group=offset_group, **window.arguments())
    (batch, _, *steps), (outputs, channels, *_) = b.sizes(patches), b.sizes(w)
    depth = channels * math.prod(window.kernels)
    filters = b.reshape(w, [group, outputs // group, depth])
    y = b.BatchMatMul(filters, b.reshape(patches, [batch, group, depth, b.product(steps)]), broadcast=1)
    return _per_channel(b, b.reshape(y, [batch, outputs, *steps]), bias)


@imports("MaxPool", (FLOAT32, INT8, UINT8), WINDOW)
def max_pool(b: NetDraft, x: Term, *, kernel_shape: Ints, storage_order: int = 0, **settings: Any) -> list[Term]:
    window, dtype, x = Window(x, kernel_shape, **settings), x.dtype, b.as_levels(x)
    if not any(b.expected[1:]):
        if window.is_tuned():
            return [b.from_levels(b.MaxPool(x, **window.plain_arguments()), dtype)]
        return [b.DilatedMaxPool(x, **window.arguments())]
    rank = window.count + 2
    x = b.shaped(b.Copy(x), [-1] * rank) if x.shape is None else x
    y, indices = b.node("DilatedMaxPool", [x], 2, **window.arguments())
    if storage_order:
        sizes, order = b.sizes(x), [0, 1, *range(rank - 1, 1, -1)]
        places = b.transpose(b.reshape(b.count_along(b.product(sizes)), [sizes[at] for at in order]), order)
        indices = b.Gather(b.reshape(places, [-1]), indices)
    return [y, indices]


@imports("AveragePool", attributes=WINDOW)
def average_pool(b: NetDraft, x: Term, *, kernel_shape: Ints, count_include_pad: int = 0, **settings: Any) -> Term:
    window = Window(x, kernel_shape, **settings)
    counts_padding = bool(count_include_pad) and (window.same or any(window.pads))
    if window.is_tuned() and not (counts_padding and window.ceil_mode):
        return b.AveragePool(x, count_include_pad=counts_padding, **window.plain_arguments())
    return b.DilatedAveragePool(x, count_include_pad=count_include_pad, **window.arguments())


@imports("LpPool", attributes=WINDOW)
def power_pool(b: NetDraft, x: Term, *, kernel_shape: Ints, p: int = 2, **settings: Any) -> Term:
    return b.LpPool(x, p=p, **Window(x, kernel_shape, **settings).plain_arguments())


@imports("MaxUnpool", REALS, WINDOW)
def unpool(
    b: NetDraft, x: Term, indices: Term, shape: Term | None = None, *, kernel_shape: Ints, **settings: Any
) -> Term:
    window, sizes = Window(x, kernel_shape, **settings), b.sizes(x)
    for at, (kernel, stride) in enumerate(zip(kernel_shape, window.strides)):
        sizes[2 + at] = (sizes[2 + at] - 1) * stride + kernel - window.pads[at] - window.pads[window.count + at]
    zeros = b.shaped(b.Expand(b.constant(0, x.dtype), shape or b.vector(sizes)), [-1] * x.rank)
    return b.ResizeLike(b.ScatterAssign(b.reshape(zeros, [-1]), indices, x), zeros)


@imports("Col2Im", NUMBERS, WINDOW)
def fold_patches(
    b: NetDraft, x: Term, image: Term, block: Term, *, pads: Ints = (), strides: Ints = (), dilations: Ints = ()
) -> Term:
    """Adds rows of all channels to their pixels in the padded image, which is then cropped."""
    count = image.dims[0] or block.dims[0] or len(strides or dilations) or len(pads) // 2
    need(count, "the number of its spatial dimensions is not known in advance")
    window = Window(x, [1] * check_rank(count), pads=pads, strides=strides, dilations=dilations)
    padded, kernels = b.reshape(image, [count]) + window.pads[:count] + window.pads[count:], b.reshape(block, [count])
    steps = (padded - (kernels - 1) * window.dilations - 1 + window.strides) // window.strides
    sides, kernel_sides, step_counts = (
        [b.cut(v, 0, at, at + 1) for at in range(count)] for v in (padded, kernels, steps)
    )
    pixels = b.constant(0, INT64)
    for at in range(count):
        taps = b.count_along(kernel_sides[at], at, 2 * count) * window.dilations[at]
        pixels = pixels * sides[at] + taps + b.count_along(step_counts[at], count + at, 2 * count) * window.strides[at]
    batch, places, length = b.size(x, 0), b.product(kernel_sides), b.product(step_counts)
    planes = batch * (channels := b.vector([b.size(x, 1)]) // places)
    rows = b.transpose(b.reshape(b.reshape(x, [batch, channels * places, length]), [planes, places * length]), [1, 0])
    zeros = b.shaped(b.Expand(b.constant(0, x.dtype), b.vector([b.product(sides), planes])), [-1, -1])
    sums = b.ScatterND(zeros, b.reshape(pixels, [places * length, 1]), rows, reduction="add")
    y = b.reshape(b.transpose(sums, [1, 0]), [batch, channels, *sides])
    return b.PadTensor(y, [-pad for pad in window.pads], axes=range(2, 2 + count)) if any(pads) else y


table(
    FLOAT,
    GlobalAveragePool=as_is("AveragePool", global_pooling=1),
    GlobalMaxPool=as_is("MaxPool", global_pooling=1),
    GlobalLpPool=lambda b, x, p=2: b.LpPool(x, p=p, global_pooling=1),
)
