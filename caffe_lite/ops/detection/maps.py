"""Operators on each plane of a batch of maps."""

from __future__ import annotations

from caffe_lite._ext.ops import detection
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32


@register()
class IntegralImage(Operator):
    """Summed-area tables: `Y[n, c, i, j]` is the sum of `X[n, c, :i, :j]`, so `Y` is [N, C, H + 1, W + 1]."""

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32, rank=4)
        images, channels, height, width = x.shape
        return Spec([images, channels, height + 1, width + 1])

    def cpu(self, x: Spec) -> Kernel:
        return detection.Integrate()

    def flops(self, x: Spec) -> int:
        return 2 * x.size


@register()
class HeatmapMaxKeypoint(Operator):
    """Finds each heatmap's peak, to a fraction of a pixel, and places it in the heatmap's box.

    `heatmaps` is [R, K, S, S], and each of the R rows of `boxes` starts with x1, y1, x2 and y2. `keypoints` is
    [R, 4, K]: x, y, the peak's height, and its probability.
    """

    inputs = "heatmaps boxes"
    outputs = "keypoints"

    should_output_softmax: bool = arg(False, "Whether the probability is the heatmap's largest softmax, or else 0.")

    def infer(self, heatmaps: Spec, boxes: Spec) -> Spec:
        heatmaps.expect(FLOAT32, rank=4)
        rows, points, height, width = heatmaps.shape
        require(height == width >= 2, f"{heatmaps} must hold squares of at least 2 by 2")
        boxes.expect(FLOAT32, rank=2)
        require(boxes.shape[0] == rows and boxes.shape[1] >= 4, f"{boxes} must have {rows} rows of at least 4 numbers")
        return Spec([rows, 4, points])

    def cpu(self, heatmaps: Spec, boxes: Spec) -> Kernel:
        return detection.FindKeypoints(self.should_output_softmax)

    def flops(self, heatmaps: Spec, boxes: Spec) -> int:
        return heatmaps.size
