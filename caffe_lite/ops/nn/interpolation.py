"""Resizing along any axes, by ONNX's rules."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Action, Kernel, Spec, arg, in_python, register, require
from caffe_lite.ops.engines.copies import to_channels_first
from caffe_lite.ops.nn.resizing import scaled
from caffe_lite.ops.nn.window import SIZE_LIMIT, ImageOperator
from caffe_lite.ops.schema.dtypes import FLOAT32, INT64, Array
from caffe_lite.ops.schema.reading import distinct_axes

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_CHOICES = {
    "mode": ("nearest", "linear", "cubic"),
    "nearest_mode": tuple(_ROUNDINGS),
    "keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
    "coordinate_transformation_mode": (
        *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
        *("tf_half_pixel_for_nn", "tf_crop_and_resize"),
    ),
}


class Stretch(NamedTuple):
    """One axis: `size` items become `steps`, by a factor if one was given. `window` is for cropping."""

    size: int
    steps: int
    scale: float | None = None
    window: tuple[float, float] = (0, 1)

    @property
    def width(self) -> float:
        """What `steps` would be if it weren't a whole number."""
        return self.steps if self.scale is None else self.size * self.scale


@register()
class Interpolate(ImageOperator):
    """ONNX's Resize. `target` holds a float32 factor, or else an int64 size, for each of `axes`.

    `roi` holds the starts and then the ends for `tf_crop_and_resize`, as shares of each axis. In NHWC order `axes` and
    `target` still speak of the channels as axis 1.
    """

    inputs = "X target roi?"

    axes: tuple[int, ...] = arg((), "The axes that `target` is for; all by default.")
    mode: str = arg("nearest", "`nearest`, `linear` or `cubic`.")
    coordinate_transformation_mode: str = arg("half_pixel", "How output positions map to the input, as in ONNX.")
    nearest_mode: str = arg("round_prefer_floor", "Or `round_prefer_ceil`, `floor` or `ceil`.")
    keep_aspect_ratio_policy: str = arg("stretch", "Or `not_larger` or `not_smaller`, to use one factor for all sizes.")
    antialias: bool = arg(False, "Widen the linear or cubic filter by the factor when shrinking.")
    cubic_coeff_a: float = arg(-0.75, "The cubic filter's coefficient.")
    exclude_outside: bool = arg(False, "Give no weight to taps outside the input, instead of repeating its edge.")
    extrapolation_value: float = arg(0.0, "What `tf_crop_and_resize` gives outside the input.")

    def check_arguments(self) -> None:
        super().check_arguments()
        for name, choices in _CHOICES.items():
            require(getattr(self, name) in choices, f"{name} must be one of {', '.join(choices)}")
        self.crops = self.coordinate_transformation_mode == "tf_crop_and_resize"

    def _steps_and_scales(self, sizes: list[int], target: Spec) -> list[tuple[int, float | None]]:
        wanted = target.flat_items()
        if target.dtype == FLOAT32:
            return [(scaled(size, scale), scale) for size, scale in zip(sizes, wanted)]
        require(all(0 <= count < SIZE_LIMIT for count in wanted), f"the sizes {wanted} are negative or too large")
        require(all(size or not count for size, count in zip(sizes, wanted)), "an empty axis cannot grow")
        if self.keep_aspect_ratio_policy == "stretch" or not (sizes and all(sizes)):
            return [(count, None) for count in wanted]
        choose = min if self.keep_aspect_ratio_policy == "not_larger" else max
        scale = choose(count / size for size, count in zip(sizes, wanted))
        return [(int(size * scale + 0.5), scale) for size in sizes]

    def stretches(self, x: Spec, target: Spec, roi: Spec | None = None) -> list[Stretch]:
        """For each of X's axes."""
        x.expect(FLOAT32, min_rank=2 if self.channels_last else 1)
        places = to_channels_first(x.rank) if self.channels_last else range(x.rank)
        axes = [places[axis] for axis in distinct_axes(x, self.axes or range(x.rank))]
        target.expect(FLOAT32, INT64, shape=[len(axes)])
        bounds = [0] * len(axes) + [1] * len(axes)
        if self.crops and roi is not None:
            roi.expect(FLOAT32, shape=[len(bounds)])
            require(np.isfinite(bounds := roi.value.tolist()).all(), f"{roi} must be finite")
        found = [Stretch(size, size) for size in x.shape]
        widths = self._steps_and_scales([x.shape[axis] for axis in axes], target)
        for axis, width, *window in zip(axes, widths, bounds, bounds[len(axes) :]):
            found[axis] = Stretch(x.shape[axis], *width, (window[0], window[1]))
        return found

    def infer(self, x: Spec, *others: Spec) -> Spec:
        return Spec(axis.steps for axis in self.stretches(x, *others))

    def positions(self, axis: Stretch) -> Array:
        """Where each output item lies in the input."""
        size, count, width, (start, end) = axis.size, axis.steps, axis.width, axis.window
        at, kind = np.arange(count, dtype=float), self.coordinate_transformation_mode
        if kind in ("align_corners", "tf_crop_and_resize"):
            if count == 1:
                return np.full(1, (start + end) * (size - 1) / 2 * self.crops)
            return np.linspace(start * (size - 1), end * (size - 1), count)
        if kind == "pytorch_half_pixel" and count == 1:
            return at
        shift = size / 2 * (1 - count / width) if kind == "half_pixel_symmetric" else 0
        centres: Array = (at + 0.5 * (kind != "asymmetric")) * size / width + shift
        return centres if kind in ("asymmetric", "tf_half_pixel_for_nn") else centres - 0.5

    def nearest(self, axis: Stretch) -> Array:
        """Rounding to float32 first keeps a factor such as 0.6 from moving a position that is meant to be whole."""
        rounded = _ROUNDINGS[self.nearest_mode](self.positions(axis).astype(FLOAT32).astype(float))
        return rounded.clip(0, axis.size - 1).astype(INT64)

    def taps(self, axis: Stretch) -> tuple[Array, Array]:
        """The input's positions and their weights, as [steps, taps]."""
        if self.mode == "nearest":
            return self.nearest(axis)[:, None], np.ones((axis.steps, 1))
        shrink = min(axis.width / axis.size, 1) if self.antialias else 1
        reach, a = math.ceil((1 if self.mode == "linear" else 2) / shrink), self.cubic_coeff_a
        at = self.positions(axis).clip(-1, axis.size)[:, None]
        places = np.floor(at) + np.arange(1 - reach, reach + 1)
        d = np.abs(places - at) * shrink
        weights = np.maximum(1 - d, 0)
        if self.mode == "cubic":
            weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a * (d < 2))
        if self.exclude_outside:
            weights *= (places >= 0) & (places < axis.size)
        return places.clip(0, axis.size - 1).astype(INT64), weights / weights.sum(1, keepdims=True)

    def _in_general(self, x: Array, axes: list[Stretch]) -> Array:
        outside = np.zeros((), bool)
        for index, axis in enumerate(axes):
            positions, along = self.positions(axis), (-1, *[1] * (x.ndim - index - 1))
            if not np.array_equal(positions, np.arange(axis.size)):
                places, weights = self.taps(axis)
                x = np.sum([x.take(at, index) * share.reshape(along) for at, share in zip(places.T, weights.T)], 0)
                outside = outside | ((positions < 0) | (positions > axis.size - 1)).reshape(along)
        return np.where(outside & self.crops, self.extrapolation_value, x).astype(FLOAT32)

    def cpu(self, x: Spec, *others: Spec) -> Kernel | Action:
        axes = [axis._replace(size=int(axis.size), steps=int(axis.steps)) for axis in self.stretches(x, *others)]
        if not all(axis.steps for axis in axes):
            return Kernel()
        moved = [at for at, axis in enumerate(axes) if not np.array_equal(self.positions(axis), np.arange(axis.size))]
        first = min([*moved, x.rank - 2])
        plain = self.mode == "nearest" or (self.mode == "linear" and not self.antialias)
        if not plain or self.crops or first < 0 or max(moved, default=0) > first + 1:
            return in_python(np.errstate(all="ignore")(lambda array, *_: self._in_general(array, axes)))
        pair = axes[first : first + 2]
        sizes = pair[0].size, pair[1].size, x.size_from(first + 2)
        if self.mode == "nearest":
            return nn.Regrid(*sizes, self.nearest(pair[0]), self.nearest(pair[1]))
        (down, rows), (across, columns) = (np.modf(self.positions(axis).clip(0, axis.size - 1)) for axis in pair)
        return nn.Bilinear(
            *sizes, rows.astype(INT64), down.astype(FLOAT32), columns.astype(INT64), across.astype(FLOAT32)
        )

    def flops(self, x: Spec, *others: Spec) -> int:
        return {"nearest": 0, "linear": 6, "cubic": 16}[self.mode] * self.infer(x, *others).size
