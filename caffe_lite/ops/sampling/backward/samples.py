"""The gradients of GridSample and BilateralSlice."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffe_lite._ext.ops import sampling
from caffe_lite._ext.ops.engines import Constant
from caffe_lite.ops import Kernel, Pipeline, Spec
from caffe_lite.ops.engines import copies
from caffe_lite.ops.sampling.bilateral import BY_ROWS, Slicing
from caffe_lite.ops.sampling.grids import Sampling, transposed
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import gradient_of


def _like(specs: Sequence[Spec]) -> list[Spec]:
    return [Spec(spec.shape) for spec in specs]


def _cleared(pipeline: Pipeline, outputs: Sequence[Spec]) -> Kernel:
    for output in outputs:
        pipeline.add(Constant(np.zeros(1, FLOAT32)), [], [output])
    return pipeline.kernel()


def _add_transposed(pipeline: Pipeline, kernel: Kernel, inputs: list[Spec], y: Spec, axes: Sequence[int]) -> None:
    """For a kernel whose result is `y` with its axes in this order."""
    result = copies.transposed(y, axes)
    pipeline.add(kernel, inputs, [result])
    pipeline.add(copies.transpose(result, np.argsort(axes).tolist()), [result], [y])


@gradient_of("GridSample")
class GridSampleGradient(Sampling):
    """The gradients of GridSample. That of `grid` is zero for `nearest`, and where the padding clips a point."""

    inputs = "X grid dY"
    outputs = "dX dgrid"

    def infer(self, x: Spec, grid: Spec, dy: Spec) -> list[Spec]:
        dy.expect(FLOAT32, shape=self.sampled(x, grid).shape)
        return [x, grid]

    def cpu(self, x: Spec, grid: Spec, dy: Spec) -> Kernel:
        dx, dgrid = outputs = _like([x, grid])
        pipeline, sampler = Pipeline([x, grid, dy], outputs), self.sampler(x, grid)
        if dy.size == 0:
            return _cleared(pipeline, outputs)
        planar = not (self.channels_last or sampler.repays_transposing(fewest_channels=8))
        if planar or self.channels_last:
            pipeline.add(sampling.Spread(sampler, planar), [grid, dy], [dx])
        else:
            axes = copies.to_channels_last(x.rank)
            x, dy = transposed(pipeline, x, axes), transposed(pipeline, dy, axes)
            _add_transposed(pipeline, sampling.Spread(sampler), [grid, dy], dx, axes)
        if sampler.nearest:
            return _cleared(pipeline, [dgrid])
        pipeline.add(sampling.Sample(sampler, planar), [x, grid, dy], [dgrid])
        return pipeline.kernel()

    def flops(self, x: Spec, grid: Spec, dy: Spec) -> int:
        return 2 * dy.size * self.sampler(x, grid).taps * (x.rank - 1)


@gradient_of("BilateralSlice")
class BilateralSliceGradient(Slicing):
    """The gradients of BilateralSlice."""

    inputs = "X grid guide dY"
    outputs = "dX dgrid dguide"

    def infer(self, x: Spec, grid: Spec, guide: Spec, dy: Spec) -> list[Spec]:
        dy.expect(FLOAT32, shape=self.sliced(x, grid, guide).shape)
        return [x, grid, guide]

    def cpu(self, x: Spec, grid: Spec, guide: Spec, dy: Spec) -> Kernel:
        dx, dgrid, dguide = outputs = _like([x, grid, guide])
        pipeline, kernel = Pipeline([x, grid, guide, dy], outputs), sampling.Slice(self.slicer(x, grid, guide))
        if dy.size == 0:
            return _cleared(pipeline, outputs)
        inputs = [x, transposed(pipeline, grid, BY_ROWS), guide, dy]
        pipeline.add(kernel, inputs, [dx, dguide])
        _add_transposed(pipeline, kernel, inputs, dgrid, BY_ROWS)
        return pipeline.kernel()

    def flops(self, x: Spec, grid: Spec, guide: Spec, dy: Spec) -> int:
        return 54 * guide.size * grid.shape[1]
