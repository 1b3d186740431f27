"""Gradients of taking items by indices, masks and rank."""

from __future__ import annotations

from caffe_lite._ext.ops import tensor
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import BOOL, BYTES, FLOAT32, INDICES, REALS
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule
from caffe_lite.ops.tensor.indexing import Gather
from caffe_lite.ops.tensor.views import Identity


@register()
class BatchGatherGradient(Gather):
    """The dense gradient of Gather or BatchGather: each slice of `data` gets the sum of those taken from it.

    Only the shape of `data` is used. With axis 0, it makes a sparse gradient dense.
    """

    inputs = "data indices dgathered"
    outputs = "ddata"
    axis: int = arg(1, "The axis that was indexed.")

    def infer(self, data: Spec, indices: Spec, dy: Spec) -> Spec:  # type: ignore[override]
        gathered = super().infer(data, indices)
        dy.expect(*REALS, shape=gathered.shape if data.size else None)
        return Spec(data.shape, dy.dtype)

    def cpu(self, data: Spec, indices: Spec, dy: Spec) -> Kernel:  # type: ignore[override]
        return tensor.GatherGradient(data.axis(self.axis), self.wraps, self.match_outer)

    def flops(self, data: Spec, indices: Spec, dy: Spec) -> int:
        return dy.size


@gradient_rule("BatchGather")
def _batch_gather(g: Backward) -> None:
    g.add("BatchGatherGradient", [*g.x, g.dy()], [g.dx()], inherit=True, axis=None)


@gradient_rule("IndexSelect")
def _index_select(g: Backward) -> None:
    g.add("BatchGatherGradient", [*g.x, g.dy()], [g.dx()], axis=g.forward.axis, wrap_indices=False)


@register()
class CopyRowsToTensorGradient(Identity):
    """Copies dY. It is for training nets that Caffe2 saved; the rule here also zeroes the rows that were replaced."""

    inputs = "dY"
    outputs = "dX"


@gradient_rule("CopyRowsToTensor")
def _copy_rows(g: Backward) -> None:
    replaced = f"{g.y[0]}_grad_replaced"
    g.add("ConstantFill", [g.x[2]], [g.dx(2)], value=0.0)
    g.add("CopyRowsToTensor", [g.dy(), g.x[1], g.dx(2)], [g.dx(0)])
    g.add("Sub", [g.dy(), g.dx(0)], [replaced])
    g.add("ReduceFrontSum", [replaced], [g.dx(2)])


@gradient_of("BooleanMask")
class BooleanMaskGradient(Operator):
    """The gradient of BooleanMask: the rows of `dkept` where `mask` is true, and zeros elsewhere."""

    inputs = "mask dkept"
    outputs = "ddata"

    def infer(self, mask: Spec, dy: Spec) -> Spec:
        mask.expect(BOOL, rank=1)
        dy.expect(min_rank=1)
        require(dy.dtype != BYTES, "bytes have no gradient")
        return Spec([mask.size, *dy.shape[1:]], dy.dtype)

    def cpu(self, mask: Spec, dy: Spec) -> Kernel:
        return tensor.MaskGradient()


@gradient_rule("BooleanUnmask")
def _unmask(g: Backward) -> None:
    """A position belongs to the first mask that is true there."""
    own, taken = f"_{g.y[0]}_own", f"_{g.y[0]}_taken"
    g.add("BooleanMask", [g.dy(), g.x[0]], [g.dx(1)])
    for index in range(2, len(g.x), 2):
        g.add("Or", [taken if index > 2 else g.x[0], g.x[index - 2]], [taken])
        g.add("GT", [g.x[index], taken], [own])
        g.add("BooleanMask", [g.dy(), own], [g.dx(index + 1)])


@gradient_rule("Where", "Conditional")
def _where(g: Backward) -> None:
    zeros = f"{g.y[0]}_grad_zeros"
    g.add("ConstantFill", [g.dy()], [zeros], value=0.0)
    g.add(g.definition.type, [g.x[0], g.dy(), zeros], [g.dx(1)], inherit=True)
    g.add(g.definition.type, [g.x[0], zeros, g.dy()], [g.dx(2)], inherit=True)


@gradient_of("TopK")
class TopKGradient(Operator):
    """The gradient of TopK: zeros in the shape of X, with `dvalues` at `indices` along the axis."""

    inputs = "dvalues indices X"
    outputs = "dX"
    axis: int = arg(-1, "As for TopK.")

    def infer(self, dy: Spec, indices: Spec, x: Spec) -> Spec:
        axis = x.axis(self.axis)
        dy.expect(FLOAT32, rank=x.rank)
        dy.expect(shape=[*x.shape[:axis], dy.shape[axis], *x.shape[axis + 1 :]])
        indices.expect(*INDICES, shape=dy.shape)
        return Spec(x.shape)

    def cpu(self, dy: Spec, indices: Spec, x: Spec) -> Kernel:
        return tensor.TopKGradient(x.axis(self.axis))


@gradient_of("FlexibleTopK")
class FlexibleTopKGradient(Operator):
    """The gradient of FlexibleTopK: zeros in the shape of X, with each row's `k` of `dvalues` at their `indices`."""

    inputs = "X k dvalues indices"
    outputs = "dX"

    def infer(self, x: Spec, k: Spec, dy: Spec, indices: Spec) -> Spec:
        x.expect(min_rank=1)
        k.expect(*INDICES)
        require(k.size == x.size_to(-1), f"{k} must have one item for each row of {x}")
        dy.expect(FLOAT32, rank=1)
        indices.expect(*INDICES, shape=dy.shape)
        return Spec(x.shape)

    def cpu(self, *inputs: Spec) -> Kernel:
        return tensor.FlexibleTopKGradient()
