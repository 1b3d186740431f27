"""Conversions between float32 and float16."""

from __future__ import annotations

import math

from caffe_lite._ext.ops import tensor
from caffe_lite.ops import Kernel, Operator, Spec, arg, register
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32

LARGEST_HALF = 65504.0


@register()
class FloatToHalf(Operator):
    """Rounds float32 to the nearest float16."""

    clip: bool = arg(False, "Whether magnitudes beyond float16's range become 65504 and not infinity.")

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32)
        return Spec(x.shape, FLOAT16)

    def cpu(self, x: Spec) -> Kernel:
        return tensor.ConvertHalf(LARGEST_HALF if self.clip else math.inf)

    @property
    def is_elementwise(self) -> bool:
        return True


@register()
class HalfToFloat(Operator):
    """Widens float16 to float32."""

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT16)
        return Spec(x.shape)

    def cpu(self, x: Spec) -> Kernel:
        return tensor.ConvertHalf()

    @property
    def is_elementwise(self) -> bool:
        return True
