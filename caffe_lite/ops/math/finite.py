"""Operators that fail on a NaN or an infinity."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops.math import Within
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, register
from caffe_lite.ops.engines.copies import plain_copy
from caffe_lite.ops.schema.dtypes import REALS


@register()
class EnforceFinite(Operator):
    """Fails if X holds a NaN or an infinity."""

    outputs = ""

    def infer(self, x: Spec, *_: Spec) -> list[Spec]:
        x.expect(*REALS)
        return [x]

    def cpu(self, x: Spec, *_: Spec) -> Kernel:
        largest = float(np.finfo(x.dtype).max)
        return Within(0, -largest, largest, "item %lld is NaN or infinite")

    @property
    def is_pure(self) -> bool:
        return False


@register()
class NanCheck(EnforceFinite):
    """A copy of X, or a failure if X holds a NaN or an infinity. Any further inputs are unused."""

    inputs = "X context*"
    outputs = "Y"
    in_place = {0: 0}

    def cpu(self, x: Spec, *context: Spec) -> Kernel:
        y = Spec(x.shape, x.dtype)
        pipeline = Pipeline([x, *context], [y])
        pipeline.add(super().cpu(x), [x], [])
        pipeline.add(plain_copy(x.size), [x], [y])
        return pipeline.kernel()
