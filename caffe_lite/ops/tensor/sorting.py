"""The largest items of a tensor, and the distinct ones."""

from __future__ import annotations

from caffe_lite._ext.ops import tensor
from caffe_lite.ops import Kernel, Operator, OperatorError, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT32, INT64
from caffe_lite.ops.schema.reading import single_value


def _check_length(x: Spec, axis: int) -> None:
    """The loops keep positions in 32 bits."""
    require(x.shape[x.axis(axis)] < 2**31, f"axis {axis} of {x} must have fewer than 2^31 items")


@register()
class TopK(Operator):
    """The k largest items along an axis of a float32 tensor, the largest first, and their int64 positions along it.

    Of equal items the earlier comes first, and NaN counts as the largest. Where the axis has fewer than k items, the
    rest have value 0 and position -1. `flat_indices` is a vector of the positions in the whole input.
    """

    inputs = "X k?"
    outputs = "values indices flat_indices?"
    k: int | None = arg(None, "How many to take; required unless an input of one integer gives it.")
    axis: int = arg(-1, "The axis.")
    exact: bool = arg(False, "Whether k must be from 0 to the number of items, as in ONNX.")

    def infer(self, x: Spec, count: Spec | None = None) -> tuple[Spec, Spec, Spec]:
        x.expect(FLOAT32)
        _check_length(x, self.axis)
        k = self.k if count is None else single_value(count, *INDICES)
        if k is None or (not self.exact and k < 1):
            raise OperatorError("it needs a `k` of at least 1, as an argument or as an input")
        axis = x.axis(self.axis)
        if self.exact and not 0 <= k <= x.shape[axis]:
            raise OperatorError(f"k is {k}, but must be from 0 to the {x.shape[axis]} items of the axis")
        values = Spec([*x.shape[:axis], k, *x.shape[axis + 1 :]])
        return values, Spec(values.shape, INT64), Spec([values.size], INT64)

    def cpu(self, x: Spec, count: Spec | None = None) -> Kernel:
        return tensor.TopK(x.axis(self.axis)) if self.infer(x, count)[0].size else Kernel()

    def flops(self, x: Spec, count: Spec | None = None) -> int:
        return x.size


@register()
class FlexibleTopK(Operator):
    """TopK along the last axis of `X` [..., n], where `k` holds a count from 1 to n for each row.

    The rows' values are joined into one vector, and so are their int64 positions within the row.
    """

    inputs = "X k"
    outputs = "values indices"

    def infer(self, x: Spec, k: Spec) -> tuple[Spec, Spec]:
        x.expect(FLOAT32, min_rank=1)
        _check_length(x, -1)
        k.expect(*INDICES)
        require(k.size == x.size_to(-1), f"{k} must have one item for each row of {x}")
        return Spec([None]), Spec([None], INT64)

    def cpu(self, x: Spec, k: Spec) -> Kernel:
        return tensor.FlexibleTopK()

    def flops(self, x: Spec, k: Spec) -> int:
        return x.size


@register()
class Unique(Operator):
    """The distinct values of an integer vector, in ascending order. `remapping` is each item's int32 place in them."""

    outputs = "unique remapping?"

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        x.expect(*INDICES, rank=1)
        _check_length(x, 0)
        return Spec([None], x.dtype), Spec(x.shape, INT32)

    def cpu(self, x: Spec) -> Kernel:
        return tensor.Unique()
