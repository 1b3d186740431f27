"""Pooling over RoIs, with its gradients, and putting the RoIs of a pyramid's levels back in order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.execution.gpu_arguments import Struct, divisor, launch_each, optional
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.tensor.gpu.moves import take

if TYPE_CHECKING:
    from caffe_lite.ops.detection.regions import RegionOperator, RoIAlign


def _boxes(op: RegionOperator, plan: Launches, rois: Spec, images: int, sizes: Sequence[int]) -> Struct:
    return (
        *(rois, rois.shape[-1], images, *sizes, float(op.spatial_scale)),
        plan.check(rois, "RoI {} names an image that is not in the batch of {}"),
        plan.check(rois, "RoI {} has a number that is NaN, infinite or huge"),
    )


def _regions(op: RoIAlign, plan: Launches, x: Spec, rois: Spec) -> Struct:
    images, channels, sizes = op.split_shape(x)
    outer, inner = (1, channels) if op.channels_last else (channels, 1)
    return (
        _boxes(op, plan, rois, images, sizes),
        *map(divisor, (outer, op.pooled_h, op.pooled_w, inner)),
        *(op.sampling_ratio, op.aligned, plan.check(rois, "RoI {} has a negative size")),
    )


@on_gpu("RoIAlign")
def align(op: RoIAlign, plan: Launches, x: Spec, rois: Spec) -> None:
    y = plan.outputs[0]
    launch_each(plan, "detection", "roi_align", y.size, _regions(op, plan, x, rois), y, x)


@on_gpu("RoIAlignGradient")
def align_gradient(op: RoIAlign, plan: Launches, x: Spec, rois: Spec, dy: Spec) -> None:
    plan.zero(dx := plan.outputs[0])
    if dx.size:
        launch_each(plan, "detection", "roi_align_gradient", dy.size, _regions(op, plan, x, rois), dx, dy)


def _bins(op: RegionOperator, plan: Launches, x: Spec, rois: Spec, y: Spec) -> Struct:
    return _boxes(op, plan, rois, x.shape[0], x.shape[2:]), *map(divisor, y.shape[1:])


@on_gpu("RoIPool", "RoIPoolF", "PSRoIPool")
def pool(op: RegionOperator, plan: Launches, x: Spec, rois: Spec) -> None:
    y, kernel = plan.outputs[0], "pool_by_position" if op.type == "PSRoIPool" else "pool_largest"
    launch_each(plan, "detection_pooling", kernel, y.size, _bins(op, plan, x, rois, y), y, optional(plan.outputs, 1), x)


@on_gpu("RoIPoolGradient", "RoIPoolFGradient")
def largest_gradient(op: RegionOperator, plan: Launches, x: Spec, rois: Spec, places: Spec, dy: Spec) -> None:
    plan.zero(dx := plan.outputs[0])
    arguments = (
        _bins(op, plan, x, rois, dy),
        dx,
        places,
        dy,
        plan.check(places, "index {} is out of range for {} pixels"),
    )
    launch_each(plan, "detection_pooling", "pool_largest_gradient", dy.size, *arguments)


@on_gpu("PSRoIPoolGradient")
def by_position_gradient(op: RegionOperator, plan: Launches, x: Spec, rois: Spec, channels: Spec, dy: Spec) -> None:
    plan.zero(dx := plan.outputs[0])
    launch_each(plan, "detection_pooling", "pool_by_position_gradient", dy.size, _bins(op, plan, x, rois, dy), dx, dy)


@on_gpu("BatchPermutation")
def permute(op: Operator, plan: Launches, x: Spec, indices: Spec) -> None:
    take(plan, x, 0, indices, plan.outputs[0])
