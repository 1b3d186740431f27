"""Fake quantization and its gradients."""

from __future__ import annotations

from typing import Any

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import Struct, ceil_div, divisor, grid_for, launch_each, optional
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import reduce

_SOURCE = "quantize_fake"


def _launch(op: Any, plan: Launches, kernel: str, x: Spec, *arguments: Any) -> None:
    _, channels, inner = op.layout(x)
    layout: Struct = x.size, divisor(channels), divisor(inner)
    plan.launch(_SOURCE, kernel, *grid_for(plan, ceil_div(x.size, 4)), layout, x, *arguments)


def _check(plan: Launches, limit: Spec) -> None:
    check = plan.check(limit, "limit {} is negative or not finite")
    launch_each(plan, _SOURCE, "check_limits", limit.size, limit, check)


@on_gpu("FakeQuantize", "FakeDequantize")
def fake(op: Any, plan: Launches, x: Spec, limit: Spec | None = None) -> None:
    used = optional(plan.outputs, 1)
    if limit:
        _check(plan, limit)
    if getattr(op, "measures", False):
        used = used or op.limit_of(x, limit)
        largest = Spec(used.shape) if limit else used
        plan.zero(largest)
        _launch(op, plan, "measure", x, largest)
        if limit:
            launch_each(plan, _SOURCE, "average", used.size, used, limit, largest, op.moving_rate if x.size else 1.0)
        limit = used
    elif used and limit:
        plan.copy(limit, used)
    _launch(op, plan, op.function, x, x, plan.outputs[0], limit, *op.levels)


@on_gpu("FakeQuantizeGradient", "FakeDequantizeGradient")
def straight_through(op: Any, plan: Launches, x: Spec, limit: Spec, dy: Spec) -> None:
    _check(plan, limit)
    if dlimit := optional(plan.outputs, 1):
        terms = Spec(op.layout(x))
        _launch(op, plan, f"{op.function}_term", x, dy, terms, limit, *op.levels)
        reduce(plan, "sum", terms, [0, 2], dlimit)
    _launch(op, plan, f"{op.function}_slope", x, dy, plan.outputs[0], limit, *op.levels)
