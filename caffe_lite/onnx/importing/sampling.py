"""The import rule for GridSample."""

from __future__ import annotations

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing.builder import NetDraft, imports
from caffe_lite.ops.schema.dtypes import FLOAT32


@imports("GridSample")
def grid_sample(
    b: NetDraft, x: Term, grid: Term, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Term:
    need(mode in ("linear", "bilinear", "nearest"), f"unsupported mode {mode!r}")
    need(x.shape is None or x.rank in (4, 5), "it needs 2 or 3 spatial dimensions")
    mode = "nearest" if mode == "nearest" else "bilinear"
    return b.GridSample(x, b.cast(grid, FLOAT32), mode=mode, padding_mode=padding_mode, align_corners=align_corners)
