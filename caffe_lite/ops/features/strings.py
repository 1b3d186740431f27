"""Operators on each string of a bytes tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from caffe_lite._ext.memory import require_objects
from caffe_lite.ops import Action, Operator, Spec, arg, in_python, register, require
from caffe_lite.ops.schema.dtypes import BOOL, BYTES, Array, DType


def each_string(function: Callable[[bytes], bytes | bool], dtype: DType) -> Action:
    return in_python(
        lambda strings: np.fromiter(map(function, strings.flat), dtype, strings.size).reshape(strings.shape)
    )


class _StringMap(Operator):
    inputs = "strings"
    dtype: ClassVar[DType] = BOOL

    def apply(self, string: bytes) -> bytes | bool:
        raise NotImplementedError

    def infer(self, strings: Spec) -> Spec:
        strings.expect(BYTES)
        return Spec(strings.shape, self.dtype)

    def cpu(self, strings: Spec) -> Action:
        return each_string(self.apply, self.dtype)


@register()
class StringEquals(_StringMap):
    """Whether each string is `text`."""

    text: bytes = arg(b"", "What to compare with.")

    def apply(self, string: bytes) -> bool:
        return string == self.text


@register()
class StringStartsWith(_StringMap):
    """Whether each string starts with `prefix`."""

    prefix: bytes = arg(b"", "What to look for.")

    def apply(self, string: bytes) -> bool:
        return string.startswith(self.prefix)


@register()
class StringEndsWith(_StringMap):
    """Whether each string ends with `suffix`."""

    suffix: bytes = arg(b"", "What to look for.")

    def apply(self, string: bytes) -> bool:
        return string.endswith(self.suffix)


class _StringPart(_StringMap):
    dtype = BYTES
    length: int = arg(3, "In bytes, so it may cut a UTF-8 character.")

    def check_arguments(self) -> None:
        require(self.length >= 0, "length must not be negative")


@register()
class StringPrefix(_StringPart):
    """The first `length` bytes of each string, or all of a shorter one."""

    def apply(self, string: bytes) -> bytes:
        return string[: self.length]


@register()
class StringSuffix(_StringPart):
    """The last `length` bytes of each string, or all of a shorter one."""

    def apply(self, string: bytes) -> bytes:
        return string[max(len(string) - self.length, 0) :]


@register()
class StringJoin(Operator):
    """A string for each row of a matrix, or each item of a vector, in which a delimiter follows every item.

    Floats have six significant digits, bools are 0 or 1, and an 8-bit integer is the byte itself.
    """

    outputs = "strings"
    delimiter: bytes = arg(b",", "What follows each item.")
    axis: int = arg(0, "1 gives a string for each column instead.")

    def infer(self, x: Spec) -> Spec:
        require(x.rank in (1, 2), f"{x} must be a vector or a matrix")
        return Spec([x.shape[x.axis(self.axis)]], BYTES)

    def cpu(self, x: Spec) -> Action:
        is_byte = x.dtype.kind in "iu" and x.dtype.itemsize == 1
        form = b"%c" if is_byte else {"O": b"%s", "f": b"%g"}.get(x.dtype.kind, b"%d")
        form += self.delimiter.replace(b"%", b"%%")

        def join(items: Array) -> Array:
            rows = np.moveaxis(items.view(np.uint8) if is_byte else items, self.axis, 0)
            require_objects(rows.size + len(rows), "items to join")
            rows = rows[:, None] if rows.ndim == 1 else rows
            line = form * rows.shape[1] if len(rows) else b""
            return np.array([line % tuple(row) for row in rows.tolist()], BYTES)

        return in_python(join)
