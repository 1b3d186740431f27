"""The arguments that the rules of cuda/optimizer.cu share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import Struct, integers, optional
from caffe_lite.ops.execution.gpu_launches import Launches

_SETTINGS = "rate epsilon decay momentum weight_decay correction beta lambda1 lambda2 low high"
_OPERANDS = 4


def _settings(op: Any) -> Struct:
    given = op.settings()
    return *(float(given.get(name, 0)) for name in _SETTINGS.split()), False


def update_struct(op: Any, plan: Launches, given: Sequence[Spec], correction: Spec | None) -> Struct:
    """`given` stands for the operator's inputs."""
    layout = op.layout()
    inputs, outputs = (
        (*(optional(specs, at) for at in places), *[None] * (_OPERANDS - len(places)))
        for specs, places in ((given, layout.inputs), (plan.outputs, layout.outputs))
    )
    return given[layout.param].size, inputs, outputs, optional(given, layout.rate), correction, _settings(op)


def bias_correction(op: Any, plan: Launches) -> Spec:
    correction, iteration = Spec([2]), plan.inputs[op.places["iter"]]
    check = plan.check(iteration, "the iteration, {}, is negative")
    arguments = integers(iteration), _settings(op), getattr(op, "rectified", False), check
    plan.launch("optimizer", "bias_correction", 1, 1, correction, *arguments)
    return correction
