"""The gradient of IndexSelect."""

from __future__ import annotations

from caffe_lite.ops.gradients import Backward, gradient_rule


@gradient_rule("IndexSelect")
def _index_select(g: Backward) -> None:
    g.add("BatchGatherGradient", [*g.x, g.dy()], [g.dx()], axis=g.forward.axis, wrap_indices=False)
