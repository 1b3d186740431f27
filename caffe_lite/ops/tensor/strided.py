"""Operators that are one strided copy: transposing, slicing, tiling and broadcasting."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite._ext.ops.engines import StridedCopy
from caffe_lite.ops import Kernel, Operator, OperatorError, Spec, arg, register, require
from caffe_lite.ops.engines.broadcast import padded
from caffe_lite.ops.engines.copies import transpose, transposed
from caffe_lite.ops.schema.dtypes import INDICES
from caffe_lite.ops.schema.reading import Run, integers_of, single_value
from caffe_lite.ops.schema.sizes import same


@register()
class Transpose(Operator):
    """Reorders the dimensions: the output's dimension i is the input's `axes[i]`."""

    axes: tuple[int, ...] = arg((), "Each of the input's axes once. By default, all in reverse.")

    def permutation(self, x: Spec) -> Sequence[int]:
        axes = self.axes or range(x.rank)[::-1]
        require(sorted(axes) == list(range(x.rank)), f"axes {list(axes)} must name each axis of {x} once")
        return axes

    def infer(self, x: Spec) -> Spec:
        return transposed(x, self.permutation(x))

    def cpu(self, x: Spec) -> Kernel:
        return transpose(x, self.permutation(x))


@register()
class Slice(Operator):
    """Takes the items from `starts` up to `ends` along the leading axes, and all of any others.

    A bound of -1 is the end of the axis, -2 is one item before that, and so on; one past the end means the end.
    The bounds are both arguments or both inputs.
    """

    inputs = "X starts? ends?"
    starts: tuple[int, ...] | None = arg(None, "The first position along each axis.")
    ends: tuple[int, ...] | None = arg(None, "The position after the last.")

    def _ranges(self, x: Spec, *bounds: Spec) -> list[Run]:
        starts, ends = map(integers_of, bounds) if len(bounds) == 2 else (self.starts, self.ends)
        if starts is None or ends is None or len(bounds) == 1:
            raise OperatorError("it needs `starts` and `ends`, both as arguments or both as inputs")
        if not len(starts) == len(ends) <= x.rank:
            raise OperatorError(f"{len(starts)} starts and {len(ends)} ends don't suit {x}")
        ranges = [Run(0, size) for size in x.shape]
        for axis, (size, *given) in enumerate(zip(x.shape, starts, ends)):
            start, end = (at + size + 1 if at < 0 else min(at, size) for at in given)
            if not 0 <= start <= end and size == 0:
                start = end = 0
            require(0 <= start <= end, f"axis {axis} of {x} has no slice from {given[0]} to {given[1]}")
            ranges[axis] = Run(start, end - start)
        return ranges

    def infer(self, x: Spec, *bounds: Spec) -> Spec:
        return Spec([run.length for run in self._ranges(x, *bounds)], x.dtype)

    def cpu(self, x: Spec, *bounds: Spec) -> Kernel:
        y = self.infer(x, *bounds)
        return StridedCopy(y.shape, x.strides, y.strides, self.offset(x, *bounds))

    def offset(self, x: Spec, *bounds: Spec) -> int:
        """Where in X the slice starts, in items."""
        return sum(taken.start * stride for taken, stride in zip(self._ranges(x, *bounds), x.strides))


class Tiling(Operator):
    def repeats(self, x: Spec, *others: Spec) -> list[int]:
        """For each axis of the output. `x` is taken to have leading dimensions of 1 for any that it lacks."""
        raise NotImplementedError

    def _loops(self, x: Spec, *others: Spec) -> list[tuple[int, int]]:
        """The repeats and the input's size, for each axis of the output."""
        repeats = self.repeats(x, *others)
        for times in repeats:
            require(times >= 0, f"it cannot repeat a tensor {times} times")
        return list(zip(repeats, (1,) * (len(repeats) - x.rank) + x.shape))

    def infer(self, x: Spec, *others: Spec) -> Spec:
        return Spec([times * size for times, size in self._loops(x, *others)], x.dtype)

    def as_copy(self, x: Spec, *others: Spec) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
        """The shape, the source's strides and the target's, with an axis of repeats before each of the input's."""
        loops = self._loops(x, *others)
        source, target = Spec(size for _, size in loops), Spec(count for loop in loops for count in loop)
        return target.shape, [step for stride in source.strides for step in (0, stride)], target.strides

    def cpu(self, x: Spec, *others: Spec) -> Kernel:
        return StridedCopy(*self.as_copy(x, *others))


@register()
class Tile(Tiling):
    """Joins copies of a tensor along one axis. Inputs of one integer each take the place of the arguments."""

    inputs = "X tiles? axis?"
    tiles: int | None = arg(None, "The number of copies; required unless an input gives it.")
    axis: int = arg(0, "The axis, which may count from the end.")

    def repeats(self, x: Spec, *others: Spec) -> list[int]:
        given = [single_value(spec, *INDICES) for spec in others]
        tiles = given[0] if given else self.tiles
        axis = given[1] if len(given) > 1 else self.axis
        if tiles is None:
            raise OperatorError("it needs `tiles`, as an argument or as an input")
        repeats = [1] * x.rank
        repeats[x.axis(axis)] = tiles
        return repeats


@register()
class NumpyTile(Tiling):
    """Joins `repeats[i]` copies of a tensor along each axis i."""

    inputs = "X repeats"

    def repeats(self, x: Spec, *others: Spec) -> list[int]:
        others[0].expect(shape=[x.rank])
        return integers_of(others[0])


@register()
class Expand(Tiling):
    """Broadcasts a tensor against the vector of sizes `shape`, as NumPy would. A size of -1 keeps the tensor's."""

    inputs = "X shape"

    def repeats(self, x: Spec, *others: Spec) -> list[int]:
        wanted = integers_of(others[0])
        rank = max(x.rank, len(wanted))
        repeats = []
        for size, goal in zip(padded(x.shape, rank), padded(wanted, rank)):
            keeps = same(goal, 1) or goal == -1 or (not same(size, 1) and size == goal)
            if not keeps and (goal < 0 or (size != 1 and goal > 1)):
                raise OperatorError(f"{x} cannot be broadcast against {wanted}")
            repeats.append(goal if not keeps and size == 1 else 1)
        return repeats
