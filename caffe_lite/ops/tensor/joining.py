"""Concatenating tensors, and splitting them again."""

from __future__ import annotations

from caffe_lite._ext.ops import tensor
from caffe_lite.ops import Kernel, Operator, OperatorError, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import INDICES, INT32

_CHANNEL_AXES = {"NCHW": 1, "NHWC": 3}


class _AlongAxis(Operator):
    axis: int | None = arg(None, "The axis, which may count from the end. By default, the channels of `order`.")
    order: str | None = arg(None, 'Instead of `axis`: "NCHW" (the default) means axis 1, and "NHWC" axis 3.')
    add_axis: bool = arg(False, "Whether the pieces lack the axis, each being one step along it. Needs `axis`.")

    def check_arguments(self) -> None:
        require(self.axis is None or self.order is None, "give `axis` or `order`, not both")
        order = (self.order or "NCHW").upper()
        require(order in _CHANNEL_AXES, f"order must be NCHW or NHWC, not {self.order!r}")
        self.add_axis = self.add_axis and self.axis is not None
        self.given_axis = _CHANNEL_AXES[order] if self.axis is None else self.axis


@register("Concat", "DepthConcat")
class Concat(_AlongAxis):
    """Joins tensors of one dtype, whose shapes differ only along the axis.

    `split_info` is an int32 vector of the inputs' sizes along it, which Split takes to undo the join.
    """

    inputs = "X+"
    outputs = "joined split_info?"

    def canonical_axis(self, x: Spec) -> int:
        """The output's axis, counted from the front, where `x` is any input."""
        if self.add_axis and self.given_axis < 0:
            require(self.given_axis >= -x.rank - 1, f"axis {self.given_axis} is out of range for {x}")
            return self.given_axis + x.rank + 1
        return x.axis(self.given_axis, past_end=self.add_axis)

    def infer(self, first: Spec, *others: Spec) -> tuple[Spec, Spec]:
        axis = self.canonical_axis(first)
        after = axis if self.add_axis else axis + 1
        for x in others:
            alike = x.dtype == first.dtype and x.rank == first.rank
            if not alike or x.shape[:axis] != first.shape[:axis] or x.shape[after:] != first.shape[after:]:
                raise OperatorError(f"{x} cannot be joined to {first} along axis {axis}")
        sizes = self.sizes(first, *others)
        require(self.output_count == 1 or all(size < 2**31 for size in sizes), "a size is too large for split_info")
        return Spec([*first.shape[:axis], sum(sizes), *first.shape[after:]], first.dtype), Spec([len(sizes)], INT32)

    def sizes(self, *inputs: Spec) -> list[int]:
        axis = self.canonical_axis(inputs[0])
        return [1 if self.add_axis else x.shape[axis] for x in inputs]

    def cpu(self, *inputs: Spec) -> Kernel:
        rows = inputs[0].size_to(self.canonical_axis(inputs[0]))
        return tensor.Interleave(rows, self.sizes(*inputs), splitting=False)


@register("Split", "DepthSplit")
class Split(_AlongAxis):
    """Cuts a tensor along the axis into one piece for each output.

    The pieces' sizes come from the second input, or from the argument `split`, or are equal.
    """

    inputs = "X split?"
    outputs = "pieces+"
    split: tuple[int, ...] = arg((), "The size of each piece, unless an input gives them.")

    def infer(self, x: Spec, split: Spec | None = None) -> list[Spec]:
        axis = x.axis(self.given_axis)
        sizes = self._sizes(x.shape[axis], split)
        if len(sizes) != self.output_count or any(size < 0 for size in sizes) or sum(sizes) != x.shape[axis]:
            raise OperatorError(f"axis {axis} of {x} cannot be split into {self.output_count} pieces of sizes {sizes}")
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        return [Spec([*before, *([] if self.add_axis else [size]), *after], x.dtype) for size in sizes]

    def _sizes(self, total: int, split: Spec | None) -> list[int]:
        if split is not None:
            require(not self.split, "give the argument `split` or a second input, not both")
            split.expect(*INDICES)
        if self.add_axis:
            return [1] * self.output_count
        if split is not None:
            require(
                split.size == self.output_count, f"{split} must have a size for each of {self.output_count} outputs"
            )
            return split.flat_items()
        return list(self.split) or [total // self.output_count] * self.output_count

    def cpu(self, x: Spec, split: Spec | None = None) -> Kernel:
        return tensor.Interleave(x.size_to(x.axis(self.given_axis)), [], splitting=True)
