"""Functions of each item of one tensor."""

from __future__ import annotations

import numpy as np

from caffe_lite.ops import arg, register
from caffe_lite.ops.elementwise import FloatMap

LARGEST_FLOAT = float(np.finfo(np.float32).max)


@register()
class Clip(FloatMap):
    """X, raised to `min` and then lowered to `max`. NaN stays NaN."""

    function = "clip"
    min: float = arg(-LARGEST_FLOAT, "The lowest result.")
    max: float = arg(LARGEST_FLOAT, "The highest result.")

    def coefficients(self) -> tuple[float, ...]:
        return (self.min, self.max)
