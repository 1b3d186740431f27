"""BilateralSlice."""

from __future__ import annotations

from typing import NamedTuple

from caffe_lite._ext.ops import sampling
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.sampling.grids import LONGEST_SIDE, expect_sampled, transposed
from caffe_lite.ops.schema.dtypes import FLOAT32

# From the operator's grid [N, coefficients, depth, rows, columns] to the CPU kernels'.
BY_ROWS = (0, 3, 2, 4, 1)


class Slicer(NamedTuple):
    """As in kernels/sampling.h."""

    height: int
    width: int
    inputs: int
    outputs: int
    depth: int
    rows: int
    columns: int
    has_offset: bool


class Slicing(Operator):
    """What BilateralSlice and its gradient share."""

    has_offset: bool = arg(False, "Whether each row of a cell's matrix ends with a constant term.")

    def slicer(self, x: Spec, grid: Spec, guide: Spec) -> Slicer:
        """Checks the inputs."""
        x.expect(FLOAT32, rank=4)
        grid.expect(FLOAT32, rank=5)
        batch, inputs, height, width = x.shape
        images, coefficients, depth, rows, columns = grid.shape
        guide.expect(FLOAT32, shape=[batch, height, width])
        require(images == batch, f"{grid} must have a grid for each image of {x}")
        require(max(height, width) <= LONGEST_SIDE, f"{x} is too large: a side may have {LONGEST_SIDE:,} pixels")
        expect_sampled(grid, grid.shape[2:])
        terms = inputs + self.has_offset
        require(terms > 0, f"{x} has no channels")
        require(coefficients % terms == 0, f"{grid} must have {terms} coefficients for each output channel")
        return Slicer(height, width, inputs, coefficients // terms, depth, rows, columns, self.has_offset)

    def sliced(self, x: Spec, grid: Spec, guide: Spec) -> Spec:
        slicer = self.slicer(x, grid, guide)
        return Spec([x.shape[0], slicer.outputs, slicer.height, slicer.width])


@register()
class BilateralSlice(Slicing):
    """HDRNet's slicing layer: multiplies each pixel of X [N, C, H, W] by a matrix from a bilateral grid.

    `grid` [N, K * (C + has_offset), depth, rows, columns] holds a matrix of K rows in each cell, and Y is [N, K, H, W].
    A pixel's matrix is interpolated trilinearly between the cells' centres, at its place in the image and at the
    depth that `guide` [N, H, W] gives, from 0 to 1. Beyond the outermost centres the grid is constant.
    """

    inputs = "X grid guide"

    def infer(self, x: Spec, grid: Spec, guide: Spec) -> Spec:
        return self.sliced(x, grid, guide)

    def cpu(self, x: Spec, grid: Spec, guide: Spec) -> Kernel:
        y = self.sliced(x, grid, guide)
        if y.size == 0:
            return Kernel()
        pipeline = Pipeline([x, grid, guide], [y])
        pipeline.add(sampling.Slice(self.slicer(x, grid, guide)), [x, transposed(pipeline, grid, BY_ROWS), guide], [y])
        return pipeline.kernel()

    def flops(self, x: Spec, grid: Spec, guide: Spec) -> int:
        return 18 * guide.size * grid.shape[1]
