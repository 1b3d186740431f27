"""The gradients of the operators that pad, resize or rearrange images."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops import nn
from caffe_lite._ext.ops.engines import Constant
from caffe_lite.ops import Kernel, Pipeline, Spec
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.nn.backward.base import expect_like
from caffe_lite.ops.nn.padding import PadImage
from caffe_lite.ops.nn.rearranging import ChannelShuffle
from caffe_lite.ops.nn.resizing import ResizeNearest3D, Scaling, UpsampleNearest, corners_aligned, nearest
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule


@gradient_of("PadImage")
class PadImageGradient(PadImage):
    """Cuts the border off dY, and adds it to the pixels that it was made from."""

    inputs = "dY"
    outputs = "dX"

    def infer(self, x: Spec) -> Spec:
        dx = self.padded(x, tuple(-side for side in self.sides()))
        super().infer(dx)
        return dx

    def cpu(self, x: Spec) -> Kernel:
        dx, (top, left, bottom, right) = self.infer(x), self.sides()
        if dx.size == 0:
            return Kernel()
        if self.mode == "constant":
            return self.padder(x, (-top, -left, -bottom, -right))
        return nn.GridGradient(*self.grid(dx, self.sides(), self.mode))


class ResizeGradient(Scaling):
    inputs = "dY X scales?"
    outputs = "dX"
    engine = nn.GridGradient

    def infer(self, dy: Spec, x: Spec, scales: Spec | None = None) -> Spec:
        expect_like(self.resized(x, scales), dy)
        return x

    def cpu(self, dy: Spec, x: Spec, scales: Spec | None = None) -> Kernel:
        return self.kernel(x, scales) if x.size else Kernel()

    def flops(self, dy: Spec, *others: Spec) -> int:
        return dy.size


@gradient_of("ResizeNearest")
class ResizeNearestGradient(ResizeGradient):
    """Adds each pixel of dY to the one that it was copied from. Only the shape of X is used."""

    positions = staticmethod(nearest)


@gradient_of("ResizeNearest3D")
class ResizeNearest3DGradient(ResizeNearest3D):
    """Adds each pixel of dY to the one that it was copied from. Only the shape of X is used."""

    inputs = "dY X"
    outputs = "dX"

    def infer(self, dy: Spec, x: Spec) -> Spec:  # type: ignore[override]
        expect_like(super().infer(x), dy)
        return x

    def cpu(self, dy: Spec, x: Spec) -> Kernel:  # type: ignore[override]
        if dy.size == 0:
            return Constant(np.float32(0))
        within, resized, along = self.passes(x, nn.GridGradient)
        if self.temporal_scale == 1:
            return within
        dx = Spec(x.shape)
        pipeline = Pipeline([dy, x], [dx])
        pipeline.add(along, [dy], [resized])
        pipeline.add(within, [resized], [dx])
        return pipeline.kernel()

    def flops(self, dy: Spec, x: Spec) -> int:
        return dy.size


@gradient_of("UpsampleBilinear")
class UpsampleBilinearGradient(ResizeGradient):
    """Shares each pixel of dY among the four that it was blended from. Only the shape of X is used."""

    positions = staticmethod(corners_aligned)


@gradient_of("UpsampleNearest")
class UpsampleNearestGradient(UpsampleNearest):
    """Sums dY over blocks of `scale` by `scale` items. Only the shape of X is used."""

    inputs = "X dY"
    outputs = "dX"

    def infer(self, x: Spec, dy: Spec) -> Spec:  # type: ignore[override]
        expect_like(super().infer(x), dy)
        return x

    def cpu(self, x: Spec, dy: Spec) -> Kernel:  # type: ignore[override]
        dx = Spec(x.shape)
        pipeline, blocks = Pipeline([x, dy], [dx]), Spec([x.size_to(x.rank - 1), self.scale, x.shape[-1], self.scale])
        pipeline.add(reduce("sum", blocks, (1, 3)), [dy], [dx])
        return pipeline.kernel()

    def flops(self, x: Spec, dy: Spec) -> int:
        return dy.size


@gradient_of("ChannelShuffle")
class ChannelShuffleGradient(ChannelShuffle):
    """Undoes ChannelShuffle."""

    inputs = "dY"
    outputs = "dX"

    def sides(self, channels: int) -> tuple[int, int]:
        return channels // self.group, self.group


INVERSES = {
    "NCHW2NHWC": "NHWC2NCHW",
    "NHWC2NCHW": "NCHW2NHWC",
    "SpaceToBatch": "BatchToSpace",
    "BatchToSpace": "SpaceToBatch",
}


@gradient_rule(*INVERSES)
def _inverse(g: Backward) -> None:
    g.add(INVERSES[g.definition.type], [g.dy()], [g.dx()], inherit=True)
