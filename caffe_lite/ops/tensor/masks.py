"""Choosing items by bool tensors."""

from __future__ import annotations

from caffe_lite._ext.ops import tensor
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import BOOL, INT64


@register()
class BooleanMask(Operator):
    """Keeps the rows of `data` [n, ...] where `mask` [n] is true. `positions` are their int64 indices."""

    inputs = "data mask"
    outputs = "kept positions?"

    def infer(self, data: Spec, mask: Spec) -> tuple[Spec, Spec]:
        data.expect(min_rank=1)
        mask.expect(BOOL, shape=data.shape[:1])
        return Spec([None, *data.shape[1:]], data.dtype), Spec([None], INT64)

    def cpu(self, data: Spec, mask: Spec) -> Kernel:
        return tensor.Mask()


@register()
class BooleanUnmask(Operator):
    """Puts together a vector [n] from pairs of a bool mask [n] and a vector of values.

    Each position takes the next value of the first pair whose mask is true there. One must be, and all the values
    must be used.
    """

    inputs = "mask values more_pairs*"

    def check_arguments(self) -> None:
        require(self.input_count % 2 == 0, f"it takes pairs of a mask and values, not {self.input_count} inputs")

    def infer(self, *pairs: Spec) -> Spec:
        y = Spec([pairs[0].size], pairs[1].dtype)
        for mask, values in zip(pairs[::2], pairs[1::2]):
            mask.expect(BOOL, shape=y.shape)
            values.expect(y.dtype, rank=1)
        return y

    def cpu(self, *pairs: Spec) -> Kernel:
        return tensor.Unmask()


class _Choosing(Operator):
    inputs = "condition if_true if_false"
    outputs = "chosen"
    in_place = {0: 2}
    broadcast_on_rows: bool

    def infer(self, condition: Spec, if_true: Spec, if_false: Spec) -> Spec:
        if_true.expect(min_rank=int(self.broadcast_on_rows))
        if_false.expect(if_true.dtype, shape=if_true.shape)
        condition.expect(BOOL, shape=if_true.shape[:1] if self.broadcast_on_rows else if_true.shape)
        return if_true

    def cpu(self, *inputs: Spec) -> Kernel:
        return tensor.Choose()


@register()
class Where(_Choosing):
    """Takes each item from `if_true` where the bool `condition` holds, and else from `if_false`; all have one shape."""

    broadcast_on_rows: bool = arg(False, "Whether `condition` is instead a vector that chooses whole rows.")


@register()
class Conditional(_Choosing):
    """Takes each row from `if_true` [n, ...] where the bool `condition` [n] holds, and else from `if_false`."""

    broadcast_on_rows = True
