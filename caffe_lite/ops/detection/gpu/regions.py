"""RoIAlign."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import divisor, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu

if TYPE_CHECKING:
    from caffe_lite.ops.detection.regions import RoIAlign


@on_gpu("RoIAlign")
def align(op: RoIAlign, plan: Launches, x: Spec, rois: Spec) -> None:
    (images, channels, sizes), y = op.split_shape(x), plan.outputs[0]
    outer, inner = (1, channels) if op.channels_last else (channels, 1)
    regions = (
        *(rois, rois.shape[-1], images, *sizes),
        *map(divisor, (outer, op.pooled_h, op.pooled_w, inner)),
        *(op.sampling_ratio, op.spatial_scale, op.aligned),
        plan.check(rois, "RoI {} names an image that is not in the batch of {}"),
        plan.check(rois, "RoI {} has a number that is NaN, infinite or huge"),
        plan.check(rois, "RoI {} has a negative size"),
    )
    launch_each(plan, "detection", "roi_align", y.size, regions, y, x)
