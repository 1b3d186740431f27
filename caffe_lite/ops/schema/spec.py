"""Spec: what is known of a tensor when an operator is bound."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from caffe_lite._ext.tensor import Tensor
from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.ops.schema.dtypes import FLOAT32, Array, DType, name_of

T = TypeVar("T")


class OperatorError(RuntimeError):
    """A cause, without the operator's name: whoever runs the operator adds that."""


class ValueNotKnownError(Exception):
    """An operator needs an input's values to tell its output's shape, and only the input's shape is known."""


class ItemsNotKnownError(ValueNotKnownError):
    """The same for a few items, which may as well be symbols."""


def require(condition: object, cause: str) -> None:
    if not condition:
        raise OperatorError(cause)


def require_few(count: int, what: object) -> None:
    """For a list with an item or two for each axis. Even multiplying the items of a very long one would take hours."""
    if count > 2 * RANK_LIMIT:
        raise OperatorError(f"{what} has {count:,} items, but a tensor has at most {RANK_LIMIT} dimensions")


def tensor_of(values: Array, device: str = "cpu") -> Tensor:
    """A new tensor with a copy of the values."""
    tensor = Tensor(device=device)
    tensor.copy_from(values)
    return tensor


class Spec:
    """A shape and a dtype.

    A size may be an expression that acts as an int; see sizes.py. An output's shape has None for a size that depends on
    the data; its kernel then sets it. The shapes that `infer` and `cpu` are given are complete.
    """

    __slots__ = ("base", "changing", "dims", "dtype", "items", "name", "shape", "tensor", "value_read")

    def __init__(
        self, shape: Iterable[int | None], dtype: DType = FLOAT32, name: str = "", tensor: Tensor | None = None
    ) -> None:
        self.dims = tuple(shape)
        self.shape: tuple[int, ...] = self.dims  # type: ignore[assignment]
        self.dtype = dtype
        self.name = name
        self.tensor = tensor
        self.items: list[int] | None = None  # of a small tensor of sizes, of which some are expressions
        self.value_read = False
        self.changing = False  # its values change from run to run, so a kernel had better read them itself
        self.base: Spec | None = None

    @classmethod
    def of(cls, tensor: Tensor, name: str = "") -> Spec:
        dtype = tensor.dtype
        return cls(tensor.shape, FLOAT32 if dtype is None else dtype, name, tensor)

    @property
    def known(self) -> bool:
        return None not in self.dims

    @property
    def is_constant(self) -> bool:
        """Whether its values are at hand."""
        return self.tensor is not None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """In items."""
        return tuple(self.size_from(axis + 1) for axis in range(self.rank))

    @property
    def value(self) -> Array:
        """The tensor's data, read-only. Reading it makes the step bind again whenever the data changes."""
        if self.items is not None:
            return np.array(list(map(int, self.items)), self.dtype).reshape(self.shape)
        return self._read().to("cpu").numpy(writable=False)

    def flat_items(self) -> list[Any]:
        """The values in a list. Unlike `value`, it leaves sizes symbolic."""
        if self.items is not None:
            return list(self.items)
        if not self.is_constant:
            raise ItemsNotKnownError(self.name)
        return list(self.value.ravel().tolist())

    def derive(self, key: Hashable, make: Callable[[Array], T]) -> T:
        """`make(self.value)`, kept with the tensor's memory until that changes; for packed weights."""
        return self.keep(key, lambda: make(self.value))

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        """As `derive`, for what is made without bringing the data to the CPU."""
        tensor = self._read()
        if tensor.storage is None:
            return make()
        return tensor.storage.derive((key, self.shape, self.dtype, tensor.storage_offset), make)

    def stored_as(self, restore: Callable[[], Array]) -> None:
        """Says that something derived from the values can give them back exactly, so that they need not be kept."""

    def _read(self) -> Tensor:
        if (tensor := self.tensor) is None:
            raise ValueNotKnownError(self.name)
        self.value_read = True
        return tensor

    def size_to(self, axis: int) -> int:
        return math.prod(self.shape[:axis])

    def size_from(self, axis: int) -> int:
        return math.prod(self.shape[axis:])

    def axis(self, axis: int, *, past_end: bool = False) -> int:
        """The axis counted from the front; with `past_end` the rank itself is allowed."""
        if not -self.rank <= axis < self.rank + past_end:
            raise OperatorError(f"axis {axis} is out of range for {self}")
        return axis + self.rank if axis < 0 else axis

    def expect(
        self, *dtypes: DType, rank: int | None = None, min_rank: int = 0, shape: Iterable[int] | None = None
    ) -> None:
        """Raises unless the tensor has one of the dtypes, if any are given, and this rank and shape."""
        if dtypes and self.dtype not in dtypes:
            raise OperatorError(f"{self} must be {' or '.join(map(name_of, dtypes))}")
        if rank is not None and len(self.shape) != rank:
            raise OperatorError(f"{self} must have {rank} dimension{'s' * (rank != 1)}")
        if len(self.shape) < min_rank:
            raise OperatorError(f"{self} must have at least {min_rank} dimension{'s' * (min_rank != 1)}")
        if shape is not None and self.shape != (wanted := tuple(shape)):
            raise OperatorError(f"{self} must have shape {list(wanted)}")

    def viewed(self, *shape: int) -> Spec:
        """The same memory under another shape, as an operand in a Pipeline."""
        if math.prod(shape) != self.size:
            raise OperatorError(f"{self} cannot be seen as {list(shape)}")
        view = Spec(shape, self.dtype, self.name)
        view.base = self.base or self
        return view

    def __repr__(self) -> str:
        described = f"{name_of(self.dtype)}[{', '.join('?' if size is None else str(size) for size in self.dims)}]"
        return f"{self.name!r} ({described})" if self.name else described
