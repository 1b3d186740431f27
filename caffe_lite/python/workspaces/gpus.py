"""What `workspace` tells of the GPUs. "GPU" means the CUDA cards, or the HIP ones where there are only those.

Where the CPU stands in for the GPUs, it counts as one CUDA card without memory of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from caffe_lite import gpu
from caffe_lite.ops.execution.devices import gpus_on_cpu
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.proto import caffe2_pb2

_MOST_CARDS = 16  # in Caffe2, whose statistics have a place for each


def _count(kind: str) -> int:
    return int(kind == "cuda") if gpus_on_cpu() else gpu.count(kind)


def _kind() -> str:
    return "hip" if not _count("cuda") and _count("hip") else "cuda"


def gpu_device_type() -> int:
    return caffe2_pb2.HIP if _kind() == "hip" else caffe2_pb2.CUDA


def IsGPUDeviceType(device_type: int) -> bool:
    return device_type in (caffe2_pb2.CUDA, caffe2_pb2.HIP)


def NumCudaDevices() -> int:
    return _count("cuda")


def NumHipDevices() -> int:
    return _count("hip")


def NumGpuDevices() -> int:
    return _count(_kind())


def GetDeviceProperties(device_id: int) -> dict[str, Any] | None:
    """None where there is no GPU."""
    if not NumGpuDevices():
        return None
    if gpus_on_cpu():
        return {"name": "CPU", "major": 0, "minor": 0, "totalGlobalMem": 0}
    driver = gpu.get(f"{_kind()}:{device_id}").driver
    digits = driver.architecture.lstrip("sm_gfx")
    major, minor = (digits[:-1], digits[-1]) if _kind() == "cuda" else (digits[:-2], digits[-2])
    return {"name": driver.model, "major": int(major), "minor": int(minor, 16), "totalGlobalMem": driver.memory()[1]}


def GetGPUMemoryInfo(device_id: int) -> tuple[int, int]:
    """A card's free bytes, and all of them."""
    return (0, 0) if gpus_on_cpu() else gpu.get(f"{_kind()}:{device_id}").driver.memory()


def GetGPUMemoryUsageStats() -> dict[str, Any]:
    """The bytes that this process holds on each card and on all, now and at the most so far. It starts no driver."""
    pools = {int(card.name.partition(":")[2]): card.pool for card in gpu.opened() if card.name.startswith(_kind())}
    held, peak = np.zeros((2, max(_MOST_CARDS, max(pools, default=0) + 1)), np.int64)
    for index, pool in pools.items():
        held[index], peak[index] = pool.held_bytes, pool.peak_bytes
    return {"total_by_gpu": held, "max_by_gpu": peak, "total": held.sum(), "max_total": peak.sum()}


def GetCUDAVersion() -> int:
    """12040 for CUDA 12.4; 0 where no CUDA card is used."""
    from caffe_lite.gpu.cuda import toolkit_version

    return toolkit_version() if NumCudaDevices() and not gpus_on_cpu() else 0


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
