"""The losses that are a sum over each row of two tensors, with their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.execution.gpu_arguments import Struct, divisor, launch_each, optional
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import launch_lines

_SOURCE = "loss_rows"
_TERMS = {"DotProduct": "product", "L1Distance": "distance", "SquaredL2Distance": "squared_distance"}
_LOGISTIC = ("SigmoidCrossEntropyWithLogits", "WeightedSigmoidCrossEntropyWithLogits")
_NAMES = (*_TERMS, "CrossEntropy", *_LOGISTIC)


def _loss(op: Any, width: int, first: Spec, second: Spec, weights: Spec | None = None) -> tuple[str, Struct]:
    """The kernel, and its RowLoss."""
    name = op.type.removesuffix("Gradient")
    kernel, factor = _TERMS.get(name, "cross_entropy"), 0.5 if name == "SquaredL2Distance" else 1
    if name in _LOGISTIC:
        variant = "" if weights else "_log_d" * op.log_d_trick + "_unjoined" * op.unjoined_lr_loss
        kernel, factor = f"logistic{variant}", 1 / max(width, 1)
    return kernel, (first, second, weights, divisor(width), np.float64(factor))


def _check_probabilities(plan: Launches, x: Spec) -> None:
    launch_each(plan, _SOURCE, "check_probabilities", x.size, x, plan.check(x, "item {} is not a probability"))


@on_gpu(*_NAMES)
def loss(op: Operator, plan: Launches, *inputs: Spec) -> None:
    y = plan.outputs[0]
    if op.type == "CrossEntropy":
        _check_probabilities(plan, inputs[1])
    width = inputs[0].size // max(y.size, 1)
    kernel, struct = _loss(op, width, *inputs)
    launch_lines(plan, _SOURCE, kernel, (y.size, width, 1), struct, y)


@on_gpu(*(f"{name}Gradient" for name in _NAMES))
def gradient(op: Operator, plan: Launches, *inputs: Spec) -> None:
    dy, *operands = inputs if op.type.startswith(_LOGISTIC) else (inputs[-1], *inputs[:-1])
    dx = plan.outputs[0]
    kernel, struct = _loss(op, dx.size // max(dy.size, 1), *operands)
    launch_each(plan, _SOURCE, f"{kernel}_gradient", dx.size, struct, dx, optional(plan.outputs, 1), dy)


@on_gpu("MakeTwoClass")
def two_classes(op: Operator, plan: Launches, x: Spec) -> None:
    _check_probabilities(plan, x)
    launch_each(plan, _SOURCE, "two_classes", x.size, plan.outputs[0], x)


@on_gpu("MakeTwoClassGradient")
def two_classes_gradient(op: Operator, plan: Launches, dy: Spec) -> None:
    launch_each(plan, _SOURCE, "two_classes_gradient", plan.outputs[0].size, plan.outputs[0], dy)
