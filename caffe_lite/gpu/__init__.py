"""GPUs. No driver is loaded until one is asked for."""

from caffe_lite.gpu.cards import KINDS, count, get, missing, opened
from caffe_lite.gpu.errors import FallbackWarning, GpuError

__all__ = ["KINDS", "FallbackWarning", "GpuError", "count", "get", "missing", "opened"]
