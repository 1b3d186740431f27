"""Export rules for the operators that sample and select."""

from __future__ import annotations

from typing import Any

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.exporting.builder import Graph, exports
from caffe_lite.onnx.exporting.windows import in_either_order


@exports("GridSample")
@in_either_order
def grid_sample(g: Graph, op: Any, x: Term, grid: Term) -> Term:
    need(x.rank == 4, "only 2 spatial dimensions can be expressed")
    return g.GridSample(x, grid, mode=op.mode, padding_mode=op.padding_mode, align_corners=op.align_corners)


@exports("IndexSelect")
def index_select(g: Graph, op: Any, x: Term, indices: Term) -> Term:
    return g.Gather(x, indices, axis=x.axis(op.axis))
