"""Sequences of tensors, and optional values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from caffe_lite._ext.memory import require_objects
from caffe_lite._ext.sequences import appended_alike, joined, pieces
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import OperatorError, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import INDICES, INT64
from caffe_lite.ops.schema.operator import ITEM_LIMIT
from caffe_lite.ops.schema.reading import dtype_of_code
from caffe_lite.ops.schema.spec import require_few, tensor_of
from caffe_lite.ops.schema.values import ANY_VALUE, Absent, TensorSequence, ValueOperator

INSERTS_BETWEEN_CHECKS = 4096  # of the memory limit


def _place(position: Tensor, length: int, *, past_end: bool = False) -> int:
    """Counted from the front."""
    require(position.dtype in INDICES and position.size == 1, "the position must be one int32 or int64")
    place: int = position.numpy(writable=False).item()
    if not -length <= place < length + past_end:
        raise OperatorError(f"position {place} is out of range for a sequence of {length}")
    return place + length if place < 0 else place


def _check_dtype(tensor: Tensor, first: Tensor | TensorSequence) -> None:
    if tensor.dtype is not first.dtype:
        raise OperatorError(f"a sequence of {first.dtype} cannot take a tensor of {tensor.dtype}")


@register()
class SequenceConstruct(ValueOperator):
    """A sequence of these tensors, which have one dtype and any shapes."""

    inputs = "tensors*"
    outputs = "sequence"
    takes = (Tensor,)

    def compute(self, *tensors: Tensor) -> TensorSequence:
        for tensor in tensors:
            _check_dtype(tensor, tensors[0])
        return TensorSequence(tensors)


@register()
class SequenceAt(ValueOperator):
    """The tensor at `position`, which counts from the end if it is negative."""

    inputs = "sequence position"
    takes = (TensorSequence, Tensor)

    def compute(self, sequence: TensorSequence, position: Tensor) -> Tensor:
        return sequence[_place(position, len(sequence))]


@register()
class SequenceInsert(ValueOperator):
    """The sequence with X at `position`. By default that is the end, where it takes constant time."""

    inputs = "sequence X position?"
    outputs = "longer"
    takes = (TensorSequence, Tensor)

    def call(self, values: Sequence[Any]) -> Any:
        """Most turns of a loop need none of the checks."""
        longer = appended_alike(values[0], values[1], INSERTS_BETWEEN_CHECKS) if len(values) == 2 else None
        return longer or super().call(values)

    def compute(self, sequence: TensorSequence, x: Tensor, position: Tensor | None = None) -> TensorSequence:
        if length := len(sequence):
            _check_dtype(x, sequence)
            if length % INSERTS_BETWEEN_CHECKS == 0:
                require_objects(length, "tensors")
        if position is None or (place := _place(position, length, past_end=True)) == length:
            return sequence.appended(x)
        tensors = list(sequence)
        tensors.insert(place, x)
        return TensorSequence(tensors)


@register()
class SequenceErase(ValueOperator):
    """The sequence without the tensor at `position`, by default the last."""

    inputs = "sequence position?"
    outputs = "shorter"
    takes = (TensorSequence, Tensor)

    def compute(self, sequence: TensorSequence, position: Tensor | None = None) -> TensorSequence:
        require(len(sequence), "the sequence is empty")
        tensors = list(sequence)
        del tensors[-1 if position is None else _place(position, len(tensors))]
        return TensorSequence(tensors)


@register()
class SequenceLength(ValueOperator):
    """The number of tensors in a sequence, as an int64 scalar."""

    inputs = "sequence"
    outputs = "length"
    takes = (TensorSequence,)

    def compute(self, sequence: TensorSequence) -> Tensor:
        return tensor_of(np.array(len(sequence), INT64))


@register()
class SplitToSequence(ValueOperator):
    """The pieces of X along `axis`.

    A vector `split` has their sizes. A scalar is the size of all but the last, which may be smaller; by default 1.
    """

    inputs = "X split?"
    outputs = "sequence"
    takes = (Tensor,)
    axis: int = arg(0, "The axis to split.")
    keepdims: bool = arg(True, "Whether the pieces keep that axis, if there is no `split`.")

    def compute(self, x: Tensor, split: Tensor | None = None) -> TensorSequence:
        axis = Spec.of(x).axis(self.axis)
        require(split is None or (split.dtype in INDICES and len(split.shape) < 2), "`split` must hold integers")
        sizes = piece_sizes(x.shape[axis], 1 if split is None else split.numpy(writable=False).tolist())
        return pieces(x, axis, sizes, split is None and not self.keepdims)


def piece_sizes(total: int, split: int | list[int]) -> list[int]:
    if isinstance(split, list):
        require(min(split, default=0) >= 0 and sum(split) == total, f"the sizes in `split` must add up to {total}")
        return split
    require(split > 0, f"a scalar `split` must be positive, not {split}")
    require_objects(total // split, "tensors")
    whole, rest = divmod(total, split)
    return [split] * whole + [rest] * bool(rest)


@register()
class ConcatFromSequence(ValueOperator):
    """A sequence's tensors, joined along `axis`."""

    inputs = "sequence"
    takes = (TensorSequence,)
    axis: int = arg(0, "The axis of Y along which they lie.")
    new_axis: bool = arg(False, "Whether that axis is new, so that they are stacked.")
    empty_shape: tuple[int, ...] | None = arg(None, "Y's shape for an empty sequence, which is otherwise an error.")
    dtype: int = arg(1, "Y's dtype for an empty sequence, as a TensorProto.DataType code.")

    def check_arguments(self) -> None:
        super().check_arguments()
        if self.empty_shape is not None:
            require_few(len(self.empty_shape), "empty_shape")
            require(min(self.empty_shape, default=1) == 0, "empty_shape must hold a 0, and nothing negative")
            require(math.prod(filter(None, self.empty_shape)) <= ITEM_LIMIT, "no tensor is as large as empty_shape")

    def compute(self, sequence: TensorSequence) -> Tensor:
        if not len(sequence):
            require(self.empty_shape, "the sequence is empty")
            return tensor_of(np.zeros(self.empty_shape or (), dtype_of_code(self.dtype)))
        rank = sequence.first_rank + self.new_axis
        require(-rank <= self.axis < rank, f"axis {self.axis} is out of range for {rank} dimensions")
        if (y := joined(sequence, self.axis % rank, self.new_axis)) is None:
            shapes = list(dict.fromkeys(tensor.shape for tensor in sequence))[:4]
            listed = ", ".join(str(list(shape)) for shape in shapes)
            raise OperatorError(f"tensors of shapes {listed} cannot be joined along axis {self.axis}")
        return y


@register()
class Assign(ValueOperator):
    """Y is X, which may be a tensor, a sequence or an absent value. Without X it is absent."""

    inputs = "X?"
    takes = (ANY_VALUE,)

    def compute(self, *values: Any) -> Any:
        return values[0] if values else Absent()


@register()
class OptionalHasElement(ValueOperator):
    """Whether X is other than absent, as a bool scalar."""

    takes = (ANY_VALUE,)

    def compute(self, x: Any) -> Tensor:
        return tensor_of(np.array(not isinstance(x, Absent)))


@register()
class OptionalGetElement(ValueOperator):
    """Y is X, which must not be absent."""

    takes = (ANY_VALUE,)

    def compute(self, x: Any) -> Any:
        require(not isinstance(x, Absent), "the optional value is absent")
        return x
