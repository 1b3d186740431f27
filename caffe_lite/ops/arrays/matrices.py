"""Products of integer matrices, and determinants."""

from __future__ import annotations

from caffe_lite._ext.ops import arrays, engines
from caffe_lite.ops import Kernel, Operator, Spec, register, require
from caffe_lite.ops.schema.dtypes import INDICES, REALS


@register()
class IntegerMatMul(Operator):
    """The int32 or int64 products of A [..., M, K] with B [..., K, N], or with one B [K, N]. An overflow wraps."""

    inputs = "A B"

    def infer(self, a: Spec, b: Spec) -> Spec:
        a.expect(*INDICES, min_rank=2)
        b.expect(a.dtype, min_rank=2)
        b.expect(shape=[*(a.shape[:-2] if b.rank > 2 else ()), a.shape[-1], b.shape[-1]])
        return Spec([*a.shape[:-1], b.shape[-1]], a.dtype)

    def cpu(self, a: Spec, b: Spec) -> Kernel:
        return engines.TypedProduct(a.shape[-2] if b.rank > 2 else a.size_to(a.rank - 1), *b.shape[-2:])

    def flops(self, a: Spec, b: Spec) -> int:
        return 2 * a.size * b.shape[-1]


@register()
class Det(Operator):
    """The determinant of each matrix of X [..., N, N]."""

    def infer(self, x: Spec) -> Spec:
        x.expect(*REALS, min_rank=2)
        require(x.shape[-2] == x.shape[-1], f"the matrices of {x} must be square")
        return Spec(x.shape[:-2], x.dtype)

    def cpu(self, x: Spec) -> Kernel:
        return arrays.Determinant()

    def flops(self, x: Spec) -> int:
        return x.size * x.shape[-1]
