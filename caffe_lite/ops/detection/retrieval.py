"""The fixed regions that image retrieval pools over."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.memory import require_objects
from caffe_lite._ext.ops import tensor
from caffe_lite._ext.ops.engines import Constant, StridedCopy
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, Array

MOST_SCALES = 100


def _starts(room: int, count: int) -> list[int]:
    """Evenly from 0 to `room`, by steps in float32."""
    step = np.float32(room / max(count - 1, 1))
    return [int(step * np.float32(at)) for at in range(count)]


@register()
class RMACRegions(Operator):
    """The square regions of R-MAC in each image of X [N, C, H, W], as RoIs [N * regions, 5] for RoIPool.

    At scale s there are s squares along the shorter side, each 2 / (s + 1) of it. The longer side has up to six more.
    """

    outputs = "rois"
    scales: int = arg(3, "The number of scales.")
    overlap: float = arg(0.4, "The share by which neighbours at the first scale should overlap.")

    def check_arguments(self) -> None:
        require(0 < self.scales <= MOST_SCALES, f"scales must be from 1 to {MOST_SCALES}, not {self.scales}")

    def boxes(self, x: Spec) -> Array:
        """Those of one image."""
        height, width = map(int, x.shape[2:])
        short, excess = min(height, width), abs(height - width)
        more = min(range(1, 7), key=lambda gaps: abs(1 - excess / gaps / max(short, 1) - self.overlap))
        found: list[tuple[int, int, int, int]] = []
        for scale in range(1, min(self.scales + 1, 2 * short)):
            side = 2 * short // (scale + 1)
            lefts = _starts(width - side, scale + more * (width > height))
            tops = _starts(height - side, scale + more * (height > width))
            require_objects(len(found) + len(lefts) * len(tops), "regions")
            found += [(left, top, left + side - 1, top + side - 1) for left in lefts for top in tops]
        return np.array(found, FLOAT32).reshape(-1, 4)

    def infer(self, x: Spec) -> Spec:
        x.expect(rank=4)
        return Spec([x.shape[0] * len(self.boxes(x)), 5])

    def cpu(self, x: Spec) -> Kernel:
        rois, values = self.infer(x), self.boxes(x)
        if rois.size == 0:
            return Kernel()
        pipeline, numbers, boxes = Pipeline([x], [rois]), Spec(x.shape[:1]), Spec(values.shape)
        grid = Spec([x.shape[0], len(values), 5])
        pipeline.add(tensor.Ramp(0.0, 1.0), [], [numbers])
        pipeline.add(StridedCopy(grid.shape[:2], [1, 0], grid.strides[:2]), [numbers], [rois])
        pipeline.add(Constant(values), [], [boxes])
        pipeline.add(StridedCopy([*grid.shape[:2], 4], [0, 4, 1], grid.strides, 0, 1), [boxes], [rois])
        return pipeline.kernel()
