"""Import rules for sampling on grids."""

from __future__ import annotations

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing.builder import NetDraft, imports
from caffe_lite.ops.schema.dtypes import FLOAT32, REALS


@imports("GridSample")
def grid_sample(
    b: NetDraft, x: Term, grid: Term, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Term:
    need(mode in ("linear", "bilinear", "nearest", "cubic", "bicubic"), f"unsupported mode {mode!r}")
    grid = b.cast(grid, FLOAT32)
    if mode.endswith("cubic"):
        need(x.shape is None or x.rank == 4, "its cubic mode needs 2 spatial dimensions")
        return b.BicubicGridSample(x, grid, padding_mode=padding_mode, align_corners=align_corners)
    need(x.shape is None or x.rank in (4, 5), "it needs 2 or 3 spatial dimensions")
    mode = "nearest" if mode == "nearest" else "bilinear"
    return b.GridSample(x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners)


@imports("AffineGrid", REALS)
def affine_grid(b: NetDraft, theta: Term, size: Term, *, align_corners: int = 0) -> Term:
    count = theta.dims[1] or (size.dims[0] or 0) - 2
    need(count in (2, 3), "it needs 2 or 3 spatial dimensions")
    size = b.reshape(size, [count + 2])

    def column(at: int) -> Term:
        return b.reshape(b.cut(theta, 2, at, at + 1), [b.size(theta, 0), *[1] * count, count])

    grid = column(count)
    for axis in range(count):
        side = b.cut(size, 0, 2 + axis, 3 + axis)
        steps = b.shaped(b.count_along(side, axis, count + 1), [-1] + [1] * (count - axis)) * 2 - (side - 1)
        span = b.Max(side - 1, [1]) if align_corners else side
        grid = grid + b.cast(steps, theta.dtype) / b.cast(span, theta.dtype) * column(count - 1 - axis)
    return grid
