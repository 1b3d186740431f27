"""Copies between devices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Spec, register
from caffe_lite.ops.gpu_plan import Plan, on_gpu
from caffe_lite.ops.tensor.views import Identity


@register("CopyCPUToGPU", "CopyFromCPUInput")
class CopyFromCPU(Identity):
    """Copies a tensor from the CPU to the operator's device."""


@register("CopyGPUToCPU", "EnsureCPUOutput")
class CopyToCPU(Identity):
    """Copies a tensor from the operator's device to the CPU. On a GPU it waits for the work before it."""


@register()
class CopyOnDeviceLike(Identity):
    """Copies `X` to the device that `like` is on."""

    inputs = "X like"


def _transfer(device: str | None, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
    source = inputs[0].get()
    outputs[0].get_mutable_tensor(device or inputs[1].get().device).copy_from(source)


@on_gpu("CopyCPUToGPU", "CopyFromCPUInput")
def _from_cpu(operator: CopyFromCPU, plan: Plan, x: Spec) -> None:
    plan.action = partial(_transfer, plan.device)


@on_gpu("CopyGPUToCPU", "EnsureCPUOutput")
def _to_cpu(operator: CopyToCPU, plan: Plan, x: Spec) -> None:
    plan.action = partial(_transfer, "cpu")


@on_gpu("CopyOnDeviceLike")
def _like(operator: CopyOnDeviceLike, plan: Plan, x: Spec, like: Spec) -> None:
    plan.action = partial(_transfer, None)
