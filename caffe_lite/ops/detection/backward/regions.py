"""The gradients of pooling over RoIs. The RoIs get none."""

from __future__ import annotations

from caffe_lite._ext.ops import detection
from caffe_lite.ops import Kernel, Spec, register
from caffe_lite.ops.detection.regions import (
    AlignOperator,
    PSRoIPool,
    RegionOperator,
    RoIAlign,
    RoIAlignRotated,
    RoIPool,
)
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule, no_gradient

no_gradient("RMACRegions")


class RegionGradient(RegionOperator):
    """After X and the RoIs come the forward operator's second output, if it has one, and dY."""

    outputs = "dX"

    def infer(self, *inputs: Spec) -> Spec:
        x, rois, *sources, dy = inputs
        y, *others = self.pooled(x, rois)
        dy.expect(FLOAT32, shape=y.shape)
        for spec, wanted in zip(sources, others):
            spec.expect(wanted.dtype, shape=wanted.shape)
        return x

    def flops(self, *inputs: Spec) -> int:
        return inputs[-1].size


class AlignGradient(RegionGradient, AlignOperator):
    inputs = "X rois dY"

    def cpu(self, *inputs: Spec) -> Kernel:
        return detection.AlignGradient(self.sampler())


@gradient_of("RoIAlign")
class RoIAlignGradient(AlignGradient, RoIAlign):
    """The gradient of RoIAlign."""


@gradient_of("RoIAlignRotated")
class RoIAlignRotatedGradient(AlignGradient, RoIAlignRotated):
    """The gradient of RoIAlignRotated."""


@register("RoIPoolGradient", "RoIPoolFGradient")
class RoIPoolGradient(RegionGradient, RoIPool):
    """The gradient of RoIPool."""

    inputs = "X rois argmaxes dY"

    def cpu(self, *inputs: Spec) -> Kernel:
        return detection.PoolLargestGradient()


@register()
class PSRoIPoolGradient(RegionGradient, PSRoIPool):
    """The gradient of PSRoIPool."""

    inputs = "X rois channels dY"

    def cpu(self, *inputs: Spec) -> Kernel:
        return detection.PoolByPositionGradient(self.spatial_scale)


@gradient_rule("RoIPool", "RoIPoolF", "PSRoIPool")
def _pool(g: Backward) -> None:
    sources = g.y[1:] or [f"{g.dx()}_sources"]
    if len(g.y) == 1:
        g.add(g.definition.type, g.x, [f"{g.dx()}_pooled", *sources], inherit=True)
    g.add(f"{g.definition.type}Gradient", [*g.x, *sources, g.dy()], [g.dx()], inherit=True)
