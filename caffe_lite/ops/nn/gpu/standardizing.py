"""LayerNorm, RMSNorm, InstanceNorm and GroupNorm, with their gradients."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import Struct, launch_each, loops, merged, optional
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import launch_lines, launch_reduction, split_axes
from caffe_lite.ops.schema.dtypes import FLOAT32, FLOAT64

if TYPE_CHECKING:
    from caffe_lite.ops.nn.backward.image_norms import SampleNormGradient
    from caffe_lite.ops.nn.backward.row_norms import LayerNormGradient, RMSNormGradient
    from caffe_lite.ops.nn.image_norms import Standardizing
    from caffe_lite.ops.nn.row_norms import LayerNorm, RMSNorm

_SOURCE = "nn_standardize"


def _row_norm(op: Any, plan: Launches, x: Spec, *arguments: Any) -> None:
    plan.expect(x, FLOAT32)
    rows, width = op.matrix(x)
    launch_lines(plan, _SOURCE, "row_norm", (rows, width, 1), plan.outputs[0], *arguments)


@on_gpu("LayerNorm")
def layer_norm(op: LayerNorm, plan: Launches, x: Spec, *affine: Spec) -> None:
    statistics, given = (optional(plan.outputs, at) for at in (1, 2)), affine if op.elementwise_affine else (None, None)
    _row_norm(op, plan, x, *statistics, x, *given, np.float64(op.epsilon), True)


@on_gpu("RMSNorm")
def rms_norm(op: RMSNorm, plan: Launches, x: Spec, gamma: Spec, beta: Spec) -> None:
    _row_norm(op, plan, x, None, optional(plan.outputs, 1), x, gamma, beta, np.float64(op.eps), False)


class _Groups:
    """X as [samples, runs, groups, members, inner]: each sample's groups have statistics, each member a scale."""

    def __init__(self, plan: Launches, sizes: tuple[int, int, int, int, int], x: Spec, scale: Spec | None) -> None:
        plan.expect(x, FLOAT32)
        samples, runs, groups, members, inner = sizes
        self.plan, self.sizes, self.x, self.count = plan, sizes, x, runs * members * inner
        self.table, self.by_group = Spec([samples * groups, 2], FLOAT64), split_axes(sizes, (1, 3, 4))
        places = merged(zip(sizes, (groups, 0, 1, 0, 0), (0, 0, members, 1, 0)))
        self.struct: Struct = loops(plan, places), self.table, x, scale

    def measure(self, epsilon: float, means: Spec | None = None, factors: Spec | None = None) -> None:
        arguments = self.table, means, factors, self.x, loops(self.plan, self.by_group[0]), self.count
        launch_reduction(self.plan, _SOURCE, "measure_groups", self.by_group, *arguments, np.float64(epsilon))

    def restore(self, means: Spec | None, spreads: Spec, *, divides: bool = False) -> None:
        launch_each(self.plan, _SOURCE, "restore_groups", spreads.size, self.table, means, spreads, divides)

    def differentiate(self, dy: Spec, *, centered: bool = True) -> None:
        """dX comes last, since it may lie on an input."""
        plan, (dx, *others), shares = self.plan, self.plan.outputs, Spec(self.table.shape, FLOAT64)
        if others:
            launch_reduction(
                plan, _SOURCE, "channel_gradients", split_axes(self.sizes, (0, 1, 4)), self.struct, *others, dy
            )
        launch_reduction(plan, _SOURCE, "group_gradients", self.by_group, self.struct, shares, dy, self.count, centered)
        launch_each(plan, _SOURCE, "input_gradient", dx.size, self.struct, dx, dy, shares)


@on_gpu("InstanceNorm", "GroupNorm")
def sample_norm(op: Standardizing, plan: Launches, x: Spec, scale: Spec, bias: Spec) -> None:
    groups = _Groups(plan, op.sizes(x), x, scale)
    if x.size or op.output_count > 1:
        groups.measure(op.epsilon, optional(plan.outputs, 1), optional(plan.outputs, 2))
        launch_each(plan, _SOURCE, "apply_groups", x.size, groups.struct, plan.outputs[0], bias)


@on_gpu("InstanceNormGradient", "GroupNormGradient")
def sample_norm_gradient(op: SampleNormGradient, plan: Launches, *inputs: Spec) -> None:
    x, scale, _, dy, *statistics = op.named(inputs)
    groups = _Groups(plan, op.sizes(x), x, scale)
    if len(statistics) == 2:
        groups.restore(*statistics)
    else:
        groups.measure(op.epsilon)
    groups.differentiate(dy)


def _rows(op: Any, plan: Launches, x: Spec, gamma: Spec | None) -> _Groups:
    rows, width = op.matrix(x)
    return _Groups(plan, (rows, 1, 1, width, 1), x, gamma)


@on_gpu("LayerNormGradient")
def layer_norm_gradient(
    op: LayerNormGradient, plan: Launches, dy: Spec, y: Spec, mean: Spec, std: Spec, x: Spec, gamma: Spec | None = None
) -> None:
    groups = _rows(op, plan, x, gamma if op.elementwise_affine else None)
    groups.restore(mean, std, divides=True)
    groups.differentiate(dy)


@on_gpu("RMSNormGradient")
def rms_norm_gradient(op: RMSNormGradient, plan: Launches, dy: Spec, x: Spec, gamma: Spec, rrms: Spec) -> None:
    groups = _rows(op, plan, x, gamma)
    groups.restore(None, rrms)
    groups.differentiate(dy, centered=False)
