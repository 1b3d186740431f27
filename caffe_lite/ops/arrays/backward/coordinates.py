"""The gradient of reading items by their coordinates."""

from __future__ import annotations

from caffe_lite.ops.schema.gradients import Backward, gradient_rule


@gradient_rule("GatherElements")
def _gather_elements(g: Backward) -> None:
    dy, zeros = g.dy(), f"{g.x[0]}_grad_zeros"
    g.add("ConstantFill", [g.x[0]], [zeros], value=0.0)
    g.add("ScatterElements", [zeros, g.x[1], dy], [g.dx()], axis=g.forward.axis, reduction="add")
