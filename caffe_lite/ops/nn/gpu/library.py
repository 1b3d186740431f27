"""Handing a product of dense matrices to cuBLASLt."""

from __future__ import annotations

import math
from typing import NamedTuple

from caffe_lite.gpu.cublas import Matrix
from caffe_lite.ops import Spec
from caffe_lite.ops.engines.halves import FORMATS
from caffe_lite.ops.execution.gpu_commands import LibraryProduct
from caffe_lite.ops.execution.gpu_launches import Launches
from caffe_lite.ops.schema.dtypes import FLOAT32

_NAMES = {FLOAT32: "float32", **{dtype: name for name, dtype in FORMATS.items()}}
_MOST_MATRICES = 65535  # in a stack: a grid's limit


class Columns(NamedTuple):
    """A stack of matrices, each `width` columns of `height` neighbouring items. Strides are in items."""

    memory: Spec
    start: int
    height: int
    width: int
    stride: int | None  # None where there is one column
    stack_stride: int
    transposed: bool = False

    def matrix(self) -> Matrix | None:
        """None unless the library takes this layout."""
        stride, dtype = self.height if self.stride is None else self.stride, self.memory.dtype
        if not (0 < self.height <= stride < 2**31 and 0 < self.width < 2**31 and self.stack_stride >= 0):
            return None
        alignment = math.gcd(16, dtype.itemsize * math.gcd(self.start, stride, self.stack_stride))
        return Matrix(_NAMES[dtype], self.height, self.width, stride, self.stack_stride, alignment, self.transposed)


def multiply_columns(plan: Launches, a: Columns, b: Columns, y: Columns, stack: int, bias: Spec | None = None) -> bool:
    """Y = A B + bias, which has an item for each row. False if nothing was recorded, so that our kernel must do it."""
    cublas, (of_a, of_b, of_y) = plan.cublas(), (each.matrix() for each in (a, b, y))
    if not (cublas and of_a and of_b and of_y) or stack > _MOST_MATRICES:
        return False
    matmul = cublas.matmul(of_a, of_b, of_y, stack, biased=bias is not None, tf32=plan.tf32)
    if matmul:
        at_a, at_b, at_y = (plan.at(each.memory, each.start) for each in (a, b, y))
        plan.commands.append(LibraryProduct(matmul, at_a, at_b, at_y, bias))
    return matmul is not None
