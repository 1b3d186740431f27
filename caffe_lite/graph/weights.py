"""The tensors of a model that never change, each held in one form."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import Spec
from caffe_lite.ops.engines.layers.coded_product import CodedMatrix, PackedCodes
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32, Array
from caffe_lite.ops.schema.spec import tensor_of

T = TypeVar("T")

FEWEST_DROPPED = 1 << 12  # items; a smaller weight keeps its tensor


class Weight(Spec):
    """A tensor that never changes. Once a packed copy can give its values back, that copy is the only one."""

    __slots__ = ("_derived", "_pinned", "_restore", "_tensor")

    def __init__(self, tensor: Tensor, name: str = "") -> None:
        self._derived: dict[Hashable, Any] = {}
        self._restore: Callable[[], Array] | None = None
        self._pinned = False
        super().__init__(tensor.shape, FLOAT32 if tensor.dtype is None else tensor.dtype, name, tensor)

    @property
    def tensor(self) -> Tensor:
        if (tensor := self._tensor) is not None:
            return tensor
        assert self._restore
        return tensor_of(self._restore())

    @tensor.setter
    def tensor(self, tensor: Tensor) -> None:
        self._tensor: Tensor | None = tensor

    @property
    def is_constant(self) -> bool:
        return True

    def pin(self) -> Tensor:
        """The tensor, for something that goes on reading it."""
        self._pinned = True
        self._tensor = tensor = self.tensor
        return tensor

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        found: T = self._derived[key] if key in self._derived else self._derived.setdefault(key, make())
        return found

    def stored_as(self, restore: Callable[[], Array]) -> None:
        if not self._pinned and self.size >= FEWEST_DROPPED:
            self._restore, self._tensor = restore, None


class WidenedWeight(Weight):
    """A float16 weight as float32. The wide form exists only while something reads it."""

    __slots__ = ("narrow",)

    def __init__(self, narrow: Weight, name: str) -> None:
        super().__init__(Tensor(), name)
        self.dims = self.shape = narrow.shape
        self.narrow, self._tensor = narrow, None
        self._restore = lambda: narrow.value.astype(FLOAT32)

    def stored_as(self, restore: Callable[[], Array]) -> None:
        self.narrow.stored_as(lambda: restore().astype(FLOAT16))


class DequantizedWeight(Weight):
    """The result of a DequantizeLinear on weights. The float form exists only while something reads it."""

    __slots__ = ("inputs", "operator")

    def __init__(self, operator: Any, inputs: Sequence[Spec], name: str) -> None:
        super().__init__(Tensor(), name)
        self.dims = self.shape = inputs[0].shape
        self.operator, self.inputs, self._tensor = operator, inputs, None
        self._restore = lambda: operator.compute(*(x.value for x in inputs))

    def stored_as(self, restore: Callable[[], Array]) -> None:
        pass

    def scales_along(self, axis: int) -> Array | None:
        """One, or one for each index; None if they differ along another axis."""
        x, scale, _ = self.inputs
        fits = not scale.rank or (not self.operator.block_size and x.axis(self.operator.axis) == axis)
        return scale.value if fits else None

    def is_grouped_along(self, axis: int) -> bool:
        """For a matrix: whether runs of items along this axis share their scale."""
        x, scale, _ = self.inputs
        along = bool(scale.rank) and x.axis(self.operator.axis) == axis
        return self.rank == 2 and (not scale.rank or along == bool(self.operator.block_size))

    def packed_along(self, axis: int) -> PackedCodes:
        """With that axis as the depth of a product. The codes are then held in this form alone."""

        def turned(matrix: Array) -> Array:
            return matrix.T if axis else matrix

        def pack() -> PackedCodes:
            codes, group = turned(self.inputs[0].value), self.operator.block_size or self.shape[axis]
            shape = math.ceil(len(codes) / group), codes.shape[1]
            scales, zeros = (np.broadcast_to(turned(x.value), shape) for x in self.inputs[1:])
            matrix = CodedMatrix(codes, scales, zeros, min(group, len(codes)))
            packed = PackedCodes(matrix, may_round_rows=self.operator.may_round_rows)
            self.inputs[0].stored_as(lambda: turned(packed.codes()))
            return packed

        return self.keep(("codes", axis), pack)

    def centred(self) -> Array:
        """The integers, less their zero points."""
        found: Array = self.operator.centred(self.inputs[0].value, self.inputs[2].value)
        return found
