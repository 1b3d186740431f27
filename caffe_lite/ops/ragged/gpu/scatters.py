"""Adding rows up by their indices."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.tensor.gpu.groups import Groups, rows_needed

if TYPE_CHECKING:
    from caffe_lite.ops import Operator


@on_gpu("SparseToDense", "BatchPermutationGradient")
def scatter_sum(op: Operator, plan: Launches, indices: Spec, values: Spec, *like: Spec) -> None:
    y = plan.outputs[0] if plan.outputs[0].known else plan.size_output(0, rows_needed(plan, indices))
    plan.zero(y)
    Groups.of(plan, indices, y.shape[0]).scatter(plan, y, values, "add")
