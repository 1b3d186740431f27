"""IndexSelect."""

from __future__ import annotations

from caffe_lite._ext.ops import tensor
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.dtypes import INDICES


@register()
class IndexSelect(Operator):
    """Takes the slices of X at `indices` [k] along an axis, as PyTorch's `index_select`. Its gradient is dense.

    Unlike in Gather, a negative index is an error, as is any index into an empty axis.
    """

    inputs = "X indices"
    axis: int = arg(0, "The axis that is indexed.")
    dim: int | None = arg(None, "Another name for `axis`.")
    wraps = match_outer = False  # as for Gather, whose kernels it uses

    def check_arguments(self) -> None:
        if self.dim is not None:
            repeated = any(given.name == "axis" for given in self.definition.arg)
            require(not repeated or self.axis == self.dim, f"axis is {self.axis}, but dim is {self.dim}")
            self.axis = self.dim

    def infer(self, x: Spec, indices: Spec) -> Spec:
        axis = x.axis(self.axis)
        indices.expect(*INDICES, rank=1)
        require(x.shape[axis] or not indices.size, f"axis {axis} of {x} is empty, so every index is out of range")
        return Spec([*x.shape[:axis], indices.size, *x.shape[axis + 1 :]], x.dtype)

    def cpu(self, x: Spec, indices: Spec) -> Kernel:
        return tensor.Gather(x.axis(self.axis), self.wraps, self.match_outer)
