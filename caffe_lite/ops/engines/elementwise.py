"""The base of operators that map each float on its own."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite._ext.ops.engines import Map
from caffe_lite.ops import Action, Kernel, Operator, Spec
from caffe_lite.ops.schema.dtypes import FLOAT32


class FloatMap(Operator):
    """A subclass names a function of kernels/isa/vector.c, and gives it up to two `coefficients`."""

    function: ClassVar[str]
    in_place = {0: 0}

    def coefficients(self) -> tuple[float, ...]:
        return ()

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32)
        return x

    def cpu(self, x: Spec) -> Kernel | Action:
        return Map(self.function, *self.coefficients())

    def flops(self, x: Spec) -> int:
        return x.size

    @property
    def is_elementwise(self) -> bool:
        return True
