"""Gradients of joining, splitting, transposing, slicing and tiling."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops.engines import Constant, StridedCopy
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, register, require
from caffe_lite.ops.engines.broadcast import padded
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.schema.dtypes import BYTES, NUMBERS
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule
from caffe_lite.ops.tensor import strided


@gradient_rule("Concat", "DepthConcat")
def _concat(g: Backward) -> None:
    sizes = g.y[1] if len(g.y) > 1 else f"_{g.y[0]}_dims"
    if len(g.y) == 1:
        g.add("Concat", g.x, [f"_{g.y[0]}_again", sizes], inherit=True)
    g.add("Split", [g.dy(), sizes], [g.dx(index) for index in range(len(g.x))], inherit=True, split=None)


@gradient_rule("Split", "DepthSplit")
def _split(g: Backward) -> None:
    pieces = [g.dy_or_zeros(index) for index in range(len(g.y))]
    g.add("Concat", pieces, [g.dx(), f"_{g.dx()}_dims"], inherit=True)


@gradient_rule("Transpose")
def _transpose(g: Backward) -> None:
    axes = g.forward.axes
    g.add("Transpose", [g.dy()], [g.dx()], axes=sorted(range(len(axes)), key=axes.__getitem__) or None)


@gradient_of("Slice")
class SliceGradient(strided.Slice):
    """The gradient of Slice: zeros in the shape of X, with dY where the slice was."""

    inputs = "X starts? ends? dY"
    outputs = "dX"

    def infer(self, x: Spec, *others: Spec) -> Spec:
        *bounds, dy = others
        dy.expect(shape=super().infer(x, *bounds).shape)
        require(dy.dtype != BYTES, "bytes have no gradient")
        return Spec(x.shape, dy.dtype)

    def cpu(self, x: Spec, *others: Spec) -> Kernel:
        *bounds, dy = others
        dx = self.infer(x, *others)
        pipeline = Pipeline([x, *others], [dx])
        pipeline.add(Constant(np.zeros(1, dx.dtype)), [], [dx])
        pipeline.add(StridedCopy(dy.shape, dy.strides, dx.strides, 0, self.offset(x, *bounds)), [dy], [dx])
        return pipeline.kernel()


class _TilingGradient(Operator):
    outputs = "dX"

    def loops(self, dy: Spec, *others: Spec) -> list[tuple[int, int]]:
        """The repeats and the size of X, for each axis of dY."""
        raise NotImplementedError

    def infer(self, dy: Spec, *others: Spec) -> Spec:
        dy.expect(*NUMBERS)
        return Spec([size for _, size in self.loops(dy, *others)], dy.dtype)

    def cpu(self, dy: Spec, *others: Spec) -> Kernel:
        copies = Spec([count for loop in self.loops(dy, *others) for count in loop], dy.dtype)
        dx = self.infer(dy, *others)
        pipeline = Pipeline([dy, *others], [dx])
        pipeline.add(reduce("sum", copies, range(0, copies.rank, 2)), [dy], [dx])
        return pipeline.kernel()

    def flops(self, dy: Spec, *_: Spec) -> int:
        return dy.size


@gradient_of("Tile")
class TileGradient(_TilingGradient, strided.Tile):
    """The gradient of Tile: the sum of the copies in dY."""

    inputs = "dY tiles? axis?"

    def loops(self, dy: Spec, *others: Spec) -> list[tuple[int, int]]:
        repeats = self.repeats(dy, *others)
        fits = all(times > 0 and size % times == 0 for times, size in zip(repeats, dy.shape))
        require(fits, f"{dy} is not {repeats} copies of a tensor")
        return [(times, size // times) for times, size in zip(repeats, dy.shape)]


@register()
class ExpandGradient(_TilingGradient):
    """The gradient of Expand: dY, summed down to the shape of X."""

    inputs = "dY X"

    def loops(self, dy: Spec, *others: Spec) -> list[tuple[int, int]]:
        pairs = list(zip(dy.shape, padded(others[0].shape, dy.rank)))
        fits = others[0].rank <= dy.rank and all(size in (1, whole) for whole, size in pairs)
        require(fits, f"{others[0]} cannot be broadcast to {dy}")
        return [(whole if size == 1 else 1, size) for whole, size in pairs]

    def infer(self, dy: Spec, *others: Spec) -> Spec:
        return Spec(others[0].shape, super().infer(dy, *others).dtype)


@gradient_rule("Expand")
def _expand(g: Backward) -> None:
    g.add("ExpandGradient", [g.dy(), g.x[0]], [g.dx()])


@gradient_of("NumpyTile")
class NumpyTileGradient(_TilingGradient):
    """The gradient of NumpyTile: the sum of the copies in dY. Only the shape of X is used."""

    inputs = "dY X"

    def loops(self, dy: Spec, *others: Spec) -> list[tuple[int, int]]:
        others[0].expect(rank=dy.rank)
        loops = [(whole // max(size, 1), size) for whole, size in zip(dy.shape, others[0].shape)]
        require(tuple(times * size for times, size in loops) == dy.shape, f"{dy} is not made of copies of {others[0]}")
        return loops
