"""The arguments that all image operators share, and the geometry of a sliding window."""

from __future__ import annotations

from enum import IntEnum

from caffe_lite.ops import Operator, OperatorError, Spec, arg, require
from caffe_lite.ops.engines.layers.base import Axis
from caffe_lite.ops.schema.sizes import ceil_div, is_positive, maximum

# Keeps every product of a window's sizes within what the kernels' integers hold.
SIZE_LIMIT = 1 << 24


class LegacyPad(IntEnum):
    NOT_SET = 0
    VALID = 1
    SAME = 2
    CAFFE_POOLING = 3
    # ONNX's rules, which Caffe2 lacks.
    SAME_UPPER = 4
    SAME_LOWER = 5
    CEIL_MODE = 6


_SAME = LegacyPad.SAME, LegacyPad.SAME_UPPER, LegacyPad.SAME_LOWER


class ImageOperator(Operator):
    """An operator on a batch of images with any number of spatial dimensions, in either order."""

    order: str = arg("NCHW", "`NCHW` (channels first) or `NHWC` (channels last).")

    def check_arguments(self) -> None:
        require(self.order.upper() in ("NCHW", "NHWC"), f"order must be NCHW or NHWC, not {self.order!r}")

    @property
    def channels_last(self) -> bool:
        return self.order.upper() == "NHWC"

    def split_shape(self, x: Spec) -> tuple[int, int, tuple[int, ...]]:
        """The batch size, the channels and the spatial sizes."""
        x.expect(min_rank=2)
        if self.channels_last:
            return x.shape[0], x.shape[-1], x.shape[1:-1]
        return x.shape[0], x.shape[1], x.shape[2:]

    def join_shape(self, batch: int, channels: int, sizes: tuple[int, ...]) -> tuple[int, ...]:
        return (batch, *sizes, channels) if self.channels_last else (batch, channels, *sizes)

    def all_but_channels(self, x: Spec) -> set[int]:
        """The axes that a bias is repeated along."""
        return set(range(x.rank)) - {x.rank - 1 if self.channels_last else 1}


class WindowOperator(ImageOperator):
    """As in Caffe2, the `_h` and `_w` arguments count only as a pair, and the four `pad_` ones only all together."""

    kernel: int | None = arg(None, "The window's size in every dimension.")
    kernel_h: int | None = arg(None, "The window's height.")
    kernel_w: int | None = arg(None, "The window's width.")
    kernels: tuple[int, ...] = arg((), "The window's size in each dimension.")
    stride: int | None = arg(None, "The step in every dimension; 1 by default.")
    stride_h: int | None = arg(None, "The step down.")
    stride_w: int | None = arg(None, "The step across.")
    strides: tuple[int, ...] = arg((), "The step in each dimension.")
    dilation: int | None = arg(None, "The distance between the window's taps in every dimension; 1 by default.")
    dilation_h: int | None = arg(None, "The distance between rows of taps.")
    dilation_w: int | None = arg(None, "The distance between columns of taps.")
    dilations: tuple[int, ...] = arg((), "The distance between taps in each dimension.")
    pad: int | None = arg(None, "The padding on every side; 0 by default.")
    pad_t: int | None = arg(None, "The padding at the top.")
    pad_l: int | None = arg(None, "The padding at the left.")
    pad_b: int | None = arg(None, "The padding at the bottom.")
    pad_r: int | None = arg(None, "The padding at the right.")
    pads: tuple[int, ...] = arg((), "The padding before each dimension, then after each.")
    legacy_pad: int = arg(
        0,
        "1: none (VALID). 2: enough for size / stride steps (SAME). 3: round up, as Caffe pools. "
        "4, 5 and 6: ONNX's SAME_UPPER, SAME_LOWER and ceil_mode.",
    )

    def check_arguments(self) -> None:
        super().check_arguments()
        require(0 <= self.legacy_pad < len(LegacyPad), f"legacy_pad must be from 0 to 6, not {self.legacy_pad}")

    def setting(self, name: str, count: int, default: int, sides: str = "hw") -> tuple[int, ...]:
        """`count` values from whichever form of an argument was given."""
        values: tuple[int, ...] = getattr(self, f"{name}s")
        if not values and (single := getattr(self, name)) is not None:
            values = (single,) * count
        elif not values:
            by_side = tuple([getattr(self, f"{name}_{side}") for side in sides])
            values = (default,) * count if None in by_side else by_side
        if len(values) != count:
            raise OperatorError(f"{name} has {len(values)} values, but the input's dimensions call for {count}")
        if values and not 0 <= min(values) <= max(values) < SIZE_LIMIT:
            raise OperatorError(f"{name} {list(values)} is negative or too large")
        return values

    def paddings(self, dimensions: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Before and after each dimension."""
        pads = self.setting("pad", 2 * dimensions, 0, "tlbr")
        automatic = self.legacy_pad in (LegacyPad.VALID, *_SAME)
        require(not (automatic and any(pads)), "padding cannot be given together with legacy_pad VALID or SAME")
        return pads[:dimensions], pads[dimensions:]

    def axes(self, sizes: tuple[int, ...], kernels: tuple[int, ...] | None = None) -> tuple[Axis, ...]:
        """The window on an image of these sizes. `kernels` overrides the arguments."""
        count = len(sizes)
        kernels = self.setting("kernel", count, 0) if kernels is None else kernels
        strides, dilations = self.setting("stride", count, 1), self.setting("dilation", count, 1)
        for name, values in (("kernel", kernels), ("stride", strides), ("dilation", dilations)):
            if not all(values):
                raise OperatorError(f"{name} must be given and positive, not {list(values)}")
        return tuple(map(self._axis, sizes, kernels, strides, dilations, *self.paddings(count)))

    def _axis(self, size: int, kernel: int, stride: int, dilation: int, before: int, after: int) -> Axis:
        span = (kernel - 1) * dilation + 1
        if self.legacy_pad in _SAME:
            steps = ceil_div(size, stride)
            total = (steps - 1) * stride + span - size
            before = (maximum(total, 0) + (self.legacy_pad == LegacyPad.SAME_LOWER)) // 2
            if self.legacy_pad == LegacyPad.SAME:  # a stride beyond the window skips the first items
                before -= maximum(-total, 0) // 2
            return Axis(size, steps, kernel, stride, dilation, before)
        if self.legacy_pad in (LegacyPad.CAFFE_POOLING, LegacyPad.CEIL_MODE):
            is_caffe = self.legacy_pad == LegacyPad.CAFFE_POOLING
            steps = ceil_div(size + before + (before if is_caffe else after) - span, stride) + 1
            if before > 0 or not is_caffe:  # the last window may not start in the padding
                steps -= is_positive((steps - 1) * stride - size - before + 1)
        else:
            steps = (size + before + after - span) // stride + 1
        if steps <= 0:
            raise OperatorError(
                f"a window that spans {span} doesn't fit in a size of {size} padded by {before} and {after}"
            )
        return Axis(size, steps, kernel, stride, dilation, before)
