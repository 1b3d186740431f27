"""Cutting and padding along any axes, by ONNX's rules."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from caffe_lite._ext.ops import nn, tensor
from caffe_lite._ext.ops.engines import Constant, StridedCopy
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import BYTES, INT64, Array
from caffe_lite.ops.schema.reading import Run, distinct_axes, integers_of, single_value
from caffe_lite.ops.schema.sizes import LARGEST, ceil_div, is_fixed, maximum, same


def _sliced(size: int, start: int, end: int, step: int) -> Run:
    """A bound is moved to the edge under a guard, which leaves the usual case a plain expression."""
    backwards = int(step < 0)
    start, end = (at + size if at < 0 else at for at in (start, end))
    start, end = min(max(start, 0), size - backwards), min(max(end, -backwards), size - backwards)
    distance = start - end if backwards else end - start
    if distance < 0 or abs(step) > LARGEST:
        return Run(start, int(distance > 0))
    length = ceil_div(distance, abs(step))
    return Run(start, length, 1 if is_fixed(length) and length <= 1 else step)


@register()
class StridedSlice(Operator):
    """Takes `starts[i]:ends[i]:steps[i]` along axis `axes[i]`; by default along the leading axes, in steps of 1.

    A negative bound counts from the end, as in Python, and a bound beyond the axis moves to its edge.
    """

    inputs = "X starts ends axes? steps?"

    def runs(self, x: Spec, *vectors: Spec) -> list[Run]:
        starts, ends, *others = map(integers_of, vectors)
        axes = others[0] if others else list(range(len(starts)))
        steps = others[1] if len(others) > 1 else [1] * len(starts)
        require(len(starts) == len(ends) == len(axes) == len(steps), "starts, ends, axes and steps differ in length")
        require(all(steps), "a step cannot be 0")
        runs = [Run(0, size) for size in x.shape]
        for axis, start, end, step in zip(distinct_axes(x, axes), starts, ends, steps):
            runs[axis] = _sliced(x.shape[axis], start, end, step)
        return runs

    def infer(self, x: Spec, *vectors: Spec) -> Spec:
        return Spec([run.length for run in self.runs(x, *vectors)], x.dtype)

    def cpu(self, x: Spec, *vectors: Spec) -> Kernel:
        y, pairs = self.infer(x, *vectors), list(zip(self.runs(x, *vectors), x.strides))
        offset = sum(taken.start * stride for taken, stride in pairs)
        return StridedCopy(y.shape, [taken.step * stride for taken, stride in pairs], y.strides, offset)


@register()
class PadTensor(Operator):
    """Pads a tensor of any rank. `pads` holds the amounts before each of `axes`, and then those after each.

    A negative amount crops, before anything is added. `value` is one item of X's dtype, and zero by default.
    """

    inputs = "X pads value?"

    axes: tuple[int, ...] = arg((), "The axes that `pads` is for; all by default.")
    mode: str = arg("constant", "`constant`, `edge`, `reflect` (mirror about the edge) or `wrap` (repeat the tensor).")

    def check_arguments(self) -> None:
        modes = ("constant", "edge", "reflect", "wrap")
        require(self.mode in modes, f"mode must be constant, edge, reflect or wrap, not {self.mode!r}")

    def sides(self, x: Spec, pads: Spec) -> list[tuple[int, Run, int]]:
        """For each axis: the items added before, the positions that are kept, and the items added after."""
        axes = distinct_axes(x, self.axes) or list(range(x.rank))
        pads.expect(shape=[2 * len(axes)])
        amounts, sides = integers_of(pads), [(0, Run(0, size), 0) for size in x.shape]
        for axis, before, after in zip(axes, amounts, amounts[len(axes) :]):
            start, end = maximum(-before, 0), x.shape[axis] - maximum(-after, 0)
            size = x.shape[axis] + before + after
            require(size >= 0, f"it crops more than there is of axis {axis} of {x}")
            fed = self.mode == "constant" or start < end or max(before, after) <= 0
            require(fed, f"axis {axis} of {x} has no items to make a border from")
            kept = maximum(before, 0), Run(start, end - start), maximum(after, 0)
            sides[axis] = kept if start <= end else (size, Run(0, 0), 0)
        return sides

    def item(self, x: Spec, value: Spec | None) -> Array:
        return np.array(0 if value is None else single_value(value, x.dtype), x.dtype)

    def infer(self, x: Spec, pads: Spec, value: Spec | None = None) -> Spec:
        require(x.dtype != BYTES, f"{x} must hold numbers")
        self.item(x, value)
        return Spec([before + kept.length + after for before, kept, after in self.sides(x, pads)], x.dtype)

    def _has_short_borders(self, before: int, kept: Run, after: int) -> bool:
        """Whether each is one strided run of the kept items."""
        return self.mode == "edge" or (before < kept.length and after < kept.length)

    def _borders(self, y: Spec, axis: int, sizes: list[int], start: int, before: int) -> Iterator[Kernel]:
        """Copies within Y, which extend along an axis the block of these sizes that begins at item `start`."""
        length, stride = sizes[axis], y.strides[axis]
        step, first, second = {
            "edge": (0, 0, length - 1),
            "reflect": (-1, before, length - 2),
            "wrap": (1, length - before, 0),
        }[self.mode]
        strides = [*y.strides[:axis], step * stride, *y.strides[axis + 1 :]]
        for count, source, target in ((before, first, -before), (y.shape[axis] - before - length, second, length)):
            shape = [*sizes[:axis], count, *sizes[axis + 1 :]]
            yield StridedCopy(shape, strides, y.strides, start + source * stride, start + target * stride)

    def cpu(self, x: Spec, pads: Spec, value: Spec | None = None) -> Kernel:
        y, sides = self.infer(x, pads, value), self.sides(x, pads)
        if y.size == 0:
            return Kernel()
        pipeline = Pipeline([x, pads] if value is None else [x, pads, value], [y])
        changed = [
            axis
            for axis, (before, kept, after) in enumerate(sides)
            if not (same(before, 0) and same(after, 0) and same(kept.length, x.shape[axis]))
        ]
        if self.mode == "constant" or all(self._has_short_borders(*sides[axis]) for axis in changed):
            source = sum(kept.start * stride for (_, kept, _), stride in zip(sides, x.strides))
            target = sum(before * stride for (before, _, _), stride in zip(sides, y.strides))
            if self.mode == "constant":
                pipeline.add(Constant(self.item(x, value)), [], [y])
            sizes = [kept.length for _, kept, _ in sides]
            pipeline.add(StridedCopy(sizes, x.strides, y.strides, source, target), [x], [y])
            for axis in changed if self.mode != "constant" else ():
                for border in self._borders(y, axis, sizes, target, sides[axis][0]):
                    pipeline.add(border, [y], [y])
                sizes[axis], target = y.shape[axis], target - sides[axis][0] * y.strides[axis]
            return pipeline.kernel()
        for axis in changed:
            before, kept, after = sides[axis]
            indices = Spec([y.shape[axis]], INT64)
            padded = y if axis == changed[-1] else Spec([*y.shape[: axis + 1], *x.shape[axis + 1 :]], x.dtype)
            pipeline.add(nn.Padded(kept.length, before, after, self.mode, kept.start), [], [indices])
            pipeline.add(tensor.Gather(axis, False, False), [x, indices], [padded])
            x = padded
        return pipeline.kernel()
