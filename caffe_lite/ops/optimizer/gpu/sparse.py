"""The sparse optimizers. They touch only the rows that are named, and apply a repeated index in order."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.execution.gpu_arguments import MAX_THREADS, MIN_THREADS, integers, launch_each, power_of_two
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.optimizer.gpu.updates import bias_correction, update_struct
from caffe_lite.ops.tensor.gpu.groups import Groups
from caffe_lite.ops.tensor.gpu.members import Members
from caffe_lite.ops.tensor.gpu.moves import convert

if TYPE_CHECKING:
    from caffe_lite.ops.optimizer.base import Optimizer
    from caffe_lite.ops.optimizer.lookups import FusedAdagrad, RowWiseCounter

_BY_ROW = ("row_adagrad", "row_adam", "normalize")
_FUSED = [
    f"{rule}FusedWithSparseLengths{lookup}Gradient{form}"
    for rule in ("SparseAdagrad", "RowWiseSparseAdagrad")
    for lookup in ("Sum", "WeightedSum", "Mean")
    for form in ("", "Approx")
]


@on_gpu("SparseAdagrad", "SparseAdadelta", "SparseAdam", "SparseMomentumSGDUpdate", "SparseFtrl")
@on_gpu("RowWiseSparseAdagrad", "RowWiseSparseAdam", "SparseNormalize")
def update_rows(op: Optimizer, plan: Launches, *inputs: Spec) -> None:
    layout = op.layout()
    param, indices = inputs[layout.param], inputs[layout.indices]
    correction = bias_correction(op, plan) if "iter" in op.places else None
    tables = {source: plan.outputs[output] for output, source in layout.tables.items()}
    for source, table in tables.items():
        if inputs[source].dtype != table.dtype:
            convert(plan, inputs[source], table)
    width = param.size_from(1)
    update = (
        # A table is read from its output, so that a repeated index sees the earlier update.
        update_struct(op, plan, [tables.get(at, x) for at, x in enumerate(inputs)], correction),
        Groups.of(plan, indices, param.shape[0]).struct(width),
        np.int32(sum(1 << at for at, place in enumerate(layout.inputs) if place == layout.grad)),
        np.int32(sum(1 << at for at, place in enumerate(layout.outputs) if place not in layout.tables)),
    )
    if op.rule not in _BY_ROW:
        launch_each(plan, "optimizer", f"sparse_{op.rule.removeprefix('sparse_')}", indices.size * width, update)
    elif width:
        block = min(max(power_of_two(width // 4), MIN_THREADS), MAX_THREADS)
        plan.launch("optimizer", op.rule, plan.blocks(indices.size, 1), block, update)


@on_gpu(*_FUSED)
def update_from_bags(op: FusedAdagrad, plan: Launches, *inputs: Spec) -> None:
    named = dict(zip(op.places, inputs))
    param, indices, lengths = named["param"], named["indices"], named["lengths"]
    gradient, rows = named["grad"].viewed(lengths.size, param.size_from(1)), Spec([indices.size, param.size_from(1)])
    members = Members.by_lengths(plan, gradient, lengths, indices.size, mean=op.mean)
    members.spread(rows, named.get("weights"))
    if "weights" in named:
        members.weigh(plan.outputs[2], param, indices)
    update_rows(op, plan, *{**named, "grad": rows}.values())


@on_gpu("RowWiseCounter")
def count_rows(op: RowWiseCounter, plan: Launches, last: Spec, counts: Spec, indices: Spec, iteration: Spec) -> None:
    if op.counter_halflife > 0:
        arguments = (
            Groups.of(plan, indices, last.size).struct(1),
            *plan.outputs,
            integers(iteration),
            op.counter_halflife,
        )
        launch_each(plan, "optimizer", "count_rows", indices.size, *arguments)


@on_gpu("ScatterWeightedSum")
def weighted_sum(op: Operator, plan: Launches, table: Spec, weight: Spec, indices: Spec, *pairs: Spec) -> None:
    groups, y = Groups.of(plan, indices, table.shape[0]), plan.outputs[0]
    groups.scatter(plan, y, None, "mul", weight)
    for slices, factor in zip(pairs[::2], pairs[1::2]):
        groups.scatter(plan, y, slices, "add", factor)
