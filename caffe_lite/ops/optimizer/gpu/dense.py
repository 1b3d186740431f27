"""The dense optimizers, and learning rates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import MAX_THREADS, ceil_div, grid_for, integers, optional
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import launch_reduction, split_axes
from caffe_lite.ops.optimizer.gpu.sparse import update_rows
from caffe_lite.ops.optimizer.gpu.updates import bias_correction, update_struct
from caffe_lite.ops.schema.dtypes import FLOAT64

if TYPE_CHECKING:
    from caffe_lite.ops.optimizer.adaptive import Wngrad
    from caffe_lite.ops.optimizer.base import Optimizer
    from caffe_lite.ops.optimizer.constraints import ClipTensorByScaling
    from caffe_lite.ops.optimizer.rates import Lars, LearningRate


def _update(op: Any, plan: Launches, kernel: str, correction: Spec | None = None, *more: Spec) -> None:
    update = update_struct(op, plan, plan.inputs, correction)
    plan.launch("optimizer", kernel, *_grid(plan, update[0]), update, *more)


def _grid(plan: Launches, count: int) -> tuple[int, int]:
    return grid_for(plan, ceil_div(count, 4))


@on_gpu("MomentumSGD", "MomentumSGDUpdate", "RmsProp", "Adagrad", "Adadelta", "Ftrl", "EnsureClipped")
def plain(op: Optimizer, plan: Launches, *inputs: Spec) -> None:
    if "indices" in op.places:
        update_rows(op, plan, *inputs)
    else:
        _update(op, plan, op.rule)


@on_gpu("Adam", "DecayAdagrad")
def corrected(op: Any, plan: Launches, *inputs: Spec) -> None:
    _update(op, plan, op.rule, bias_correction(op, plan) if op.type == "Adam" or op.bias_correction_first else None)


@on_gpu("ClipTensorByScaling")
def clip_by_scaling(op: ClipTensorByScaling, plan: Launches, x: Spec, value: Spec, factor: Spec | None = None) -> None:
    correction = Spec([2])
    plan.launch("optimizer", "clipping_factor", 1, 1, correction, value, factor, op.high)
    _update(op, plan, op.rule, correction)


@on_gpu("Wngrad")
def wngrad(op: Wngrad, plan: Launches, param: Spec, seq_b: Spec, grad: Spec, lr: Spec) -> None:
    squares = Spec([_grid(plan, param.size)[0]], FLOAT64)
    _update(op, plan, "wngrad", None, seq_b, squares)
    outputs = plan.outputs[1], optional(plan.outputs, 2)
    plan.launch("optimizer", "wngrad_finish", 1, MAX_THREADS, squares.size, squares, seq_b, lr, op.epsilon, *outputs)


@on_gpu("Lars")
def lars(op: Lars, plan: Launches, *inputs: Spec) -> None:
    arguments = plan.outputs[0], *inputs, np.float64(op.offset), np.float64(op.lr_min)
    launch_reduction(plan, "optimizer", "lars", split_axes([inputs[0].size], [0]), *arguments)


@on_gpu("LearningRate")
def learning_rate(op: LearningRate, plan: Launches, iteration: Spec) -> None:
    pieces = plan.table(op.table())
    plan.launch("optimizer", "schedule", 1, 1, plan.outputs[0], integers(iteration), pieces, pieces.shape[0])
