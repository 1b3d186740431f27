"""What `workspace` tells of the GPUs. "GPU" means the CUDA cards, or the HIP ones where there are only those."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from caffe_lite import gpu
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.proto import caffe2_pb2


def _kind() -> str:
    return "hip" if not gpu.count("cuda") and gpu.count("hip") else "cuda"


def gpu_device_type() -> int:
    return caffe2_pb2.HIP if _kind() == "hip" else caffe2_pb2.CUDA


def NumCudaDevices() -> int:
    return gpu.count("cuda")


def NumHipDevices() -> int:
    return gpu.count("hip")


def NumGpuDevices() -> int:
    return gpu.count(_kind())


def GetDeviceProperties(device_id: int) -> dict[str, Any] | None:
    """None where there is no GPU."""
    if not NumGpuDevices():
        return None
    driver = gpu.get(f"{_kind()}:{device_id}").driver
    digits = driver.architecture.lstrip("sm_gfx")
    major, minor = (digits[:-1], digits[-1]) if _kind() == "cuda" else (digits[:-2], digits[-2])
    return {"name": driver.model, "major": int(major), "minor": int(minor, 16), "totalGlobalMem": driver.memory()[1]}


def GetGPUMemoryInfo(device_id: int) -> tuple[int, int]:
    """A card's free bytes, and all of them."""
    return gpu.get(f"{_kind()}:{device_id}").driver.memory()


def GetCuDNNVersion() -> int:
    """0, which is Caffe2's answer where it has no cuDNN."""
    return 0


def GetGpuPeerAccessPattern() -> Array:
    """Which cards' operators can use which cards' memory directly: each only its own."""
    return np.eye(NumGpuDevices(), dtype=bool)


FACTS: dict[str, Callable[[], Any]] = {
    "has_cuda_support": lambda: NumCudaDevices() > 0,
    "has_hip_support": lambda: NumHipDevices() > 0,
    "has_gpu_support": lambda: NumGpuDevices() > 0,
    "GpuDeviceType": gpu_device_type,
}
