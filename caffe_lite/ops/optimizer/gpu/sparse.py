"""The sparse optimizers. They touch only the rows that are named, and apply a repeated index in order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.execution.gpu_arguments import MAX_THREADS, MIN_THREADS, Struct, launch_each, power_of_two
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.optimizer.gpu.updates import bias_correction, update_struct
from caffe_lite.ops.tensor.gpu.groups import Groups
from caffe_lite.ops.tensor.gpu.moves import convert

if TYPE_CHECKING:
    from caffe_lite.ops.optimizer.base import Optimizer


def _prepared(op: Any, plan: Launches) -> tuple[int, int, Struct]:
    """The number of indices, the width of a row, and a SparseUpdate."""
    layout = op.layout()
    param, indices = plan.inputs[layout.param], plan.inputs[layout.indices]
    correction = bias_correction(op, plan) if "iter" in op.places else None
    tables = {source: plan.outputs[output] for output, source in layout.tables.items()}
    for source, table in tables.items():
        if plan.inputs[source].dtype != table.dtype:
            convert(plan, plan.inputs[source], table)
    # A table is read from its output, so that a repeated index sees the earlier update.
    update = update_struct(op, plan, [tables.get(at, x) for at, x in enumerate(plan.inputs)], correction)
    sliced_inputs = sum(1 << at for at, place in enumerate(layout.inputs) if place == layout.grad)
    sliced_outputs = sum(1 << at for at, place in enumerate(layout.outputs) if place not in layout.tables)
    groups = Groups.of(plan, indices, param.shape[0]).struct(param.size_from(1))
    return indices.size, param.size_from(1), (update, groups, np.int32(sliced_inputs), np.int32(sliced_outputs))


@on_gpu("SparseAdagrad", "SparseAdadelta", "SparseAdam", "SparseMomentumSGDUpdate", "SparseFtrl")
def by_item(op: Optimizer, plan: Launches, *inputs: Spec) -> None:
    count, width, update = _prepared(op, plan)
    launch_each(plan, "optimizer", f"sparse_{op.rule.removeprefix('sparse_')}", count * width, update)


@on_gpu("RowWiseSparseAdagrad", "RowWiseSparseAdam")
def by_row(op: Optimizer, plan: Launches, *inputs: Spec) -> None:
    count, width, update = _prepared(op, plan)
    if width:
        block = min(max(power_of_two(width // 4), MIN_THREADS), MAX_THREADS)
        plan.launch("optimizer", op.rule, plan.blocks(count, 1), block, update)


@on_gpu("ScatterWeightedSum")
def weighted_sum(op: Operator, plan: Launches, table: Spec, weight: Spec, indices: Spec, *pairs: Spec) -> None:
    groups, y = Groups.of(plan, indices, table.shape[0]), plan.outputs[0]
    groups.scatter(plan, y, None, "mul", weight)
    for slices, factor in zip(pairs[::2], pairs[1::2]):
        groups.scatter(plan, y, slices, "add", factor)
