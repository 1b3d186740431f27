"""Resizing along any axes, by ONNX's rules."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Kernel, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.copies import plain_copy, to_channels_first
from caffe_lite.ops.nn.resizing import scaled
from caffe_lite.ops.nn.window import SIZE_LIMIT, ImageOperator
from caffe_lite.ops.schema.dtypes import FLOAT32, INT64
from caffe_lite.ops.schema.reading import distinct_axes

_CHOICES = {
    "mode": ("nearest", "linear", "cubic"),
    "nearest_mode": nn.ROUNDINGS,
    "keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
    "coordinate_transformation_mode": nn.TRANSFORMATIONS,
}


class Stretch(NamedTuple):
    """One axis: `size` items become `steps`, by a factor if one was given. `window` is for cropping."""

    size: int
    steps: int
    scale: float | None = None
    window: tuple[float, float] = (0, 1)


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

    def _moves(self, axis: Stretch) -> bool:
        by_corners = self.crops or self.coordinate_transformation_mode == "align_corners"
        return axis.window != (0, 1) or not (by_corners or axis.scale in (None, 1)) or axis.steps != axis.size

    def _positions(self, axis: Stretch) -> nn.Stretched:
        kind = self.coordinate_transformation_mode
        return nn.Stretched(axis.size, axis.steps, kind, self.nearest_mode, axis.scale or 0, *axis.window)

    def moved(self, x: Spec, *others: Spec) -> dict[int, nn.Stretched]:
        """The axes that change."""
        return {at: self._positions(axis) for at, axis in enumerate(self.stretches(x, *others)) if self._moves(axis)}

    def resampler(self, positions: nn.Stretched, inner: int) -> nn.Resample:
        return nn.Resample(positions, inner, self.mode, self.antialias, self.cubic_coeff_a, self.exclude_outside)

    def cpu(self, x: Spec, *others: Spec) -> Kernel:
        y = self.infer(x, *others)
        if y.size == 0:
            return Kernel()
        moved = self.moved(x, *others)
        if not moved:
            return plain_copy(x.size)
        first = min(*moved, x.rank - 2)
        plain = self.mode == "nearest" or (self.mode == "linear" and not self.antialias)
        if plain and not self.crops and first >= 0 and max(moved) <= first + 1:
            down, across = (moved.get(at) or nn.Positions(x.shape[at], x.shape[at]) for at in (first, first + 1))
            return (nn.Regrid if self.mode == "nearest" else nn.Bilinear)(down, across, x.size_from(first + 2))
        pipeline = Pipeline([x, *others], [y])
        for at, positions in moved.items():
            resized = y if at == max(moved) else Spec([*y.shape[: at + 1], *x.shape[at + 1 :]])
            pipeline.add(self.resampler(positions, x.size_from(at + 1)), [x], [resized])
            x = resized
        if self.crops:
            for at, positions in moved.items():
                pipeline.add(nn.Extrapolate(positions, y.size_from(at + 1), self.extrapolation_value), [], [y])
        return pipeline.kernel()

    def flops(self, x: Spec, *others: Spec) -> int:
        return {"nearest": 0, "linear": 6, "cubic": 16}[self.mode] * self.infer(x, *others).size
