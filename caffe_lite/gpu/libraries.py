"""NVIDIA's libraries, from its wheels or from a toolkit."""

from __future__ import annotations

import ctypes
from importlib import import_module
from typing import Any

from caffe_lite.gpu.errors import GpuError

_REMEDY = "pip install 'caffe_lite[cuda]' adds it"


def _pathfinder() -> Any:
    try:
        return import_module("cuda.pathfinder")
    except ImportError:
        raise GpuError(f"cuda-pathfinder is not installed; {_REMEDY}") from None


def load(name: str, title: str) -> tuple[ctypes.CDLL, str]:
    """The library and its path. One that the process has loaded already comes first."""
    finder = _pathfinder()
    try:
        path = finder.load_nvidia_dynamic_lib(name).abs_path
    except finder.DynamicLibNotFoundError:
        raise GpuError(f"{title} is not installed; {_REMEDY}") from None
    except (RuntimeError, OSError) as error:
        raise GpuError(f"{title} does not load: {error}") from None
    return ctypes.CDLL(path), path


def header_folder() -> str:
    """That of cuda_fp16.h."""
    if (folder := _pathfinder().find_nvidia_header_directory("cudart")) is None:
        raise GpuError(f"the package of CUDA's headers is not installed; {_REMEDY}")
    return str(folder)
