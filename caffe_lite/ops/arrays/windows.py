"""Windows that the tuned layers lack: dilated pools, deformed patches and bicubic samples."""

from __future__ import annotations

import math
from collections.abc import Sequence

from caffe_lite._ext.ops import arrays
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.layers.base import Axis
from caffe_lite.ops.nn.pooling import PoolWindow
from caffe_lite.ops.nn.window import LegacyPad, WindowOperator
from caffe_lite.ops.schema.dtypes import FLOAT32, INT32, INT64

_PADDINGS = ("zeros", "border", "reflection")  # in the kernel's order


class PlanarWindow(WindowOperator):
    def check_arguments(self) -> None:
        super().check_arguments()
        require(not self.channels_last, "the order must be NCHW")

    def window(self, x: Spec) -> tuple[Axis, ...]:
        x.expect(FLOAT32, min_rank=3)
        return self.axes(x.shape[2:])


class _DilatedPool(PlanarWindow):
    """A window is the product of its sides, so the axes are pooled one by one, from the last."""

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        shape = [*x.shape[:2], *(path.steps for path in self.window(x))]
        return Spec(shape), Spec(shape, INT64)

    def along(self, x: Spec, axis: int) -> Kernel:
        raise NotImplementedError

    def cpu(self, x: Spec) -> Kernel:
        outputs = self.infer(x)[: self.output_count]
        pipeline = Pipeline([x], outputs)
        self.pool(pipeline, x, outputs)
        return pipeline.kernel()

    def pool(self, pipeline: Pipeline, x: Spec, outputs: Sequence[Spec]) -> None:
        sources = [x]
        for axis in range(x.rank - 1, 2, -1):
            pooled = [Spec([*x.shape[:axis], *y.shape[axis:]], y.dtype) for y in outputs]
            pipeline.add(self.along(x, axis), sources, pooled)
            sources = pooled
        pipeline.add(self.along(x, 2), sources, outputs)

    def flops(self, x: Spec, *_: Spec) -> int:
        return self.infer(x)[0].size * math.prod(path.kernel for path in self.window(x))


@register()
class DilatedMaxPool(_DilatedPool):
    """MaxPool with any dilation and padding, in NCHW order.

    `indices` holds the flat position in X of each window's first maximum. A window that lies wholly in the padding
    gives minus infinity and -1.
    """

    outputs = "Y indices?"

    def along(self, x: Spec, axis: int) -> Kernel:
        return arrays.WindowMaximum(axis, self.window(x)[axis - 2])


@register()
class MaxPoolWithIndex(DilatedMaxPool, PoolWindow):
    """MaxPool in NCHW order. The int32 `indices` hold the flat position of each window's first maximum in its plane."""

    outputs = "Y indices"

    def window(self, x: Spec) -> tuple[Axis, ...]:
        return PoolWindow.window(self, x)

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        y = self.pooled(x)
        require(x.size_from(2) < 2**31, f"the planes of {x} are too large for int32 indices")
        return y, Spec(y.shape, INT32)

    def cpu(self, x: Spec) -> Kernel:
        y, indices = self.infer(x)
        pipeline, flat = Pipeline([x], [y, indices]), Spec(y.shape, INT64)
        self.pool(pipeline, x, [y, flat])
        pipeline.add(arrays.PlacesInPlanes(), [x, flat], [indices])
        return pipeline.kernel()


@register()
class DilatedAveragePool(_DilatedPool):
    """AveragePool with any dilation and padding, in NCHW order. A window that lies wholly in the padding gives 0."""

    count_include_pad: bool = arg(
        False, "Whether the padding counts. What ONNX's ceil_mode adds beyond it counts only in a dilated window."
    )

    def along(self, x: Spec, axis: int) -> Kernel:
        window = self.window(x)
        path, after = window[axis - 2], self.paddings(len(window))[1][axis - 2]
        is_clipped = self.legacy_pad == LegacyPad.CEIL_MODE and all(each.dilation == 1 for each in window)
        counted = after if is_clipped else after + path.span
        return arrays.WindowMean(axis, path, counted if self.count_include_pad else None)


@register()
class DeformedPatches(PlanarWindow):
    """Im2Col for deformable convolution: X [N, C, ...] gives [N, C * places in the window, steps...], in NCHW order.

    Each place is moved by `offsets` [N, offset_group * places * axes, steps...], sampled linearly with zeros outside X,
    and multiplied by `mask` [N, offset_group * places, steps...]. X has 1 to 3 spatial dimensions.
    """

    inputs = "X offsets mask?"
    offset_group: int = arg(1, "The number of equal parts of the channels that have offsets of their own.")

    def infer(self, x: Spec, offsets: Spec, mask: Spec | None = None) -> Spec:
        window, groups = self.window(x), self.offset_group
        require(x.rank <= 5, f"{x} must have 3 to 5 dimensions")
        require(groups > 0 and x.shape[1] % groups == 0, f"the channels of {x} don't divide into {groups} groups")
        places, steps = math.prod(path.kernel for path in window), [path.steps for path in window]
        offsets.expect(FLOAT32, shape=[x.shape[0], groups * places * len(window), *steps])
        if mask is not None:
            mask.expect(FLOAT32, shape=[x.shape[0], groups * places, *steps])
        return Spec([x.shape[0], x.shape[1] * places, *steps])

    def cpu(self, x: Spec, *others: Spec) -> Kernel:
        return arrays.Deform(self.window(x), self.offset_group)

    def flops(self, x: Spec, *others: Spec) -> int:
        return self.infer(x, *others).size * (2 << (x.rank - 2))


@register()
class BicubicGridSample(Operator):
    """Bicubic GridSample, as in PyTorch: X [N, C, H, W] and `grid` [N, h, w, 2] give [N, C, h, w]."""

    inputs = "X grid"
    padding_mode: str = arg("zeros", "What lies outside the image: `zeros`, its `border`, or its `reflection`.")
    align_corners: bool = arg(False, "Whether -1 and 1 are the outermost pixels' centres, not their outer edges.")

    def check_arguments(self) -> None:
        require(self.padding_mode in _PADDINGS, f"padding_mode must be one of {_PADDINGS}, not {self.padding_mode!r}")

    def infer(self, x: Spec, grid: Spec) -> Spec:
        x.expect(FLOAT32, rank=4)
        grid.expect(FLOAT32, rank=4)
        grid.expect(shape=[x.shape[0], *grid.shape[1:3], 2])
        require(all(x.shape[2:]), f"{x} has no pixels to sample")
        return Spec([*x.shape[:2], *grid.shape[1:3]])

    def cpu(self, x: Spec, grid: Spec) -> Kernel:
        return arrays.CubicSample(_PADDINGS.index(self.padding_mode), self.align_corners)

    def flops(self, x: Spec, grid: Spec) -> int:
        return 32 * self.infer(x, grid).size
