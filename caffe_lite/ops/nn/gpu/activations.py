"""The activations and Dropout, with their gradients."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import launch_each, optional
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.backward import launch_slope
from caffe_lite.ops.math.gpu.engines import apply, weighted_sum
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.tensor.gpu.fills import keys_from
from caffe_lite.ops.tensor.gpu.moves import fill

if TYPE_CHECKING:
    from caffe_lite.ops import Operator
    from caffe_lite.ops.engines.elementwise import FloatMap
    from caffe_lite.ops.nn.backward.activations import ActivationGradient
    from caffe_lite.ops.nn.backward.dropout import DropoutGrad
    from caffe_lite.ops.nn.dropout import Dropout

_NAMES = (
    "Relu LeakyRelu ReluN ThresholdedRelu HardSigmoid HardSwish Sigmoid Tanh Elu Selu Softplus Softsign Swish Mish Gelu"
)


def _variant(op: Any, name: str) -> str:
    return "fast_gelu" if name == "gelu" and op.fast_gelu else name


@on_gpu(*_NAMES.split())
def activate(op: FloatMap, plan: Launches, x: Spec) -> None:
    plan.expect(x, FLOAT32)
    apply(plan, _variant(op, op.function), x, plan.outputs[0], *op.coefficients())


@on_gpu(*(f"{name}Gradient" for name in _NAMES.split()))
def activation_gradient(op: ActivationGradient, plan: Launches, *inputs: Spec) -> None:
    plan.expect(inputs[0], FLOAT32)
    launch_slope(op, plan, "nn_activation_gradients", f"{_variant(op, op.slope)}_gradient", inputs)


@on_gpu("SumRelu")
def sum_relu(op: Operator, plan: Launches, *inputs: Spec) -> None:
    plan.expect(inputs[0], FLOAT32)
    weighted_sum(plan, [(x, None) for x in inputs], plan.outputs[0], low=0.0)


@on_gpu("Dropout")
def dropout(op: Dropout, plan: Launches, x: Spec) -> None:
    y, mask = plan.outputs[0], optional(plan.outputs, 1)
    if not op.is_test:
        launch_each(
            plan, "nn_activation_gradients", "dropout", x.size, y, mask, x, op.ratio, keys_from(op.stream), per_thread=4
        )
        return
    plan.copy(x, y)
    if mask:
        fill(plan, mask, np.array(True))


@on_gpu("DropoutGrad")
def dropout_gradient(op: DropoutGrad, plan: Launches, dy: Spec, *mask: Spec) -> None:
    if op.is_test:
        plan.copy(dy, plan.outputs[0])
    else:
        launch_each(
            plan,
            "nn_activation_gradients",
            "dropout_gradient",
            dy.size,
            plan.outputs[0],
            dy,
            *mask,
            op.ratio,
            per_thread=4,
        )
