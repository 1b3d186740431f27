"""Copies between devices."""

from __future__ import annotations

from caffe_lite.ops import register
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
