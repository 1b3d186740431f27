"""Operators on the tensors themselves, which launch no kernel: sharing memory, and copies between devices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.tensor.memory import alias, coalesce


@on_gpu("Alias", "AliasWithName")
def share(op: Operator, plan: Launches, x: Spec) -> None:
    plan.action = alias


@on_gpu("UnsafeCoalesce")
def share_one_vector(op: Operator, plan: Launches, *inputs: Spec) -> None:
    plan.action = partial(coalesce, device=plan.device)


def _transfer(device: str | None, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
    source = inputs[0].get()
    outputs[0].get_mutable_tensor(device or inputs[1].get().device).copy_from(source)


@on_gpu("CopyCPUToGPU", "CopyFromCPUInput")
def from_cpu(op: Operator, plan: Launches, x: Spec) -> None:
    plan.action = partial(_transfer, plan.device)


@on_gpu("CopyGPUToCPU", "EnsureCPUOutput")
def to_cpu(op: Operator, plan: Launches, x: Spec) -> None:
    plan.action = partial(_transfer, "cpu")


@on_gpu("CopyOnDeviceLike")
def to_device_of(op: Operator, plan: Launches, x: Spec, like: Spec) -> None:
    plan.action = partial(_transfer, None)
